"""From a call to a fit, for every model: storing X, the runs, and the draft in float32."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from fastnmf._base.progress import Progress
from fastnmf._base.typing import Factors
from fastnmf._data import Data, Source, open_source
from fastnmf._data.base import FLOAT64
from fastnmf._fitting import stages, starts
from fastnmf._fitting.model import Model
from fastnmf._fitting.options import Options, Settings
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.run import Record, Run
from fastnmf._kernels.threads import run_side_by_side, use_threads
from fastnmf._results.fit import Fit

# An iteration costs about entries x (rank + 3). Under this cost its time goes into calls, which
# float32 does not shorten.
_LEAST_DRAFTED = 2e5
# Checking and storing X a second time costs about this much for each entry.
_DRAFT_COST = 150
# Runs of this many entries x rank get a thread each. Smaller ones would only queue for the GIL,
# and a larger one keeps all threads busy by itself.
_SIDE_BY_SIDE = 1e5, 2e7

_warns = ContextVar("warns", default=True)


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` before it met `tol`."""


@contextmanager
def without_warning() -> Iterator[None]:
    """Leave the ConvergenceWarning of this thread's fits to the caller, who words its own."""
    with _warns.set(False):
        yield


def runs_side_by_side(source: Source, rank: int) -> bool:
    """Say whether runs should get a thread each."""
    least, most = _SIDE_BY_SIDE
    return source.in_memory and least < source.n_stored * rank < most


def fit(model: Model, X: Any, rank: int, options: Options) -> Fit:
    """Fit `model` to the caller's X.

    Where the model allows, float64 data is first fitted as a float32 draft, at twice the speed,
    and the best run is then finished in float64. The two copies of X never exist together.
    """
    settings = Settings(model, rank, options)
    source = open_source(X, options.get("mask"), options.get("missing"))
    model.check_mask(source.masked)
    progress = Progress(settings.progress, model.name, settings.n_init * settings.max_iter)
    with use_threads(options.get("n_threads")) as n_threads, closing(progress):
        job = _Job(model, source, settings, progress, n_threads)
        draft = job.draft()
        with closing(source.store()) as stored:
            run = job.best_run(*job.open(stored)) if draft is None else job.finish(draft, stored)
            problem, record, outcome = run.leader.problem, run.record, run.outcome()
            del run, draft  # The solver's copies of the factors go before the fit's are made.
            result = problem.result(outcome, keeps_order=settings.has_given_start)
    if settings.tol > 0 and _warns.get() and not (result.converged or record.is_cut_short):
        message = f"{model.name} did not converge in {settings.max_iter} iterations: raise max_iter"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return result


@dataclass
class _Job:
    """One call. Its model gains the defaults that depend on X when X is first opened."""

    model: Model
    source: Source
    settings: Settings
    progress: Progress
    n_threads: int

    def draft(self) -> stages.WarmStart | None:
        """Do all runs on a float32 copy of X, if that pays."""
        if not self._repays_draft():
            return None
        return stages.hand_over(self.best_run(*self.open(self.source.store_rounded())))

    def finish(self, draft: stages.WarmStart, stored: Data) -> Run:
        """Carry the draft's best run on in full precision."""
        problem = Problem(self.model, self.source, self.settings.rank, stored)
        run = Run(self.settings, self.progress, draft.record)
        stages.take_over(run, problem, draft)
        if draft.needs_float64 and self.settings.init is None:
            # The default start was made in float32 too, and may have missed small components.
            stages.challenge(run, self._start(problem, 0))
        stages.search(run)
        return run

    def open(self, stored: Data) -> tuple[Problem, Factors]:
        """Return the problem on a stored X, and the start of the first run."""
        problem = Problem(self.model, self.source, self.settings.rank, stored)
        start = self._start(problem, 0)
        self.model = problem.model = self.model.with_defaults(problem.X, start)
        return problem, start

    def best_run(self, problem: Problem, first_start: Factors) -> Run:
        """Do all runs, and return the first one with the lowest objective."""

        def run_from(index: int) -> Run:
            run = Run(self.settings, self.progress, Record())
            stages.begin(run, problem, self._start(problem, index) if index else first_start)
            stages.search(run)
            self.progress.advance(run.steps_left())
            return run

        indices = range(self.settings.n_init)
        n_workers = min(len(indices), self.n_threads)
        is_side_by_side = runs_side_by_side(self.source, self.settings.rank)
        if n_workers == 1 or not is_side_by_side or self.settings.callback:
            return min(map(run_from, indices), key=_objective)
        with closing(run_side_by_side(run_from, indices, n_workers)) as runs:
            return min(runs, key=_objective)

    def _start(self, problem: Problem, index: int) -> Factors:
        settings = self.settings
        init = "random" if index else settings.init
        if settings.has_given_start:
            init = starts.given(init, self.source, settings.rank)
        seed = starts.RunSeed(settings.entropy, index)
        return self.model.start(problem.X, settings.rank, init, seed)

    def _repays_draft(self) -> bool:
        source, settings = self.source, self.settings
        if not (settings.method.drafts and source.in_memory and source.dtype == FLOAT64):
            return False
        cost = settings.rank + 3
        is_large = cost * source.n_stored >= _LEAST_DRAFTED
        return is_large and cost * (settings.max_iter - 1) > _DRAFT_COST


def _objective(run: Run) -> float:
    return run.leader.objective
