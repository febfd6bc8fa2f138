"""Leaving a poor optimum, by moving the least needed component to where the fit is worst.

The idea is that of split-and-merge EM (Ueda et al. 2000). It needs only products with X and a few
of its columns, so the residual is never formed.
"""

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._fitting.descent import Descent
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.run import Run
from fastnmf._fitting.starts import larger_side
from fastnmf._steps.least_squares_encoding import nonnegative_solution

_MOST_FAILURES = 2  # in a row
_LEAST_GAIN = 1e-3  # of the objective. A smaller gain is kept, but is no reason to try again.
_HOPE = 10  # A trial ends if it would need more windows than this, at its pace, to draw level.
_WORST_COLUMNS = 32  # enough to share a pattern, and few enough to be held dense
_MOST_HELD = 2**22  # entries, in those columns and in the rows that choose them


def repair(run: Run) -> None:
    """Try exchanges, from a converged leader, until they stop paying."""
    failures = 0
    rank = run.leader.problem.rank
    while failures < min(_MOST_FAILURES, rank - 1) and not run.leader.is_exact:
        incumbent = run.leader
        if not run.can_advance():
            return
        start = exchanged(incumbent.problem, incumbent.solver.factors(), failures)
        trial = Descent(incumbent.problem, start, run.settings.tol)
        while run.can_advance() and not (trial.converged or _is_hopeless(trial, incumbent)):
            run.advance(trial)
        has_paid = run.leader.objective < (1 - _LEAST_GAIN) * incumbent.objective
        failures = 0 if has_paid else failures + 1
    run.record.is_repaired = True


def _is_hopeless(trial: Descent, incumbent: Descent) -> bool:
    if len(trial.objectives) < 2:
        return False
    pace = abs(trial.objectives[-2] - trial.objectives[-1])
    return trial.objective - incumbent.objective > _HOPE * pace


def exchanged(problem: Problem, factors: Factors, passed_over: int) -> Factors:
    """Hand one component's work to the others, and restart it from the residual.

    It is the least needed one, once `passed_over` have been left out. `factors` is overwritten.
    """
    Wt, H = factors
    rows, columns = problem.model.loss_function.weights(problem.X)
    w, h = _residual_component(problem, Wt, problem.model.mix(H), rows)
    w_costs, w_mixes = _replacements(Wt * rows, H * columns)
    h_costs, h_mixes = _replacements(H * columns, Wt * rows)
    k = np.argsort(np.minimum(w_costs, h_costs))[passed_over]
    if w_costs[k] <= h_costs[k]:
        H += np.outer(w_mixes[:, k], H[k])
    else:
        Wt += np.outer(h_mixes[:, k], Wt[k])
    Wt[k] = w
    H[k] = h
    return Wt, H


def _replacements(factor: Array, other: Array) -> tuple[Array, Array]:
    """Express each component of a factor as a nonnegative mix of the rest.

    Return the squared error that each replacement adds to the product, and the mixes as columns.
    """
    G = _kernels.gram(factor.astype(np.float64))
    lengths = np.sqrt(np.maximum(G.diagonal(), 1e-300))
    cosines = G / lengths / lengths[:, None]
    # So negative a target keeps each component out of its own mix.
    mixes = nonnegative_solution(cosines, cosines - len(G) * np.eye(len(G)))
    distances = 1 - np.einsum("lk,lk->k", mixes, 2 * cosines - cosines @ mixes)
    costs = distances * G.diagonal() * np.square(other, dtype=np.float64).sum(axis=1)
    return costs, mixes * lengths / lengths[:, None]


def _residual_component(problem: Problem, Wt: Array, B: Array, rows: Array) -> Factors:
    """Return the pattern that the worst-fitted columns lack most, and each column's lack of it.

    A component of a few columns among very many stands out there, and nowhere else.
    """
    X, loss = problem.X, problem.model.loss_function
    count = min(_WORST_COLUMNS, max(len(Wt), _MOST_HELD // sum(X.shape)))
    worst = np.argsort(-X.column_losses(loss.entry_loss, Wt, B), kind="stable")[:count]
    observed = X.filled_columns(worst, Wt, B).astype(np.float64)
    fitted = B[:, worst].T @ Wt
    residual = observed - fitted
    # The mean of the two is positive wherever they differ.
    standardised = residual / np.sqrt(loss.variance((observed + fitted) / 2 + 1e-300))
    leading = np.linalg.eigh(standardised @ standardised.T)[1][:, -1]
    shares, _ = larger_side(leading, leading @ standardised)
    w = np.maximum(shares @ residual, 0)
    w = (w / (w.sum() or 1)).astype(X.dtype)[None]
    weighted = w * rows**2
    lack = X.entry_product("value", Wt, B, weighted) - weighted @ Wt.T @ B
    return w[0], np.maximum(lack[0], 0) / (np.vdot(weighted, w) or 1)
