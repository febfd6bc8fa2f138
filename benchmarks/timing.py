"""Fair timing: turns, iterations without their set-up, and times to a loss that was reached."""

import bisect
import math
import time
from functools import partial

GAP = 0.005  # a loss within this share of another counts as equal to it
RUNG = 1.1  # counts of iterations are tried in steps of this factor, on both sides alike


class NotReached(Exception):
    """A contestant did not reach the target, so it has no time."""


def race(contestants, repeats=3):
    """Return each callable's least time. They take turns, so that drift hits all alike."""
    best = dict.fromkeys(contestants, math.inf)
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
    """Return the time of one more iteration, for each name's (run, count).

    Each is timed for a few iterations and for `count` more. Set-up cancels in the difference.
    """
    calls = {}
    for name, (run, count) in contestants.items():
        few = max(1, count // 4)
        calls[name, "short"] = partial(run, few)
        calls[name, "long"] = partial(run, few + count)
    times = race(calls, repeats)
    return {
        name: (times[name, "long"] - times[name, "short"]) / count
        for name, (_, count) in contestants.items()
    }


def near(loss, gap=GAP):
    """The highest loss that counts as equal to this one."""
    return loss + gap * abs(loss)


def count_to(target, run, loss, most, name="fastnmf", patience=math.inf):
    """Return the fewest iterations, to within a RUNG, for which `loss(*run(count)) <= target`.

    That very call has been seen to reach the target. NotReached is raised if `most` iterations
    miss it, or if a run that misses it takes over `patience` seconds.
    """

    def reaches(count):
        begin = time.perf_counter()
        factors = run(count)
        seconds = time.perf_counter() - begin
        if loss(*factors) <= target:
            return True
        if count == most or seconds > patience:
            raise NotReached(f"{name} did not reach the target in {count} iterations")
        return False

    rungs = {round(RUNG**power) for power in range(math.ceil(math.log(most, RUNG)))}
    counts = sorted(rungs | {most})
    return counts[bisect.bisect_left(counts, True, key=reaches)]


def fastest(peers, target, loss, most):
    """Return the name of the peer that reaches the target soonest, and its count."""
    counts, seconds = {}, {}
    for name, run in peers.items():
        # A peer is dropped once it is far behind, but not for the slow first call of a library.
        patience = 0.5 + 2 * min(seconds.values(), default=math.inf)
        try:
            counts[name] = count_to(target, run, loss, most, name, patience)
        except NotReached:
            continue
        seconds |= race({name: partial(run, counts[name])}, 1)
    if not seconds:
        raise NotReached(f"{' and '.join(peers)} did not reach the target in {most} iterations")
    winner = min(seconds, key=seconds.get)
    return winner, counts[winner]
