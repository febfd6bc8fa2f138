"""For the sweep: each model's peers, and how each interface is raced against them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

import fastnmf
from benchmarks import losses, peers
from benchmarks.baselines import hoyer, volume
from benchmarks.compare import harness
from benchmarks.suites import inputs
from benchmarks.timing import count_to, fastest, near, race
from fastnmf import estimators

OUR_MOST = 2000  # iterations, after which we have missed the target


class Model(NamedTuple):
    function: Callable
    estimator: Callable | None
    parameters: dict
    peers: Callable
    loss: Callable | None  # None: the peer does the same iterations, so equal counts are fair


MODELS = {
    "nsnmf": Model(fastnmf.nsnmf, estimators.NSNMF, {"theta": 0.5}, peers.kl, losses.divergence),
    "kl": Model(
        fastnmf.nmf,
        partial(estimators.NMF, beta_loss=1, solver="accelerated"),
        {},
        peers.kl,
        losses.divergence,
    ),
    "frobenius": Model(
        partial(fastnmf.nmf, loss="frobenius"), estimators.NMF, {}, peers.frobenius, losses.squares
    ),
    "lnmf": Model(
        partial(fastnmf.lnmf, refit=False),
        partial(estimators.LNMF, refit=False),
        {},
        partial(peers.kl, local=True),
        None,
    ),
    "snmf": Model(fastnmf.snmf, estimators.SNMF, {"alpha": 0.1}, peers.kl, losses.divergence),
    "nnsc": Model(
        fastnmf.nnsc, estimators.NNSC, {"alpha": 0.3}, peers.published(hoyer.nnsc), losses.squares
    ),
    "nmfsc": Model(
        partial(fastnmf.nmfsc, sparseness_w=0.5),
        partial(estimators.NMFSC, sparseness_components=0.5),
        {},
        partial(peers.published(hoyer.nmfsc), sparseness_w=0.5),
        losses.squares,
    ),
    "minvol": Model(
        fastnmf.minvol, estimators.MinVol, {}, peers.published(volume.minvol), losses.minvol
    ),
    "sqrt_minvol": Model(
        fastnmf.sqrt_minvol,
        estimators.SqrtMinVol,
        {},
        partial(peers.published(volume.minvol), root=True),
        partial(losses.minvol, power=0.5),
    ),
    "snpa": Model(fastnmf.snpa, None, {}, None, None),
}


def as_floats(X):
    return X.astype(np.result_type(X.dtype, np.float32), copy=False)


class Problem:
    """An input, a model with its parameters, and a start."""

    def __init__(self, case):
        self.model, self.X, self.rank = MODELS[case.model], case.matrix(), case.rank
        self.floats = as_floats(self.X)
        self.start, self.parameters = inputs.start(self.floats, self.rank), self.model.parameters
        if "minvol" in case.model:
            used = self.model.function(self.X, self.rank, max_iter=1, tol=0).params
            self.parameters = {name: float(used[name]) for name in ("lam", "delta")}
            corners = fastnmf.snpa(self.X, self.rank)
            self.start = corners.W, corners.H
        self.options = self.parameters | {"n_threads": case.threads}
        self.ours = harness.ours(self.model.function, self.X, self.rank, self.start, **self.options)

    def loss(self, W, H):
        return self.model.loss(self.floats, W, H, **self.parameters)

    def contest(self, library=""):
        """Set a target, and find what each side needs to reach it. `library` narrows the peers."""
        family = peers.in_both_dtypes(self.model.peers, self.floats, *self.start, **self.parameters)
        runs = {name: run for name, run in family.items() if name.startswith(library)}
        reference = next(iter(runs.values()))
        two_iterations = race({"probe": partial(reference, 2)}, 1)["probe"]
        count = int(np.clip(2 / two_iterations, 20, 200))  # about a second
        if self.model.loss is None:
            name = quickest({name: partial(run, count) for name, run in runs.items()})
            return Contest(count, name, count, partial(runs[name], count))
        target = near(self.loss(*reference(count)))
        our_count = count_to(target, self.ours, self.loss, OUR_MOST)
        name, peer_count = fastest(runs, target, self.loss, 2 * count)
        return Contest(our_count, name, peer_count, partial(runs[name], peer_count))


class Contest(NamedTuple):
    our_count: int
    peer_name: str
    peer_count: int
    peer: Callable


def quickest(calls):
    seconds = race(calls, 1)
    return min(seconds, key=seconds.get)


def timed(ours, name, peer, peer_runs=1):
    contestants = {"ours": ours, "peer": peer}
    seconds = race(contestants, 1)
    if sum(seconds.values()) < 0.1:  # one turn each could fall in different moods of the machine
        seconds = race(contestants, 4)
    return seconds["ours"], name, peer_runs * seconds["peer"]


def snpa(case):
    X = case.matrix()
    dtypes = {np.dtype(np.float64), as_floats(X).dtype}
    calls = {f"NumPy in {t}": partial(volume.snpa, X.astype(t), case.rank) for t in dtypes}
    name = quickest(calls)
    return timed(partial(fastnmf.snpa, X, case.rank, n_threads=case.threads), name, calls[name])


def function(case):
    if case.model == "snpa":
        return snpa(case)
    p = Problem(case)
    contest = p.contest()
    return timed(partial(p.ours, contest.our_count), contest.peer_name, contest.peer)


def estimator(case):
    p = Problem(case)
    contest = p.contest()
    model = p.model.estimator(p.rank, init="custom", max_iter=contest.our_count, tol=0, **p.options)
    W, H = p.start
    return timed(partial(model.fit, p.X.T, W=H.T, H=W.T), contest.peer_name, contest.peer)


def transform(case):
    """The peer gets the iterations that it needs to equal our loss."""
    p = Problem(case)
    fit = p.model.function(p.X, p.rank, max_iter=30, tol=0, random_state=0, **p.options)
    ours = partial(fit.transform, p.X, n_threads=case.threads)
    theta = p.parameters.get("theta", 0)
    W, name = (1 - theta) * fit.W + theta * fit.W.mean(1)[:, None], "scikit-learn"
    if "minvol" in case.model:
        name, peer = "NumPy", partial(volume.encode, p.floats, W)
    elif p.model.loss is losses.divergence:
        peer = peers.sklearn(p.floats, W, fit.H, fixed=True, solver="mu", beta_loss=1)
    else:
        peer = peers.sklearn(p.floats, W, fit.H, fixed=True)

    def loss(smoothed_W, H):
        return p.loss(fit.W, H)

    count = count_to(near(loss(W, ours())), peer, loss, 1000, name, patience=10)
    return timed(ours, f"{name}, {count} iterations", partial(peer, count))


def consensus(case, n_runs=10):
    """The peer only fits. Ours also matches the runs, and scores and encodes the result."""
    p = Problem(case)
    contest = p.contest()
    options = {"model": p.model.function, "max_iter": contest.our_count, "tol": 0, **p.options}
    ours = partial(fastnmf.consensus, p.X, p.rank, n_runs, **options)
    return timed(ours, contest.peer_name, contest.peer, n_runs)


def select(case):
    """Five folds of four fifths each cost the peer four fits. It scores nothing."""
    p = Problem(case)
    contest = p.contest()
    options = {"init": "random", "max_iter": contest.our_count, "tol": 0, "n_threads": case.threads}
    ours = partial(fastnmf.select, p.X, p.rank, p.parameters.get("theta", 0), n_runs=5, **options)
    return timed(ours, contest.peer_name, contest.peer, 4)


_SCRIPT = """
import sys, numpy as np, pandas as pd, scipy.sparse
from matplotlib.figure import Figure
from sklearn.decomposition import NMF
path, rank, count, loss, solver, peer = sys.argv[1:]
X = scipy.sparse.load_npz(path) if path.endswith("z") else np.load(path)
X = X.astype(np.float32) if "float32" in peer else X
model = NMF(int(rank), init="random", max_iter=int(count), tol=0, beta_loss=loss, solver=solver)
if "by rows" in peer:
    W, H = model.fit_transform(X), model.components_
