"""The successive nonnegative projection algorithm (Gillis 2014)."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnmf._base.checks import check_integer
from fastnmf._base.typing import Factors
from fastnmf._data import Data, open_source
from fastnmf._fitting.problem import Outcome, Problem
from fastnmf._kernels.threads import use_threads
from fastnmf._models.mixture import Constraint, Mixture
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import snpa as solver
from fastnmf._steps.solver import Solver


@dataclass
class Separable(Mixture):
    """|X - W H|^2, where W is made of columns of X."""

    name = "snpa"

    def iteration(self, X: Data, start: Factors) -> Solver:
        raise NotImplementedError("snpa does not iterate")


@register(Separable, iterates=False)
def snpa(
    X: Any, rank: int, *, constraint: Constraint = "sum<=1", n_threads: int | None = None
) -> Fit:
    """Pick the columns of X at the corners of the data, and express the rest as their mixtures.

    It takes the column that is fitted worst, refits all columns exactly, and repeats. That is
    exact where every component has a pure column. Once nothing is left to fit, it takes the
    largest columns that remain. Empty columns and those of a fill value are never taken.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, such as bands x pixels.
    rank : int
        The number of columns to take. It may exceed the rank of X.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each column of H sums to.
    n_threads : int, optional
        By default ``OMP_NUM_THREADS``, else the number of physical cores.

    Returns
    -------
    Fit
        ``W`` is ``X[:, fit.indices]``, and the objective is the squared error.
    """
    model = Separable(constraint)
    rank = check_integer("rank", rank, 1, model.max_rank)
    source = open_source(X)
    model.check_mask(source.masked)
    with use_threads(n_threads), closing(source.store()) as data:
        problem = Problem(model, source, rank, data)
        corners = solver.snpa(problem.X, rank, constraint)
        outcome = Outcome(
            factors=(corners.Wt, corners.H),
            loss=corners.history[-1] / 2,
            history=[model.objective(data, error, rank) for error in corners.history],
            iterations=list(range(rank + 1)),
            converged=True,
            settled=np.ones(rank, bool),
            indices=corners.indices,
        )
        return problem.result(outcome, keeps_order=True)
