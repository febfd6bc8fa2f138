"""The rows of the table, and the measurements that several groups share."""

import subprocess
import sys
from functools import partial

from benchmarks.peers import by_dtype
from benchmarks.timing import NotReached, count_to, fastest, race


def ours(model, X, rank, start, **options):
    """Give a model the form of a peer: a function from a count of iterations to the factors."""

    def run(count):
        fit = model(X, rank, init=start, max_iter=count, tol=0, **options)
        return fit.W, fit.H

    return run


def to_equal_loss(work, run, peers, target, loss, floor, most=1000):
    """Race our whole call to the target against the fastest peer's, in a row for each dtype."""
    for group in by_dtype(peers):
        try:
            count = count_to(target, run, loss, most)
            name, peer_count = fastest(group, target, loss, most)
        except NotReached as miss:
            note(work, miss)
            continue
        times = race({"ours": partial(run, count), name: partial(group[name], peer_count)})
        row = f"{work} ({count} and {peer_count} iterations)"
        report(row, times["ours"], name, times[name], floor)


def report_fastest(work, ours, peer_times, floor):
    """Report our time against the least of the peers', in a row for each dtype."""
    for times in by_dtype(peer_times):
        name = min(times, key=times.get)
        report(work, ours, name, times[name], floor)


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
