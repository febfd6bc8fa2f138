"""What the estimators and labels add to a fit, and `transform` against scikit-learn's."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import xlogy
from sklearn import decomposition

import fastnmf
from benchmarks.compare.harness import note, race, report
from benchmarks.suites import inputs
from fastnmf.estimators import NMF, NSNMF

GAP, MOST_ITERATIONS = 0.005, 1000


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


def loss(beta_loss, X, encoding, components):
    """The loss from X's nonzero entries, so that neither side scores itself."""
    if beta_loss == "frobenius":
        squares = np.vdot(encoding.T @ encoding, components @ components.T)
        return ((X * X).sum() + squares) / 2 - np.vdot(encoding, X @ components.T)
    X = scipy.sparse.coo_array(X)
    Y = sum(encoding[X.row, k] * components[k, X.col] for k in range(len(components)))
    return xlogy(X.data, X.data / Y).sum() - X.sum() + encoding.sum(0) @ components.sum(1)


def race_transform(name, beta_loss, peer_solver):
    X, rank, _ = inputs.load(name)
    X = X.T if scipy.sparse.issparse(X) else np.ascontiguousarray(X.T)
    ours = NMF(rank, beta_loss=beta_loss, solver="accelerated", random_state=0).fit(X)
    peer = decomposition.NMF(rank, beta_loss=beta_loss, solver=peer_solver, tol=0, max_iter=1)
    peer.fit(X).components_ = np.ascontiguousarray(ours.components_)
    our_loss = loss(beta_loss, X, ours.transform(X), ours.components_)
    while True:  # the peer gets the fewest iterations, to within a quarter, that match our loss
        peer_loss = loss(beta_loss, X, peer.transform(X), ours.components_)
        if peer_loss <= (1 + GAP) * our_loss or peer.max_iter >= MOST_ITERATIONS:
            break
        peer.max_iter += max(1, peer.max_iter // 4)
    short = "" if peer_loss <= (1 + GAP) * our_loss else f", never within {GAP:.1%}"
    # With its own stopping rule too, which is what a script gets.
    for settings, floor in ({}, 5), ({"tol": 1e-4, "max_iter": 200}, None):
        peer.set_params(**settings)
        times = race({"ours": partial(ours.transform, X), "peer": partial(peer.transform, X)})
        peer_loss = loss(beta_loss, X, peer.transform(X), ours.components_)
        work = f"transform, {beta_loss}, {name} (losses {our_loss:.6g} and {peer_loss:.6g})"
        how = "defaults" if settings else f"{peer.max_iter} iterations{short}"
        report(work, times["ours"], f"scikit-learn, {how}", times["peer"], floor)


def transform():
    for name in ("cbcl", "pbmc3k"):
        race_transform(name, "frobenius", "cd")
        race_transform(name, "kullback-leibler", "mu")


CASES = [overhead, transform]
