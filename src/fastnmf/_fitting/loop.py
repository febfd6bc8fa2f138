"""The fit loop: stopping, history, progress, callbacks, restarts and Ctrl-C, for every model."""

import math
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any

from fastnmf._base.labels import Matrix, in_order
from fastnmf._base.progress import Progress
from fastnmf._base.typing import Factors
from fastnmf._data import Data, Source, open_source
from fastnmf._fitting.options import Options, Settings
from fastnmf._fitting.run import Run
from fastnmf._fitting.starts import given_start, named_start
from fastnmf._kernels.threads import use_threads
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit
from fastnmf._steps.base import Solver

# An iteration costs about rank + 3 for each stored entry.
_DRAFT_FROM = 2e5  # of that: smaller fits spend their time in calls, which float32 does not shorten
_DRAFT_COST = 150  # of storing and checking X twice, for each entry

_warns = ContextVar("warns", default=True)


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` before it met `tol`."""


def runs_side_by_side(source: Source, rank: int) -> bool:
    """Say whether runs should get a thread each.

    Smaller ones would only queue for the GIL, and one larger run keeps all threads busy.
    """
    return source.in_memory and 1e5 < source.n_stored * rank < 2e7


@contextmanager
def without_warning() -> Iterator[None]:
    """Leave the ConvergenceWarning of this thread's fits to the caller, who words its own."""
    token = _warns.set(False)
    try:
        yield
    finally:
        _warns.reset(token)


def fit(model: Model, X: Any, rank: int, options: Options) -> Fit:
    """Fit `model` to the caller's X.

    Where the model allows, float64 data is first fitted as a float32 draft, at twice the speed,
    and the best run is then finished in float64. The two copies of X never exist together.
    """
    settings = Settings(model, rank, options)
    source = open_source(X, options.get("mask"), options.get("missing"))
    model.check_mask(source.masked)
    cost = settings.rank + 3
    is_long = cost * source.n_stored >= _DRAFT_FROM and cost * (settings.max_iter - 1) > _DRAFT_COST
    with ExitStack() as stack:
        n_threads = stack.enter_context(use_threads(options.get("n_threads")))
        loop = stack.enter_context(closing(_Loop(model, source, settings)))
        loop.prepare(draft=model.drafts and is_long)
        with closing(loop.runs(n_threads)) as runs:
            best = min(runs, key=lambda run: run.losses[-1])
        if loop.X.is_draft:
            loop.finish(best)
        result = loop.result(best)
    if settings.tol > 0 and _warns.get() and not (best.converged or best.cut_short):
        message = f"{model.name} did not converge in {settings.max_iter} iterations: raise max_iter"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return result


class _Loop:
    whole: Data
    X: Data  # without the columns that the model set aside

    def __init__(self, model: Model, source: Source, settings: Settings) -> None:
        self.model, self.source, self.settings = model, source, settings
        self.progress = Progress(settings.progress, model.name, settings.n_init * settings.max_iter)
        self.abandoned = False

    def prepare(self, *, draft: bool) -> None:
        self.whole = self.source.store(draft=draft)
        self.X = self.model.screen(self.whole, self.settings.rank)
        self.first_start = [self.start(0)]
        self.model = self.model.settle(self.X, *self.first_start[0])

    def close(self) -> None:
        self.progress.close()
        if hasattr(self, "whole"):
            self.whole.close()

    def runs(self, n_threads: int) -> Generator[Run]:
        """Yield the finished runs, in order."""
        indices = range(self.settings.n_init)
        is_small = runs_side_by_side(self.source, self.settings.rank)
        if min(len(indices), n_threads) == 1 or not is_small or self.settings.callback:
            yield from map(self.run, indices)
            return

        def run_alone(index: int) -> Run:
            with use_threads(1):
                return self.run(index)

        with ThreadPoolExecutor(n_threads) as pool:
            try:
                yield from pool.map(run_alone, indices)
            except BaseException:  # Ctrl-C arrives here, and the pool waits for its threads
                self.abandoned = True
                raise

    def start(self, index: int) -> Factors:
        init, rank = self.settings.init, self.settings.rank
        if isinstance(init, Fit):
            factors = Matrix(init.W, init.row_labels), Matrix(init.H, None, init.column_labels)
            init = [in_order(factor, self.source.labels, "init") for factor in factors]
        if not isinstance(init, str):
            return given_start(self.X, rank, init, self.model)
        name = "random" if index else init
        return named_start(self.X, rank, name, self.settings.entropy, index, self.model)

    def run(self, index: int) -> Run:
        solver = self.model.start(self.X, *(self.start(index) if index else self.first_start.pop()))
        run = Run([solver.check()])
        self.iterate(solver, run)
        self.progress.advance(self.settings.max_iter - run.iterations[-1])
        return run

    def finish(self, run: Run) -> None:
        """Carry a draft's run on in full precision, for at least one step."""
        draft_unit = self.X.unit
        del self.X, self.whole
        self.X = self.whole = self.source.store()
        change = draft_unit / self.X.unit
        Wt, H = (factor.astype(self.X.dtype) for factor in run.factors)
        H *= change
        solver = self.model.start(self.X, Wt, H)
        solver.losses += [loss * change**self.model.degree for loss in run.monitored[-2:-1]]
        if not run.cut_short:  # or the draft, which cannot hold the smallest columns, may stay best
            solver.step()
            run.iterations[-1] += 1
            self.progress.advance(1)
        now = solver.check()
        earlier = [loss * change**self.model.degree for loss in run.losses[:-1]]
        # Rounding alone may have put the draft's last losses under this one.
        run.losses = [now if 0 < now - loss < 1e-4 * now else loss for loss in earlier] + [now]
        run.converged = False
        self.iterate(solver, run)

    def iterate(self, solver: Solver, run: Run) -> None:
        X, callback, tol = self.X, self.settings.callback, self.settings.tol
        last = self.settings.max_iter
        if X.is_draft:
            last, tol = last - 1, max(tol, 1e-6)
        while run.iterations[-1] < last and not (run.converged or run.cut_short):
            steps = min(solver.window, last - run.iterations[-1])
            for _ in range(steps):
                solver.step()
            run.iterations.append(run.iterations[-1] + steps)
            run.losses.append(solver.check())
            if not math.isfinite(run.losses[-1]):
                raise FloatingPointError(f"{self.model.name}'s objective became {run.losses[-1]}")
            run.converged = tol > 0 and steps == solver.window and solver.has_converged(tol)
            self.progress.advance(steps)
            if callback:
                run.factors, run.error = solver.factors(), solver.best_error
                run.cut_short = bool(callback(self.result(run)))
            run.cut_short |= self.abandoned
            if X.is_draft and run.losses[-1] < 1e-6 * solver.size:  # past float32's digits
                break
        if not X.is_draft:
            run.losses[-1] = solver.conclude(run.losses[-1])
        run.factors, run.error, run.monitored = solver.factors(), solver.best_error, solver.losses

    def result(self, run: Run) -> Fit:
        ordered = isinstance(self.settings.init, str)
        return run.result(self.model, self.source, self.whole, self.X, ordered=ordered)