else:
    H, W = model.fit_transform(X.T).T, model.components_.T
pd.DataFrame(W).to_csv("W.csv"), pd.DataFrame(H).to_csv("H.csv")
figure = Figure((12, 5), layout="constrained")
left, right = figure.subplots(1, 2)
figure.colorbar(left.imshow(W[:500] @ H[:, :500], aspect="auto")), right.plot(H.T)
figure.savefig("components.png", dpi=130)
"""


def command_line(case):
    """The peer is a script that reads the file, fits it, and writes the tables and a figure."""
    p = Problem(case)
    contest = p.contest("scikit-learn")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "X.npz" if case.density < 1 else "X.npy")
        (scipy.sparse.save_npz if case.density < 1 else np.save)(path, p.X)
        env = os.environ | {"OMP_NUM_THREADS": str(case.threads)}
        run = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
        ours = [sys.executable, "-m", "fastnmf", "fit", path, "--force", "--model=nmf"]
        ours += [f"--rank={p.rank}", f"--loss={case.model}", "--init=random", "--tol=0"]
        ours += [f"--max-iter={contest.our_count}"]
        how = ["kullback-leibler", "mu"] if case.model == "kl" else ["frobenius", "cd"]
        peer = [sys.executable, "-c", _SCRIPT, path, str(p.rank), str(contest.peer_count), *how]
        peer += [contest.peer_name]
        return timed(partial(run, ours), f"a script with {contest.peer_name}", partial(run, peer))


class Interface(NamedTuple):
    race: Callable
    takes: Callable


INTERFACES = {
    "function": Interface(function, lambda model: True),
    "estimator": Interface(estimator, lambda model: model != "snpa"),
    # LNMF, SNMF and NNSC encode as these do, but have no peer that does.
    "transform": Interface(transform, lambda model: model not in ("snpa", "lnmf", "snmf", "nnsc")),
    "consensus": Interface(consensus, lambda model: model != "snpa"),
    "select": Interface(select, lambda model: model in ("nsnmf", "kl")),
    "command line": Interface(command_line, lambda model: model in ("kl", "frobenius")),
}
