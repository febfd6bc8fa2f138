"""The fit loop: stopping, history, progress, callbacks, restarts and Ctrl-C, for every model."""

import math
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastnmf._checks import check_choice, check_integer, check_number
from fastnmf._data import Data, as_data
from fastnmf._model import Model
from fastnmf._options import Options
from fastnmf._progress import Progress
from fastnmf._result import Fit, to_units
from fastnmf._solvers.base import Solver
from fastnmf._starts import NAMED_STARTS, draw_entropy, given_start, random_start
from fastnmf._threads import use_threads
from fastnmf._typing import Factors

MAX_RANK = 4096

# Entries x rank for which restarts get a thread each. Below, the threads would only queue for the
# GIL; above, one run keeps them all busy.
_SIDE_BY_SIDE = (1e5, 2e7)


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` before it met `tol`."""


@dataclass
class _Run:
    index: int
    losses: list[float] = field(default_factory=list)
    iterations: list[int] = field(default_factory=lambda: [0])
    converged: bool = False
    cut_short: bool = False
    factors: Factors = field(init=False)


def fit(model: Model, X: Any, rank: int, options: Options) -> Fit:
    """Fit `model` to the caller's X."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{model.name}() got an unexpected keyword argument {min(unknown)!r}")
    loop = _Loop(model, rank, options)
    with use_threads(options.get("n_threads")) as n_threads, closing(loop.progress):
        data = as_data(X)
        with closing(loop.runs(data, n_threads)) as runs:
            best = min(runs, key=lambda run: run.losses[-1])
        result = loop.result(data, best)
    if loop.tol > 0 and not (best.converged or best.cut_short):
        message = f"{model.name} did not converge in {loop.max_iter} iterations: raise max_iter"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return result


class _Loop:
    def __init__(self, model: Model, rank: int, options: Options) -> None:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self.model = model
        self.rank = check_integer("rank", rank, 1, MAX_RANK)
        self.n_init = check_integer("n_init", given.get("n_init", 1), 1)
        self.max_iter = check_integer("max_iter", given.get("max_iter", model.default_max_iter), 1)
        self.tol = check_number("tol", given.get("tol", model.default_tol))
        self.init = given.get("init", model.default_init)
        if isinstance(self.init, str):
            check_choice("init", self.init, ["random", *NAMED_STARTS])
        is_random = isinstance(self.init, str) and self.init == "random"
        if self.n_init > 1 and "init" in given and not is_random:
            raise ValueError('n_init > 1 would repeat one start: use init="random"')
        self.callback: Callable[[Fit], Any] | None = given.get("callback")
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be a function, not {self.callback!r}")
        self.entropy = draw_entropy(given.get("random_state"))
        self.progress = Progress(given.get("progress"), model.name, self.n_init * self.max_iter)
        self.abandoned = False

    def runs(self, X: Data, n_threads: int) -> Iterator[_Run]:
        """Yield the finished runs, in order."""
        is_small = _SIDE_BY_SIDE[0] < X.n_stored * self.rank < _SIDE_BY_SIDE[1]
        if min(self.n_init, n_threads) == 1 or not is_small or self.callback:
            yield from (self.run(X, index) for index in range(self.n_init))
            return

        def run_alone(index: int) -> _Run:
            with use_threads(1):
                return self.run(X, index)

        with ThreadPoolExecutor(n_threads) as pool:
            try:
                yield from pool.map(run_alone, range(self.n_init))
            finally:  # Ctrl-C arrives here, and the pool waits for its threads
                self.abandoned = True

    def start(self, X: Data, index: int) -> Factors:
        if not isinstance(self.init, str):
            return given_start(X, self.rank, self.init, self.model)
        if self.init == "random" or index > 0:
            return random_start(X, self.rank, self.entropy, index)
        return NAMED_STARTS[self.init](X, self.rank)

    def run(self, X: Data, index: int) -> _Run:
        solver = self.model.start(X, *self.start(X, index))
        run = _Run(index, [solver.check()])
        while run.iterations[-1] < self.max_iter and not (run.converged or run.cut_short):
            self.advance(solver, run)
            if self.callback:
                run.factors = solver.factors()
                run.cut_short = bool(self.callback(self.result(X, run)))
            run.cut_short |= self.abandoned
        self.progress.advance(self.max_iter - run.iterations[-1])
        run.factors = solver.factors()
        return run

    def advance(self, solver: Solver, run: _Run) -> None:
        """Iterate up to the next check, and make it."""
        steps = min(solver.window, self.max_iter - run.iterations[-1])
        for _ in range(steps):
            solver.step()
        run.iterations.append(run.iterations[-1] + steps)
        run.losses.append(solver.check())
        if not math.isfinite(run.losses[-1]):
            raise FloatingPointError(f"{self.model.name}'s objective became {run.losses[-1]}")
        run.converged = self.tol > 0 and steps == solver.window and solver.has_converged(self.tol)
        self.progress.advance(steps)

    def result(self, X: Data, run: _Run) -> Fit:
        Wt, H = run.factors
        error = X.loss("squared", Wt, self.model.mix(H))
        if isinstance(self.init, str):
            order = np.argsort(-Wt.sum(axis=1) * H.sum(axis=1), kind="stable")
            Wt, H = Wt[order], H[order]
        w_unit, h_unit = self.model.factor_units(X)
        return Fit(
            W=to_units(np.ascontiguousarray(Wt.T), w_unit),
            H=to_units(H, h_unit),
            history=self.model.objective(X, np.array(run.losses)),
            history_iter=np.array(run.iterations),
            converged=bool(run.converged),
            explained_variance=1 - error / X.squared_norm if X.squared_norm else 1.0,
            _model=self.model,
        )
