"""Sparse input, masks and the other models, against scikit-learn and the published algorithms."""

from functools import partial

import numpy as np

import fastnmf
from benchmarks import losses, peers
from benchmarks.baselines import hoyer
from benchmarks.compare.harness import extra_bytes, note, ours, report_fastest, to_equal_loss
from benchmarks.suites import inputs
from benchmarks.timing import near, per_iteration

LONG_RUN = 1000  # the loss to equal is a peer's after this many iterations


def sparse_kl():
    """Our "mu" never leaves X's dtype, so the peer keeps it too."""
    for name, count in [("pbmc3k", 6), ("reuters", 12)]:
        X, rank, _ = inputs.load(name)
        start = inputs.start(X, rank)
        runs = peers.sklearn_both_ways(X, *start, solver="mu", beta_loss=1)
        contestants = {peer: (run, count) for peer, run in runs.items()}
        contestants["ours"] = ours(fastnmf.nmf, X, rank, start, solver="mu"), 200
        times = per_iteration(contestants)
        our_time = times.pop("ours")
        report_fastest(f"sparse KL iteration, {name}", our_time, times, 35)


def against_mu():
    def mu(X, W, H, theta):
        return {'"mu"': ours(fastnmf.nsnmf, X, len(H), (W, H), theta=theta, solver="mu")}

    for name in ("pbmc3k", "reuters"):
        X, rank, _ = inputs.load(name)
        start = inputs.start(X, rank)
        for theta in (0, 0.5):
            runs = peers.in_both_dtypes(mu, X, *start, theta=theta)
            loss = partial(losses.divergence, X, theta=theta)
            target = near(loss(*runs['"mu"'](LONG_RUN)))
            run = ours(fastnmf.nsnmf, X, rank, start, theta=theta)
            to_equal_loss(f"to equal loss, {name}, theta {theta}", run, runs, target, loss, 3)


def frobenius():
    for name, floor in [("cbcl", 15), ("jasper", 15), ("pbmc3k", 8), ("reuters", 8)]:
        X, rank, _ = inputs.load(name)
        start = inputs.start(X, rank)
        runs = peers.in_both_dtypes(peers.frobenius, X, *start)
        loss = partial(losses.squares, X)
        target = near(loss(*runs["scikit-learn by rows"](LONG_RUN)))
        run = ours(fastnmf.nmf, X, rank, start, loss="frobenius")
        to_equal_loss(f"Frobenius, {name}", run, runs, target, loss, floor)


def published():
    X, rank, _ = inputs.load("cbcl")
    X /= X.max()
    start = inputs.start(X, rank)
    penalty = {"alpha": 0.1}
    cases = [
        (fastnmf.snmf, penalty, peers.kl, partial(losses.divergence, **penalty), 3),
        (
            fastnmf.nnsc,
            penalty,
            peers.published(hoyer.nnsc),
            partial(losses.squares, **penalty),
            10,
        ),
        (fastnmf.nmfsc, {"sparseness_w": 0.6}, peers.published(hoyer.nmfsc), losses.squares, 10),
    ]
    for model, parameters, family, objective, floor in cases:
        runs = peers.in_both_dtypes(family, X, *start, **parameters)
        loss = partial(objective, X)
        target = near(loss(*runs["NumPy"](LONG_RUN)))
        run = ours(model, X, rank, start, **parameters)
        to_equal_loss(f"{model.__name__}, cbcl", run, runs, target, loss, floor)


def lnmf():
    """Both sides do the same iteration, so equal counts give equal losses."""
    X, rank, _ = inputs.load("cbcl")
    X /= X.max()
    start = inputs.start(X, rank)
    runs = peers.in_both_dtypes(peers.kl, X, *start, local=True)
    runs["ours"] = ours(fastnmf.lnmf, X, rank, start, refit=False)
    times = per_iteration({name: (run, 200) for name, run in runs.items()})
    our_time = times.pop("ours")
    report_fastest("lnmf iteration, cbcl", our_time, times, 3)


def mask():
    for name, count in [("brain", 300), ("cbcl", 100)]:
        X, rank, theta = inputs.load(name)
        observed = np.random.default_rng(0).random(X.shape) > 0.2
        fit = partial(ours, fastnmf.nsnmf, X, rank, inputs.start(X, rank), theta=theta, solver="mu")
        times = per_iteration({"masked": (fit(mask=observed), count), "whole": (fit(), count)}, 5)
        note(f"a mask, {name}", f"{times['masked'] / times['whole']:.2f}x the time")


def memory():
    setup = "X = inputs.sparse_counts((200000, 50000), 20, 0.002)"
    extra = extra_bytes(setup, "fastnmf.nsnmf(X, 20, max_iter=40, tol=0)")
    note("extra memory, 200000x50000 with 20 million entries", f"{extra / 1e9:.2f} GB")


CASES = [sparse_kl, against_mu, frobenius, published, lnmf, mask, memory]
