"""Many fits under one budget of threads, here or on a joblib backend."""

import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

from fastnmf._base.checks import check_integer
from fastnmf._base.progress import Progress
from fastnmf._data import Source
from fastnmf._fitting.loop import ConvergenceWarning, runs_side_by_side, without_warning
from fastnmf._kernels.threads import count_threads, run_side_by_side, unbound

type Task[Job, Result] = Callable[[Source, int, Job], Result]


def run_all[Job, Result](
    task: Task[Job, Result],
    source: Source,
    jobs: Sequence[Job],
    *,
    rank: int,
    n_jobs: int | None,
    n_threads: int | None,
    progress: Progress,
) -> Generator[Result]:
    """Yield ``task(source, n_threads, job)`` for each job, in order. Closing this ends the work.

    By default small fits run side by side in threads, and large ones in turn on all threads. A
    backend from `joblib.parallel_config`, such as Dask's, gets one single-threaded fit a worker.
    """
    from joblib.parallel import get_active_backend

    if n_jobs is not None and n_jobs != -1:
        check_integer("n_jobs", n_jobs, 1)
    budget = count_threads(n_threads)
    # The calls are separate, since joblib reports one job whenever it follows the preference.
    backend, _ = get_active_backend(prefer="threads")
    _, configured_jobs = get_active_backend()
    n_jobs = n_jobs or configured_jobs

    if not source.in_memory:  # each fit is spread out already
        results = _in_threads(task, source, jobs, 1, budget)
    elif getattr(backend, "uses_threads", False):
        if n_jobs is None:
            n_jobs = budget if runs_side_by_side(source, rank) else 1
        n_workers = backend.effective_n_jobs(budget if n_jobs < 0 else n_jobs)
        results = _in_threads(task, source, jobs, min(n_workers, budget, len(jobs)), budget)
    else:
        results = _in_processes(task, source, jobs, n_jobs or -1, backend.supports_return_generator)

    with closing(results), closing(progress):
        for result in results:
            progress.advance(1)
            yield result


def _in_threads[Job, Result](
    task: Task[Job, Result], source: Source, jobs: Sequence[Job], n_workers: int, budget: int
) -> Generator[Result]:
    run = partial(_run, task, source, budget // n_workers)
    if n_workers == 1:
        yield from map(run, jobs)
    else:
        yield from run_side_by_side(run, jobs, n_workers)


def _in_processes[Job, Result](
    task: Task[Job, Result], source: Source, jobs: Sequence[Job], n_jobs: int, can_stream: bool
) -> Generator[Result]:
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs, return_as="generator" if can_stream else "list")
    with unbound():
        yield from parallel(delayed(_run)(task, source, 1, job) for job in jobs)


def _run[Job, Result](task: Task[Job, Result], source: Source, n_threads: int, job: Job) -> Result:
    with without_warning():  # `warn_unconverged` speaks for all runs
        return task(source, n_threads, job)


def warn_unconverged(converged: Sequence[bool], tol: float | None) -> None:
    """Warn once, on behalf of the caller's caller, if any run reached max_iter."""
    if not all(converged) and tol != 0:
        message = f"{converged.count(False)} of {len(converged)} runs did not converge"
        warnings.warn(message + ": raise max_iter", ConvergenceWarning, stacklevel=3)
