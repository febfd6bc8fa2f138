"""Interleaved timing, and the table that it prints."""

import itertools
import subprocess
import sys
import time
from functools import partial


def race(contestants, repeats=3):
    """Return each callable's least time. They take turns, so that drift hits all alike."""
    best = dict.fromkeys(contestants, float("inf"))
    for _ in range(repeats):
        for name, call in contestants.items():
            time.sleep(0.15)  # the last contestant's idle threads are still spinning
            for _ in range(5):  # a short call is repeated, or it would time the cores' waking
                begin = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - begin)
                if best[name] > 0.05:
                    break
    return best


def per_iteration(contestants, repeats=3):
    """Time `call(count)` for each name's (call, count), and divide by the count."""
    calls = {name: partial(call, count) for name, (call, count) in contestants.items()}
    return {name: time / contestants[name][1] for name, time in race(calls, repeats).items()}


def iterate(generator, *args, **kwargs):
    """Turn a baseline into a function that runs `count` iterations and returns the last."""
    return lambda count: next(itertools.islice(generator(*args, **kwargs), count - 1, None))


def iterations_to(target, fit):
    """The first checked iteration of `fit` whose objective is at most `target`, or its last."""
    return int(fit.history_iter[min(sum(fit.history > target), len(fit.history) - 1)])


def losses_of(generator, loss, count, every=10):
    """Run a baseline for `count` iterations, and return its loss after each `every` of them."""
    return [loss(*factors) for factors in itertools.islice(generator, every - 1, count, every)]


def to_equal_loss(work, ours, peer_name, peer, peer_losses, floor, gap=0.005, every=10):
    """Race to within `gap` of the peer's last loss. Both are functions of an iteration count."""
    target = peer_losses[-1] + gap * abs(peer_losses[-1])
    peer_count = every * (1 + next(i for i, loss in enumerate(peer_losses) if loss <= target))
    fit = ours(max(300, peer_count // 2))
    if fit.objective > target:
        note(work, f"ended {fit.objective / peer_losses[-1] - 1:.1%} above the peer's loss")
        return
    count = max(1, iterations_to(target, fit))
    sample = min(peer_count, 100)  # of the peer's iterations, which all cost alike
    times = race({"ours": partial(ours, count), "peer": partial(peer, sample)})
    work = f"{work} ({count} and {peer_count} iterations)"
    report(work, times["ours"], peer_name, times["peer"] * peer_count / sample, floor)


def report(work, ours, peer_name, peer, floor=None):
    verdict = "" if floor is None else f"{floor:g}x {'met' if peer / ours >= floor else 'MISSED'}"
    print(
        f"| {work} | {1e3 * ours:.4g} | {peer_name} | {1e3 * peer:.4g} | {peer / ours:.3g}x"
        f" | {verdict} |",
        flush=True,
    )


def note(work, figure):
    print(f"| {work} | {figure} | | | | |", flush=True)


def in_new_process(code):
    """Run `code`, and return the number that it prints."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return float(done.stdout)


def extra_bytes(setup, call):
    """How far `call` raises a new process's peak memory above what `setup` holds. Linux only."""
    return in_new_process(f"""
import numpy as np, fastnmf
from benchmarks.suites import inputs
def status(key):
    return 1024 * int(open("/proc/self/status").read().split(key)[1].split()[0])
{setup}
open("/proc/self/clear_refs", "w").write("5")  # resets the peak
before = status("VmRSS:")
{call}
print(status("VmHWM:") - before)
""")
