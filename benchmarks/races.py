"""For the sweep: each model's peers, and how each interface is raced against them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import kl_div, xlogy
from sklearn.decomposition import non_negative_factorization

import fastnmf
from benchmarks.baselines import hoyer, kl, volume
from benchmarks.compare.harness import iterate, race
from benchmarks.suites import inputs
from fastnmf import estimators

GAP = 0.005


def divergence(X, W, H, theta=0.0, alpha=0.0):
    W, H = np.asarray(W, float), np.asarray(H, float)
    B = (1 - theta) * H + theta * H.mean(0)
    if scipy.sparse.issparse(X):
        X = X.tocoo()
        Y = np.maximum(sum(w[X.row] * b[X.col] for w, b in zip(W.T, B, strict=True)), 1e-75)
        loss = xlogy(X.data, X.data / Y).sum() - X.sum() + W.sum(0) @ B.sum(1)
    else:
        parts = np.array_split(np.arange(len(X)), 1 + X.size // 2**22)
        loss = sum(kl_div(X[rows], W[rows] @ B + 1e-75).sum() for rows in parts)
    return loss + alpha * H.sum() - X.sum(dtype=float) * np.log1p(alpha)


def squares(X, W, H, alpha=0.0, lam=0.0, delta=1.0):
    X, W, H = X.astype(float, copy=False), np.asarray(W, float), np.asarray(H, float)
    size = (X * X).sum() if scipy.sparse.issparse(X) else np.einsum("ij,ij", X, X)
    log_volume = np.linalg.slogdet(W.T @ W / delta + np.eye(len(H)))[1]
    return size + np.vdot(H, W.T @ W @ H - 2 * (W.T @ X)) + 2 * alpha * H.sum() + lam * log_volume


def sklearn(X, W, H, fixed=False, **options):
    def run(count):
        start = (None if fixed else H.T.copy()), W.T.copy()
        encoding, components, _ = non_negative_factorization(
            X.T, *start, len(H), init="custom", update_H=not fixed, max_iter=count, tol=0, **options
        )
        return components.T, encoding.T

    return run


def kl_peers(X, W, H, theta=0.0, **variant):
    if scipy.sparse.issparse(X):
        peers = {"NumPy": iterate(kl.sparse, X, W, H, theta, **variant)}
    elif variant:
        peers = {"NumPy": iterate(kl.lee_seung, X, W, H, **variant)}
    else:
        libraries = [np, *([__import__("torch")] if find_spec("torch") else [])]
        peers = {xp.__name__: iterate(kl.nsnmf, X, W, H, theta, xp) for xp in libraries}
    if not (theta or variant):
        peers["scikit-learn"] = sklearn(X, W, H, solver="mu", beta_loss=1)
    return peers


def numpy_peer(baseline):
    return lambda *args, **options: {"NumPy": iterate(baseline, *args, **options)}


class Model(NamedTuple):
    function: Callable
    estimator: Callable | None
    parameters: dict
    peers: Callable
    loss: Callable | None  # None: the peer does the same iterations, so equal counts are fair


MODELS = {
    "nsnmf": Model(fastnmf.nsnmf, estimators.NSNMF, {"theta": 0.5}, kl_peers, divergence),
    "kl": Model(
        fastnmf.nmf,
        partial(estimators.NMF, beta_loss=1, solver="accelerated"),
        {},
        kl_peers,
        divergence,
    ),
    "frobenius": Model(
        partial(fastnmf.nmf, loss="frobenius"),
        estimators.NMF,
        {},
        lambda *args: {"scikit-learn": sklearn(*args)},
        squares,
    ),
    "lnmf": Model(
        partial(fastnmf.lnmf, refit=False),
        partial(estimators.LNMF, refit=False),
        {},
        partial(kl_peers, local=True),
        None,
    ),
    "snmf": Model(fastnmf.snmf, estimators.SNMF, {"alpha": 0.1}, kl_peers, divergence),
    "nnsc": Model(fastnmf.nnsc, estimators.NNSC, {"alpha": 0.3}, numpy_peer(hoyer.nnsc), squares),
    "nmfsc": Model(
        partial(fastnmf.nmfsc, sparseness_w=0.5),
        partial(estimators.NMFSC, sparseness_components=0.5),
        {},
        partial(numpy_peer(hoyer.nmfsc), sparseness_w=0.5),
        squares,
    ),
    "minvol": Model(fastnmf.minvol, estimators.MinVol, {}, numpy_peer(volume.minvol), squares),
    "sqrt_minvol": Model(
        fastnmf.sqrt_minvol,
        estimators.SqrtMinVol,
        {},
        partial(numpy_peer(volume.minvol), root=True),
        lambda *args, **weights: squares(*args) ** 0.5 + squares(*args, **weights) - squares(*args),
    ),
    "snpa": Model(fastnmf.snpa, None, {}, None, None),
}


class Problem:
    """An input, a start, and the fastest peer's time and loss from there."""

    def __init__(self, case, most=200):
        self.model, self.X, self.rank = MODELS[case.model], case.matrix(), case.rank
        self.floats = self.X.astype(np.result_type(self.X.dtype, np.float32), copy=False)
        self.start, self.parameters = inputs.start(self.floats, self.rank), self.model.parameters
        if "minvol" in case.model:
            used = self.model.function(self.X, self.rank, max_iter=1, tol=0).params
            self.parameters = {name: used[name] for name in ("lam", "delta")}
            corners = fastnmf.snpa(self.X, self.rank)
            self.start = corners.W, corners.H
        self.options = self.parameters | {"tol": 0, "n_threads": case.threads}
        peers = self.model.peers(self.floats, *self.start, **self.parameters)
        probes = race({name: partial(peer, 2) for name, peer in peers.items()}, 1)
        self.name = min(probes, key=probes.get)
        self.count = int(np.clip(2 / probes[self.name], 20, most))
        if self.model.loss:
            self.target = self.loss(*peers[self.name](self.count))
            assert np.isfinite(self.target), f"{self.name} failed on {case}"
            self.count = min(self.count_to(self.target, peers[self.name], self.count), self.count)
        self.peer = partial(peers[self.name], self.count)

    def loss(self, W, H):
        return self.model.loss(self.floats, W, H, **self.parameters)

    def count_to(self, target, run, most):
        """The fewest iterations, to within a half, after which `run` reaches the target."""
        count = 1
        while count < most and self.loss(*run(count)) > target + GAP * abs(target):
            count += max(1, count // 2)
        return count

    def our_count(self):
        def run(count):
            fit = self.fit(init=self.start, max_iter=count)
            return fit.W, fit.H

        if self.model.loss is None:
            return self.count
        return self.count_to(self.target, run, 2000)

    def fit(self, **options):
        return self.model.function(self.X, self.rank, **self.options, **options)


def timed(ours, name, peer, times=1):
    contestants = {"ours": ours, "peer": peer}
    seconds = race(contestants, 1)
    if sum(seconds.values()) < 0.1:  # one turn each could fall in different moods of the machine
        seconds = race(contestants, 4)
    return seconds["ours"], name, times * seconds["peer"]


def function(case):
    if case.model == "snpa":
        X = case.matrix()
        ours = partial(fastnmf.snpa, X, case.rank, n_threads=case.threads)
        return timed(ours, "NumPy", lambda: volume.snpa(X.astype(float, copy=False), case.rank))
    p = Problem(case)
    return timed(partial(p.fit, init=p.start, max_iter=p.our_count()), p.name, p.peer)


def estimator(case):
    p = Problem(case)
    model = p.model.estimator(p.rank, init="custom", max_iter=p.our_count(), **p.options)
    return timed(partial(model.fit, p.X.T, W=p.start[1].T, H=p.start[0].T), p.name, p.peer)


def transform(case):
    """The peer gets the iterations that it needs to come within 0.5% of our loss, up to a limit."""
    p = Problem(case)
    fit = p.fit(max_iter=30, random_state=0)
    ours = partial(fit.transform, p.X, n_threads=case.threads)
    theta = p.parameters.get("theta", 0)
    W, name = (1 - theta) * fit.W + theta * fit.W.mean(1)[:, None], "scikit-learn"
    if "minvol" in case.model:
        name, peer = "NumPy", partial(volume.encode, p.floats, W)
    elif p.model.loss is divergence:
        peer = sklearn(p.floats, W, fit.H, True, solver="mu", beta_loss=1)
    else:
        peer = sklearn(p.floats, W, fit.H, True)
    most = np.clip(10 / race({name: partial(peer, 5)}, 1)[name], 10, 300)  # about two seconds
    count = p.count_to(p.loss(fit.W, ours()), lambda count: (fit.W, peer(count)[1]), most)
    return timed(ours, f"{name}, {count} iterations", partial(peer, count))


def consensus(case, n_runs=10):
    """The peer only fits. Ours also matches the runs, and scores and encodes the result."""
    p = Problem(case)
    options = {"model": p.model.function, "max_iter": p.our_count(), **p.options}
    return timed(partial(fastnmf.consensus, p.X, p.rank, n_runs, **options), p.name, p.peer, n_runs)


def select(case):
    """Five folds of four fifths each cost the peer four fits. It scores nothing."""
    p = Problem(case)
    options = {"max_iter": p.our_count(), "tol": 0, "n_threads": case.threads}
    ours = partial(fastnmf.select, p.X, p.rank, p.parameters.get("theta", 0), **options)
    return timed(ours, p.name, p.peer, 4)


_SCRIPT = """
import sys, numpy as np, pandas as pd, scipy.sparse
from matplotlib.figure import Figure
from sklearn.decomposition import NMF
path, rank, count, loss, solver = sys.argv[1:]
X = scipy.sparse.load_npz(path) if path.endswith("z") else np.load(path)
model = NMF(int(rank), init="random", max_iter=int(count), tol=0, beta_loss=loss, solver=solver)
W, H = model.fit_transform(X), model.components_
pd.DataFrame(W).to_csv("W.csv"), pd.DataFrame(H).to_csv("H.csv")
figure = Figure((12, 5), layout="constrained")
left, right = figure.subplots(1, 2)
figure.colorbar(left.imshow(W[:500] @ H[:, :500], aspect="auto")), right.plot(H.T)
figure.savefig("components.png", dpi=130)
"""


def command_line(case):
    """The peer is a script that reads the file, fits it, and writes the tables and a figure."""
    p = Problem(case)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "X.npz" if case.density < 1 else "X.npy")
        (scipy.sparse.save_npz if case.density < 1 else np.save)(path, p.X)
        env = os.environ | {"OMP_NUM_THREADS": str(case.threads)}
        run = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
        line = f"-r {p.rank} --model nmf --loss {case.model} --tol 0 --max-iter {p.our_count()}"
        ours = [sys.executable, "-m", "fastnmf", "fit", path, *line.split(), "--force"]
        how = ["kullback-leibler", "mu"] if case.model == "kl" else ["frobenius", "cd"]
        peer = [sys.executable, "-c", _SCRIPT, path, str(p.rank), str(p.count), *how]
        return timed(partial(run, ours), "a scikit-learn script", partial(run, peer))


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
