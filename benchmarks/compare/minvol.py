"""The minimum-volume models against the published algorithms."""

from functools import partial

import numpy as np

import fastnmf
from benchmarks import losses, peers
from benchmarks.baselines import volume
from benchmarks.compare.harness import extra_bytes, note, ours, report, to_equal_loss
from benchmarks.suites import inputs
from benchmarks.timing import near, race

MODELS = fastnmf.snpa, fastnmf.minvol, fastnmf.sqrt_minvol


def scene(name):
    X, rank, _ = inputs.load(name)
    return X / X.max(), rank


def whole_objective(X, W, H, lam, delta):
    """MinVol's objective as the paper has it, with the constant."""
    return losses.minvol(X, W, H, lam, delta) + lam * len(H) * np.log(delta)


def solver():
    """Our solver never leaves X's dtype, so the peer keeps it too."""
    long_run, delta = 1500, 0.1
    for name in ("samson", "jasper"):
        X, rank = scene(name)
        corners = fastnmf.snpa(X, rank)
        start = corners.W, corners.H
        lam = fastnmf.minvol(X, rank, init=start, lam_tilde=0.1, max_iter=1, tol=0).params["lam"]
        peer = peers.iterate(volume.minvol, X, *start, lam, delta)
        loss = partial(whole_objective, X, lam=lam, delta=delta)
        target = near(loss(*peer(long_run)), gap=1e-6)
        run = ours(fastnmf.minvol, X, rank, start, lam=lam, delta=delta)
        work = f"MinVol to a gap of 1e-6, {name}"
        to_equal_loss(work, run, {"NumPy": peer}, target, loss, 25, long_run)


def snpa():
    for name in ("samson", "jasper"):
        X, rank = scene(name)
        times = race({f: partial(f, X, rank) for f in (fastnmf.snpa, volume.snpa)}, 5)
        report(f"SNPA, {name}", times[fastnmf.snpa], "NumPy", times[volume.snpa], 10)


def projection():
    for shape in [(4, 10000), (10, 1000000), (1000, 1000)]:
        Y = np.random.default_rng(0).normal(0.2, 0.5, shape)
        ours, peer = fastnmf.project_simplex, volume.project
        times = race({f: partial(f, Y) for f in (ours, peer)}, 7)
        report(f"projection, {shape[0]}x{shape[1]}", times[ours], "NumPy", times[peer], 10)


def large():
    scenes = {n: inputs.mixtures(200, n, 10) for n in (100000, 1000000)}
    fit = partial(fastnmf.sqrt_minvol, rank=10, max_iter=20, tol=0)
    times = race({n: partial(fit, X) for n, X in scenes.items()}, 1)
    note("200x1000000 against a tenth of it", f"{times[1000000] / times[100000]:.1f}x the time")
    setup = "X = inputs.mixtures(200, 1000000, 10)"
    extra = extra_bytes(setup, "fastnmf.sqrt_minvol(X, 10, max_iter=5, tol=0)")
    note("extra memory, 200x1000000", f"{extra / 1.6e9:.2f}x X")


def accuracy():
    """Mean spectral angles, on the real scenes and with five pixels made five times brighter."""
    for name in filter(inputs.real_path, ("samson", "jasper")):
        (X, rank), truth = scene(name), np.load(inputs.real_path(name))["W_true"]
        bright = X.copy()
        bright[:, np.random.default_rng(0).choice(X.shape[1], 5)] *= 5
        fits = {model.__name__: model(X, rank) for model in MODELS} | {
            "sqrt_minvol, outliers": fastnmf.sqrt_minvol(bright, rank),
            "the same, not robust": fastnmf.sqrt_minvol(bright, rank, robust=False),
        }
        for work, fit in fits.items():
            angle = fastnmf.metrics.spectral_angles(fit.W, truth).mean()
            note(f"{work}, {name}", f"{angle:.2f} degrees")


CASES = [solver, snpa, projection, large, accuracy]
