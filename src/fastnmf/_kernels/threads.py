"""How many threads the kernels use, and running small jobs side by side."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from pathlib import Path

from fastnmf._base.cancel import cancelled_by
from fastnmf._base.checks import check_integer
from fastnmf._kernels import blas, runtime, team

_MOST_THREADS = 4096  # more is a mistake, and OpenMP ends the process if it cannot start them
_PF_FORKNOEXEC = 0x40  # Linux's flag for a process that was forked and has started no new program


def _was_forked_before_import() -> bool:
    """Ask Linux, where the libraries of a process, such as PyTorch, share one libgomp."""
    with suppress(OSError):  # other systems have no such file
        fields_after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields_after_name[6]) & _PF_FORKNOEXEC)
    return False


def _after_fork() -> None:
    global _is_forked
    _is_forked = True
    team.set_team_size(1)


# A forked child inherits OpenMP's record of a team but not its threads, and would wait for them.
_is_forked = _was_forked_before_import()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def unbound() -> Iterator[None]:
    """Let this thread, and the workers that it starts, run on all of OpenMP's CPUs.

    Under OMP_PROC_BIND or OMP_PLACES, OpenMP binds the thread that loads it to a single core.
    """
    if sys.platform != "linux" or not (cpus := team.bound_cpus()):
        yield
        return
    previous = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, previous)


@cache
def _physical_cores() -> int:
    import joblib

    with unbound():
        return int(joblib.cpu_count(only_physical_cores=True))


def count_threads(n_threads: int | None) -> int:
    """Resolve `n_threads`. The default is OMP_NUM_THREADS, or else the physical cores.

    `threadpoolctl.threadpool_limits` lowers the default.
    """
    if n_threads is not None:
        n_threads = check_integer("n_threads", n_threads, 1, _MOST_THREADS)
    if _is_forked or not runtime.OPENMP:
        return 1
    if n_threads is not None:
        return n_threads
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    wanted = int(setting) if setting.isdecimal() else 0
    return min(wanted or _physical_cores(), team.openmp_limit())


def current_threads() -> int:
    """Return the number of threads that this thread's kernels may use now."""
    return team.team_size()


@contextmanager
def kernel_threads(n_threads: int | None) -> Iterator[int]:
    """Run this thread's kernels on `n_threads`. Outside such a block they run on one."""
    count = count_threads(n_threads)
    previous = team.team_size()
    team.set_team_size(count)
    try:
        yield count
    finally:
        team.set_team_size(1 if _is_forked else previous)  # the block may have forked


@contextmanager
def use_threads(n_threads: int | None) -> Iterator[int]:
    """Do as `kernel_threads` does, with BLAS held to one thread."""
    with kernel_threads(n_threads) as count:
        held = blas.hold()
        try:
            yield count
        finally:
            blas.release(held)


def run_side_by_side[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Generator[Result]:
    """Yield ``function(item)`` for each item, in order, from workers with one kernel thread each.

    After Ctrl-C, an error or `close`, each worker stops at its next `check_cancelled`.
    """
    abandoned = threading.Event()
    context = copy_context()

    def run(item: Item) -> Result:
        with cancelled_by(abandoned), unbound(), use_threads(1):
            return function(item)

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            yield from pool.map(lambda item: context.copy().run(run, item), items)
        finally:
            abandoned.set()
