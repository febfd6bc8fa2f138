"""The fit loop: stopping, history, progress, callbacks, restarts and Ctrl-C, for every model."""

import math
import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastnmf._data import Data, Source
from fastnmf._model import Model
from fastnmf._options import Options, Settings
from fastnmf._progress import Progress
from fastnmf._result import Fit, to_units
from fastnmf._solvers.base import Solver
from fastnmf._starts import NAMED_STARTS, given_start, random_start
from fastnmf._threads import use_threads
from fastnmf._typing import Factors

# Both in stored entries x rank. Restarts get a thread each in this range: below, the threads would
# only queue for the GIL, and above, one run keeps them all busy.
_SIDE_BY_SIDE = (1e5, 2e7)
_DRAFT_FROM = 5e5  # smaller fits spend their time in calls, which float32 does not shorten


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` before it met `tol`."""


@dataclass
class _Run:
    losses: list[float] = field(default_factory=list)
    iterations: list[int] = field(default_factory=lambda: [0])
    converged: bool = False
    cut_short: bool = False
    factors: Factors = field(init=False)
    unit: float = field(init=False)
    model: Model = field(init=False)


def fit(model: Model, X: Any, rank: int, options: Options) -> Fit:
    """Fit `model` to the caller's X.

    Where the model allows, float64 data is first fitted as a float32 draft, at twice the speed,
    and the best run is then finished in float64. The two copies of X never exist together.
    """
    settings = Settings(model, rank, options)
    source = Source(X)
    loop = _Loop(model, settings)
    is_long = settings.max_iter > 3 * Solver.window and source.size * rank >= _DRAFT_FROM
    with use_threads(options.get("n_threads")) as n_threads, closing(loop.progress):
        data = source.store(draft=model.drafts and is_long)
        with closing(loop.runs(data, n_threads)) as runs:
            best = min(runs, key=lambda run: run.losses[-1])
        if data.is_draft:
            del data
            data = source.store()
            loop.finish(data, best)
        result = loop.result(data, best)
    if settings.tol > 0 and not (best.converged or best.cut_short):
        message = f"{model.name} did not converge in {settings.max_iter} iterations: raise max_iter"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return result


class _Loop:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.progress = Progress(settings.progress, model.name, settings.n_init * settings.max_iter)
        self.abandoned = False

    def runs(self, X: Data, n_threads: int) -> Generator[_Run, None, None]:
        """Yield the finished runs, in order."""
        indices = range(self.settings.n_init)
        is_small = _SIDE_BY_SIDE[0] < X.n_stored * self.settings.rank < _SIDE_BY_SIDE[1]
        if min(len(indices), n_threads) == 1 or not is_small or self.settings.callback:
            yield from (self.run(X, index) for index in indices)
            return

        def run_alone(index: int) -> _Run:
            with use_threads(1):
                return self.run(X, index)

        with ThreadPoolExecutor(n_threads) as pool:
            try:
                yield from pool.map(run_alone, indices)
            except BaseException:  # Ctrl-C arrives here, and the pool waits for its threads
                self.abandoned = True
                raise

    def start(self, X: Data, index: int) -> Factors:
        init, rank = self.settings.init, self.settings.rank
        if not isinstance(init, str):
            return given_start(X, rank, init, self.model)
        if init == "random" or index > 0:
            return random_start(X, rank, self.settings.entropy, index)
        return NAMED_STARTS[init](X, rank)

    def run(self, X: Data, index: int) -> _Run:
        solver = self.model.start(X, *self.start(X, index))
        run = _Run([solver.check()])
        self.iterate(solver, run)
        self.progress.advance(self.settings.max_iter - run.iterations[-1])
        return run

    def finish(self, X: Data, run: _Run) -> None:
        """Carry a draft's run on in full precision, for at least one window."""
        change = run.unit / X.unit
        Wt, H = (factor.astype(X.dtype) for factor in run.factors)
        (Wt if self.model.units_in == "W" else H)[:] *= change
        solver = self.model.start(X, Wt, H)
        earlier = [loss * change**self.model.degree for loss in run.losses[:-1]]
        solver.losses += earlier[-1:]
        now = solver.check()
        run.losses = [max(loss, now) for loss in earlier] + [now]  # they differ by rounding
        run.converged = False
        self.iterate(solver, run)

    def iterate(self, solver: Solver, run: _Run) -> None:
        X, callback, tol = solver.X, self.settings.callback, self.settings.tol
        last = self.settings.max_iter
        if X.is_draft:
            last, tol = (last - 1) // solver.window * solver.window, max(tol, 1e-6)
        run.unit, run.model = X.unit, self.model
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
                run.factors = solver.factors()
                run.cut_short = bool(callback(self.result(X, run)))
            run.cut_short |= self.abandoned
            if X.is_draft and run.losses[-1] < 1e-6 * solver.size:  # past float32's digits
                break
        run.factors = solver.factors()

    def result(self, X: Data, run: _Run) -> Fit:
        Wt, H = run.factors
        error = X.loss("squared", Wt, run.model.mix(H))
        if isinstance(self.settings.init, str):
            order = np.argsort(-Wt.sum(axis=1) * H.sum(axis=1), kind="stable")
            Wt, H = Wt[order], H[order]
        dtype = np.float64 if X.is_draft else X.dtype
        w_unit, h_unit = run.model.factor_units(X)
        return Fit(
            W=to_units(np.ascontiguousarray(Wt.T, dtype), w_unit),
            H=to_units(np.asarray(H, dtype), h_unit),
            history=run.model.objective(X, np.array(run.losses)),
            history_iter=np.array(run.iterations),
            converged=bool(run.converged and not X.is_draft),
            explained_variance=1 - error / X.squared_norm if X.squared_norm else 1.0,
            _model=run.model,
        )
