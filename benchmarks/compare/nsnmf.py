"""nsNMF against nmf-rs and the loop."""

from functools import partial
from importlib.util import find_spec

import nmf_rs
import numpy as np
from sklearn.decomposition import NMF

import fastnmf
from benchmarks.baselines import kl
from benchmarks.compare.harness import (
    extra_bytes,
    in_new_process,
    iterate,
    iterations_to,
    note,
    per_iteration,
    race,
    report,
)
from benchmarks.suites import inputs

LIBRARIES = [np, *([__import__("torch")] if find_spec("torch") else [])]


def ours(X, rank, theta, start, solver="mu", **options):
    fit = partial(fastnmf.nsnmf, X, rank, theta, init=start, solver=solver, tol=0, **options)
    return lambda count: fit(max_iter=count)


def peers(X, rank, theta, start):
    """nmf-rs and the loops, each with an iteration count that takes about half a second."""
    W, H = start
    count = min(1000, max(3, int(3e9 / (X.size * (rank + 20)))))
    rust = partial(nmf_rs.nmf, X, rank, "nsNMF", W0=W, H0=H, theta=theta)
    loops = {xp.__name__: (iterate(kl.nsnmf, X, W, H, theta, xp), count) for xp in LIBRARIES}
    return loops | {"nmf-rs": (lambda count: rust(max_iter=count), max(3, count // 5))}


def best_loop(times):
    name = min((xp.__name__ for xp in LIBRARIES), key=times.get)
    return f"{name} loop", times[name]


def iteration():
    for name, floor, count in [("brain", 3, 500), ("cbcl", 2.3, 100), ("10000x2000", 2, 40)]:
        X, rank, theta = inputs.load(name)
        start = inputs.start(X, rank)
        contestants = {
            "ours": (ours(X, rank, theta, start), count),
            "float32": (ours(X.astype(np.float32), rank, theta, start), count),
            "one thread": (ours(X, rank, theta, start, n_threads=1), count // 2),
        }
        times = per_iteration(contestants | peers(X, rank, theta, start))
        work, time = f'"mu" iteration, {name}', times["ours"]
        report(work, time, *best_loop(times), floor)
        report(work, time, "nmf-rs", times["nmf-rs"], 20)
        report(work, time, "one thread", times["one thread"], 1.7)
        report(work + ", float32", times["float32"], "float64", time, 1 if rank < 10 else 1.7)
        note(work, f"{8e-9 * X.size * rank / time:.0f} GFLOP/s")


def time_to_loss():
    """The peers follow the path of "mu", so their time is its count at their rate."""
    for name, floor in [("brain", 150), ("cbcl", 300)]:
        X, rank, theta = inputs.load(name)
        rows = []
        for seed in range(5):
            first = nmf_rs.nmf(X, rank, "nsNMF", theta=theta, seed=seed, max_iter=1)
            start = first.W, first.H  # on the path of nmf-rs's default call
            standard = ours(X, rank, theta, start)(1999)
            target = 1.005 * standard.objective
            fast = ours(X, rank, theta, start, "accelerated")
            count = iterations_to(target, fast(500))
            default = partial(fastnmf.nsnmf, X, rank, theta, random_state=seed)
            times = race({"equal": partial(fast, count), "default": default}, 1)
            loss = default().objective / standard.objective
            rows.append((times["equal"], iterations_to(target, standard), times["default"], loss))
        equal, count, default, loss = np.median(rows, axis=0)
        rates = per_iteration(peers(X, rank, theta, start))
        loop, rate = best_loop(rates)
        report(f"to equal loss, {name}", equal, "nmf-rs", count * rates["nmf-rs"], floor)
        report(f"to equal loss, {name}", equal, loop, count * rate, 20)
        work = f"default call, {name} (loss {loss:.3f} of the peer's)"
        report(work, default, "nmf-rs", 2000 * rates["nmf-rs"], 75)


def per_factor():
    for name, count in [("brain", 50), ("cbcl", 5)]:
        X, rank, theta = inputs.load(name)
        start = inputs.start(X, rank)
        times = per_iteration(
            {
                "ours": (ours(X, rank, theta, start, "per-factor"), 4 * count),
                "peer": (iterate(kl.per_factor, X, *start, theta), count),
            }
        )
        report(f'"per-factor" sweep, {name}', times["ours"], "NumPy", times["peer"], 5)


def small_work():
    X, rank, theta = inputs.load("breast21_sbs96")
    start = inputs.start(X, rank)
    calls = {name: partial(call, 100) for name, (call, _) in peers(X, rank, theta, start).items()}
    sklearn = NMF(rank, init="random", solver="mu", beta_loss=1, max_iter=100, tol=0)
    calls["scikit-learn"] = partial(sklearn.fit, X)
    times = race(calls | {"ours": partial(ours(X, rank, theta, start), 100)}, 10)
    fastest = min(calls, key=times.get)
    report("96x21, 100 iterations", times["ours"], fastest, times[fastest], 1)
    # An editable install would add its check for a rebuild.
    code = (
        "import numpy, scipy.sparse, time; t = time.time(); import fastnmf; print(time.time() - t)"
    )
    note("import fastnmf", f"{1e3 * min(in_new_process(code) for _ in range(5)):.0f}")


def growth():
    rng = np.random.default_rng(0)
    small, large = (rng.random((5000, n)) for n in (2000, 20000))
    times = per_iteration(
        {X.size: (ours(X, 20, 0.5, inputs.start(X, 20)), 10) for X in (small, large)}, 2
    )
    note("ten times the entries", f"{times[large.size] / times[small.size]:.1f}x the time")
    X, rank, theta = inputs.load("brain")
    early, late = (ours(X, rank, theta, inputs.start(X, rank))(count) for count in (20, 2000))
    times = per_iteration(
        {fit: (ours(X, rank, theta, (fit.W, fit.H)), 200) for fit in (early, late)}
    )
    note("iteration 2000 against 20", f"{times[late] / times[early]:.2f}x the time")


def memory():
    setup = "X = np.random.default_rng(0).random((20000, 5000))"
    extra = extra_bytes(setup, "fastnmf.nsnmf(X, 20, max_iter=40, tol=0)")
    note("extra memory, 800 MB matrix", f"{extra / 8e8:.2f}x X")


CASES = [iteration, time_to_loss, per_factor, small_work, growth, memory]
