"""Many fits through joblib, under one budget of threads."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

from fastnmf._base.checks import check_integer
from fastnmf._base.progress import Progress
from fastnmf._data import Source
from fastnmf._fitting.loop import ConvergenceWarning, runs_side_by_side, without_warning
from fastnmf._kernels.threads import use_threads


def run_all[T](
    task: Callable[..., T],
    source: Source,
    jobs: Sequence[tuple[Any, ...]],
    *,
    rank: int,
    n_jobs: int | None,
    n_threads: int | None,
    progress: Progress,
) -> Iterator[T]:
    """Yield ``task(source, n_threads, *job)`` for each job, in order.

    By default small fits run side by side in threads, and large ones in turn on all threads. A
    backend from `joblib.parallel_config`, such as Dask's, gets one single-threaded fit a worker.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    if n_jobs is not None and n_jobs != -1:
        check_integer("n_jobs", n_jobs, 1)
    backend, configured = get_active_backend(prefer="threads")
    with use_threads(n_threads) as budget, closing(progress):
        if not source.in_memory:  # each fit is spread out already
            workers, each, backend = 1, budget, "sequential"
        elif getattr(backend, "uses_threads", False):
            is_small = runs_side_by_side(source, rank)
            wanted = n_jobs or configured or (budget if is_small else 1)
            workers = budget if wanted < 0 else min(wanted, budget)
            each = budget // workers
        else:
            workers, each = n_jobs or configured or -1, 1
        parallel = Parallel(workers, backend, return_as="generator")
        for result in parallel(delayed(_run)(task, source, each, *job) for job in jobs):
            progress.advance(1)
            yield result


def _run[T](task: Callable[..., T], *arguments: Any) -> T:
    with without_warning():  # there is one for all runs
        return task(*arguments)


def warn_unconverged(converged: Sequence[bool], tol: float | None) -> None:
    """Warn once, on behalf of the caller's caller, if any run reached max_iter."""
    if not all(converged) and tol != 0:
        message = f"{converged.count(False)} of {len(converged)} runs did not converge"
        warnings.warn(message + ": raise max_iter", ConvergenceWarning, stacklevel=3)
