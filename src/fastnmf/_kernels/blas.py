"""Holding BLAS to one thread during a fit, since its idle threads spin on the kernels' cores."""

import os
import threading
from typing import Any

from threadpoolctl import OpenBLASController, get_cached_controller

type Counts = list[tuple[Any, int]]  # threadpoolctl's libraries, each with a number of threads

# Most libraries have one setting for the process, which only the last fit to end may restore.
_lock = threading.Lock()
_active_fits = 0
_process_wide: Counts = []


def _after_fork() -> None:
    """Replace the lock, which a thread that was not copied may hold."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def hold() -> Counts:
    """Put every BLAS on one thread, and return what this thread must pass to `release`."""
    global _active_fits
    per_thread: Counts = []
    with _lock:
        _active_fits += 1
        for library in get_cached_controller().lib_controllers:
            if library.user_api == "blas" and (count := library.get_num_threads()) > 1:
                counts = per_thread if _is_set_per_thread(library) else _process_wide
                counts.append((library, count))
                _set(library, 1)
    return per_thread


def release(per_thread: Counts) -> None:
    """Undo one `hold`."""
    global _active_fits
    for library, count in per_thread:
        _set(library, count)
    with _lock:
        _active_fits -= 1
        while _active_fits == 0 and _process_wide:
            _set(*_process_wide.pop())


def _is_set_per_thread(library: Any) -> bool:
    if isinstance(library, OpenBLASController):
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _set(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Otherwise threadpoolctl would ignore every other thread's settings from now on.
    OpenBLASController.clear_controlling_thread()
