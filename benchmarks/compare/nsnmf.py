"""nsNMF against nmf-rs and the loop."""

from functools import partial

import nmf_rs
import numpy as np

import fastnmf
from benchmarks import losses, peers
from benchmarks.baselines import kl
from benchmarks.compare import harness
from benchmarks.compare.harness import extra_bytes, in_new_process, note, report, report_fastest
from benchmarks.suites import inputs
from benchmarks.timing import NotReached, count_to, near, per_iteration, race

RUST = "nmf-rs nsNMF"
RUST_DEFAULT_COUNT = 2000  # its default call has no other stop


def ours(X, rank, theta, start, solver="mu", **options):
    return harness.ours(fastnmf.nsnmf, X, rank, start, theta=theta, solver=solver, **options)


def with_counts(runs, X, rank):
    """Pair each peer with a count of iterations that takes it about half a second."""
    count = min(1000, max(4, int(3e9 / (X.size * (rank + 20)))))
    return {
        name: (run, max(4, count // 5) if name == RUST else count) for name, run in runs.items()
    }


def iteration():
    """Our "mu" never leaves X's dtype, so the peers keep it too."""
    for name, floor, count in [("brain", 3, 500), ("cbcl", 2.3, 100), ("10000x2000", 2, 40)]:
        X, rank, theta = inputs.load(name)
        start = inputs.start(X, rank)
        contestants = {
            "ours": (ours(X, rank, theta, start), count),
            "float32": (ours(X.astype(np.float32), rank, theta, start), count),
            "one thread": (ours(X, rank, theta, start, n_threads=1), count),
        }
        times = per_iteration(contestants | with_counts(peers.kl(X, *start, theta), X, rank))
        work, time = f'"mu" iteration, {name}', times["ours"]
        report_fastest(work, time, {key: times[key] for key in times if "loop" in key}, floor)
        report(work, time, "nmf-rs", times[RUST], 20)
        report(work, time, "one thread", times["one thread"], 1.7)
        report(work + ", float32", times["float32"], "float64", time, 1 if rank < 10 else 1.7)
        note(work, f"{8e-9 * X.size * rank / time:.0f} GFLOP/s")


def from_seed(X, rank, theta, seed):
    """Measure along the path of nmf-rs's default call from this seed, which "mu" also follows.

    Return our time to equal loss, the standard iterations that it takes, our default call's time,
    and its loss over nmf-rs's. A target that we miss takes forever.
    """
    first = nmf_rs.nmf(X, rank, "nsNMF", theta=theta, seed=seed, max_iter=1)
    start = first.W, first.H
    loss = partial(losses.divergence, X, theta=theta)
    standard, fast = (ours(X, rank, theta, start, solver) for solver in ("mu", "accelerated"))
    peer_loss = loss(*standard(RUST_DEFAULT_COUNT - 1))
    standard_count = count_to(near(peer_loss), standard, loss, RUST_DEFAULT_COUNT)
    try:
        count = count_to(near(peer_loss), fast, loss, RUST_DEFAULT_COUNT)
        equal_time = race({"ours": partial(fast, count)}, 1)["ours"]
    except NotReached as miss:
        note(f"to equal loss from seed {seed}", miss)
        equal_time = np.inf
    default = partial(fastnmf.nsnmf, X, rank, theta, random_state=seed)
    fit = default()
    default_time = race({"ours": default}, 1)["ours"]
    return equal_time, standard_count, default_time, loss(fit.W, fit.H) / peer_loss


def time_to_loss():
    """A peer's time is its count at its rate, so its set-up is free. Ours is the whole call's."""
    for name, floor in [("brain", 150), ("cbcl", 300)]:
        X, rank, theta = inputs.load(name)
        rows = [from_seed(X, rank, theta, seed) for seed in range(5)]
        equal_time, count, default_time, loss_ratio = np.median(rows, axis=0)
        runs = peers.in_both_dtypes(peers.kl, X, *inputs.start(X, rank), theta=theta)
        rates = per_iteration(with_counts(runs, X, rank))
        rust_rate = rates.pop(RUST)
        work = f"to equal loss, {name}"
        report(work, equal_time, "nmf-rs", count * rust_rate, floor)
        report_fastest(work, equal_time, {loop: count * rate for loop, rate in rates.items()}, 20)
        work = f"default call, {name} (loss {loss_ratio:.3f} of the peer's)"
        report(work, default_time, "nmf-rs", RUST_DEFAULT_COUNT * rust_rate, 60)


def per_factor():
    for name, count in [("brain", 50), ("cbcl", 5)]:
        X, rank, theta = inputs.load(name)
        start = inputs.start(X, rank)
        times = per_iteration(
            {
                "ours": (ours(X, rank, theta, start, "per-factor"), 4 * count),
                "peer": (peers.iterate(kl.per_factor, X, *start, theta), count),
            }
        )
        report(f'"per-factor" sweep, {name}', times["ours"], "NumPy", times["peer"], 5)


def small_work():
    X, rank, theta = inputs.load("breast21_sbs96")
    start = inputs.start(X, rank)
    runs = peers.kl(X, *start, theta) | peers.sklearn_both_ways(X, *start, solver="mu", beta_loss=1)
    calls = {name: partial(run, 100) for name, run in runs.items()}
    times = race(calls | {"ours": partial(ours(X, rank, theta, start), 100)}, 10)
    our_time = times.pop("ours")
    report_fastest("96x21, 100 iterations", our_time, times, 1)
    # An editable install would add its check for a rebuild.
    code = (
        "import numpy, scipy.sparse, time; t = time.time(); import fastnmf; print(time.time() - t)"
    )
    note("import fastnmf", f"{1e3 * min(in_new_process(code) for _ in range(5)):.0f}")


def growth():
    rng = np.random.default_rng(0)
    small, large = (rng.random((5000, n)) for n in (2000, 20000))
    calls = {X.size: partial(ours(X, 20, 0.5, inputs.start(X, 20)), 10) for X in (small, large)}
    times = race(calls, 2)
    note("ten times the entries", f"{times[large.size] / times[small.size]:.1f}x the time")
    X, rank, theta = inputs.load("brain")
    run = ours(X, rank, theta, inputs.start(X, rank))
    times = per_iteration({done: (ours(X, rank, theta, run(done)), 200) for done in (20, 2000)})
    note("iteration 2000 against 20", f"{times[2000] / times[20]:.2f}x the time")


def memory():
    setup = "X = np.random.default_rng(0).random((20000, 5000))"
    extra = extra_bytes(setup, "fastnmf.nsnmf(X, 20, max_iter=40, tol=0)")
    note("extra memory, 800 MB matrix", f"{extra / 8e8:.2f}x X")


CASES = [iteration, time_to_loss, per_factor, small_work, growth, memory]
