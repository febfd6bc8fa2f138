"""What the estimators and labels add to a fit, and `transform` against scikit-learn's."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import decomposition

import fastnmf
from benchmarks import losses
from benchmarks.compare.harness import note, report
from benchmarks.suites import inputs
from benchmarks.timing import NotReached, count_to, near, race
from fastnmf.estimators import NMF, NSNMF

MOST_ITERATIONS = 1000


def overhead():
    X, rank, theta = inputs.load("cbcl")
    names = [f"pixel {i}" for i in range(X.shape[0])], [f"face {j}" for j in range(X.shape[1])]
    frame = pd.DataFrame(X, *names, copy=False)
    turned = frame.T

    def times(**options):
        function = partial(fastnmf.nsnmf, rank=rank, theta=theta, random_state=0, **options)
        estimator = NSNMF(rank, theta=theta, random_state=0, **options)
        contestants = {
            "bare": partial(function, X),
            "function with a DataFrame": partial(function, frame),
            "estimator": partial(estimator.fit_transform, X.T),
            "estimator with a DataFrame": partial(estimator.fit_transform, turned),
        }
        return race(contestants, repeats=5)

    # The cost is per call, so a fit of one iteration shows it clear of a whole fit's noise.
    whole, short = times(), times(max_iter=1, tol=0)
    bare = whole.pop("bare")
    for name, time in whole.items():
        verdict = "met" if time < 1.05 * bare else "MISSED"
        added = f"{1e3 * (short[name] - short['bare']):+.2f} on one iteration"
        note(f"{name}, cbcl", f"{time / bare - 1:+.1%} on {1e3 * bare:.4g} (5% {verdict}); {added}")


def race_transform(name, beta_loss, peer_solver, objective):
    X, rank, _ = inputs.load(name)
    samples = X.T if scipy.sparse.issparse(X) else np.ascontiguousarray(X.T)
    ours = NMF(rank, beta_loss=beta_loss, solver="accelerated", random_state=0).fit(samples)
    peer = decomposition.NMF(rank, beta_loss=beta_loss, solver=peer_solver, max_iter=1)
    peer.fit(samples).components_ = np.ascontiguousarray(ours.components_)
    loss = partial(objective, X)

    def factors(model):
        return ours.components_.T, model.transform(samples).T

    def run_peer(count, tol=0):
        return factors(peer.set_params(max_iter=count, tol=tol))

    def compare(how, call, floor=None):
        times = race({"ours": partial(factors, ours), "peer": call})
        row = f"{work} (losses {our_loss:.6g} and {loss(*call()):.6g})"
        report(row, times["ours"], f"scikit-learn, {how}", times["peer"], floor)

    work = f"transform, {beta_loss}, {name}"
    our_loss = loss(*factors(ours))
    try:
        count = count_to(near(our_loss), run_peer, loss, MOST_ITERATIONS, "scikit-learn")
    except NotReached as miss:
        note(work, miss)
    else:
        compare(f"{count} iterations", partial(run_peer, count), 5)
    compare("defaults", partial(run_peer, 200, tol=1e-4))  # which is what a script gets


def transform():
    for name in ("cbcl", "pbmc3k"):
        race_transform(name, "frobenius", "cd", losses.squares)
        race_transform(name, "kullback-leibler", "mu", losses.divergence)


CASES = [overhead, transform]
