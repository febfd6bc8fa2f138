"""Sparse input, masks and the other models, against scikit-learn and the published algorithms."""

from functools import partial

import numpy as np
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

import fastnmf
from benchmarks.baselines import hoyer, kl
from benchmarks.compare.harness import (
    extra_bytes,
    iterate,
    iterations_to,
    losses_of,
    note,
    per_iteration,
    race,
    report,
    to_equal_loss,
)
from benchmarks.suites import inputs


def ours(model, X, rank, start, **options):
    return lambda count: model(X, rank, init=start, max_iter=count, tol=0, **options)


def sklearn(X, start, count, **options):
    W, H = (factor.copy() for factor in start)
    return non_negative_factorization(X, W, H, init="custom", max_iter=count, tol=0, **options)[:2]


def squared_error(X, W, H):
    return (X * X).sum() + np.vdot(H, W.T @ W @ H - 2 * (W.T @ X))


def sparse_kl():
    for name, count in [("pbmc3k", 3), ("reuters", 10)]:
        X, rank, _ = inputs.load(name)
        start = inputs.start(X, rank)
        peer = partial(sklearn, X.tocsr(), start, solver="mu", beta_loss=1)
        times = per_iteration(
            {"ours": (ours(fastnmf.nmf, X, rank, start, solver="mu"), 200), "peer": (peer, count)}
        )
        report(f"sparse KL iteration, {name}", times["ours"], "scikit-learn", times["peer"], 35)
        for theta in (0, 0.5):
            slow, fast = (
                ours(fastnmf.nsnmf, X, rank, start, theta=theta, solver=solver)
                for solver in ("mu", "accelerated")
            )
            standard, ahead = slow(1000), fast(300)
            target = 1.005 * standard.objective
            counts = {slow: iterations_to(target, standard), fast: iterations_to(target, ahead)}
            times = race({call: partial(call, count) for call, count in counts.items()})
            work = f"to equal loss, {name}, theta {theta} ({counts[fast]} and {counts[slow]})"
            report(work, times[fast], '"mu"', times[slow], 3)


def frobenius():
    for name, floor in [("cbcl", 15), ("jasper", 15), ("pbmc3k", 8), ("reuters", 8)]:
        X, rank, _ = inputs.load(name)
        start = factors = inputs.start(X, rank)
        losses = []
        for _ in range(100):
            factors = sklearn(X, factors, 10)
            losses.append(squared_error(X, *factors) / 2)
        fit = ours(fastnmf.nmf, X, rank, start, loss="frobenius")
        peer = partial(sklearn, X, start)
        to_equal_loss(f"Frobenius, {name}", fit, "scikit-learn", peer, losses, floor)


def published():
    X, rank, _ = inputs.load("cbcl")
    X /= X.max()
    start = inputs.start(X, rank)
    cases = [
        (fastnmf.snmf, {"alpha": 0.1}, kl.lee_seung, 3),
        (fastnmf.nnsc, {"alpha": 0.1}, hoyer.nnsc, 10),
        (fastnmf.nmfsc, {"sparseness_w": 0.6}, hoyer.nmfsc, 10),
    ]
    losses = {
        fastnmf.snmf: lambda W, H: kl_div(X, W @ H).sum() + 0.1 * H.sum(),
        fastnmf.nnsc: lambda W, H: squared_error(X, W, H) / 2 + 0.1 * H.sum(),
        fastnmf.nmfsc: partial(squared_error, X),
    }
    for model, options, baseline, floor in cases:
        loss = losses[model]
        if model is fastnmf.snmf:  # most of its objective is a constant, which would hide the gap
            gap = 0.005 * (1 - X.sum() * np.log(1.1) / model(X, rank, **options).objective)
        else:
            gap = 0.005
        to_equal_loss(
            f"{model.__name__}, cbcl",
            ours(model, X, rank, start, **options),
            "NumPy",
            iterate(baseline, X, *start, **options),
            losses_of(baseline(X, *start, **options), loss, 1000),
            floor,
            gap,
        )
    times = per_iteration(  # the same iteration, so equal counts give equal losses
        {
            "ours": (ours(fastnmf.lnmf, X, rank, start, refit=False), 300),
            "peer": (iterate(kl.lee_seung, X, *start, local=True), 100),
        }
    )
    report("lnmf iteration, cbcl", times["ours"], "NumPy", times["peer"], 3)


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


CASES = [sparse_kl, frobenius, published, mask, memory]
