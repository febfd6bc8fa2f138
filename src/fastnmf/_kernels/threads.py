"""How many threads a fit uses, and keeping BLAS out of their way."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

from fastnmf._base.cancel import cancelled_by
from fastnmf._base.checks import check_integer
from fastnmf._kernels import runtime

_forked = False
_lock = threading.Lock()
_active_fits = 0
_blas_limit: Any = None


def _after_fork() -> None:
    global _forked, _lock
    _forked, _lock = True, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _physical_cores() -> int:
    import joblib

    return int(joblib.cpu_count(only_physical_cores=True))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def count_threads(n_threads: int | None) -> int:
    """Resolve `n_threads`: by default OMP_NUM_THREADS, else the physical cores."""
    if n_threads is not None:
        n_threads = check_integer("n_threads", n_threads, 1, 4096)
    # A forked child inherits OpenMP's record of a thread pool, but not its threads.
    if _forked or not runtime.OPENMP:
        return 1
    if n_threads is not None:
        return n_threads
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(setting) if setting.isdigit() and int(setting) > 0 else _physical_cores()


def current_threads() -> int:
    """Return the number of threads that this thread's kernels run on now."""
    return int(runtime.team_size())


@contextmanager
def kernel_threads(n_threads: int | None) -> Iterator[int]:
    """Run this thread's kernels on `n_threads`."""
    count, previous = count_threads(n_threads), current_threads()
    runtime.set_team_size(count)
    try:
        yield count
    finally:
        runtime.set_team_size(previous)


@contextmanager
def use_threads(n_threads: int | None) -> Iterator[int]:
    """Do as `kernel_threads` does, with BLAS held to one thread so that it does not spin."""
    global _active_fits, _blas_limit
    with _lock:  # BLAS's setting is global: the first fit in sets it, the last one out restores it
        if _active_fits == 0:
            _blas_limit = _blas().limit(limits=1)
        _active_fits += 1
    try:
        with kernel_threads(n_threads) as count:
            yield count
    finally:
        with _lock:
            _active_fits -= 1
            if _active_fits == 0:
                _blas_limit.restore_original_limits()


def run_side_by_side[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_workers: int
) -> Generator[Result]:
    """Yield ``function(item)`` for each item, in order, from workers with one kernel thread each.

    After Ctrl-C, an error or `close`, each worker stops at its next `check_cancelled`.
    """
    abandoned = threading.Event()
    context = copy_context()

    def run(item: Item) -> Result:
        with cancelled_by(abandoned), use_threads(1):
            return function(item)

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            yield from pool.map(lambda item: context.copy().run(run, item), items)
        finally:
            abandoned.set()
