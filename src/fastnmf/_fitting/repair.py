"""Leaving a poor optimum, by moving the least needed component to where the fit is worst.

The idea is that of split-and-merge EM (Ueda et al. 2000). It needs only products with X and a few
of its columns, so the residual is never formed.
"""

import math

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._fitting.descent import Descent
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.run import Run
from fastnmf._fitting.starts import larger_side
from fastnmf._steps.least_squares_encoding import nonnegative_solution

# No new trial begins once _IDLE_WORK / (m n rank) iterations have brought no gain, so a small
# problem gets more trials. That count is kept between these two.
_IDLE_WORK = 2e8
_FEWEST_IDLE, _MOST_IDLE = 60, 400
_LEAST_GAIN = 1e-3  # of the objective. A smaller gain is kept, but is no reason to try again.
_LEAST_OVERDUE_GAIN = 1e-2  # With many components, small gains could go on for ever.
_HOPE = 10  # A trial ends if it would need more windows than this, at its pace, to draw level.
_WORST_COLUMNS = 32  # enough to share a pattern, and few enough to be held dense
_MOST_HELD = 2**22  # entries, in those columns and in the rows that choose them


def repair(run: Run) -> None:
    """Try exchanges, from a converged leader, until they stop paying."""
    failures = 0
    last_gain_at = run.record.n_iter
    rank = run.leader.problem.rank
    affordable = _IDLE_WORK / (math.prod(run.leader.problem.X.shape) * rank)
    most_idle = min(max(affordable, _FEWEST_IDLE), _MOST_IDLE)
    while failures < rank - 1 and run.record.n_iter - last_gain_at < most_idle:
        incumbent = run.leader
        if incumbent.is_heading_to_zero or not run.can_advance():
            return
        start = exchanged(incumbent.problem, incumbent.solver.factors(), failures)
        trial = Descent(incumbent.problem, start, run.settings.tol)
        while run.can_advance() and not (trial.converged or _is_hopeless(trial, incumbent)):
            run.advance(trial)
        failures += 1
        least_gain = _LEAST_OVERDUE_GAIN if run.record.is_overdue else _LEAST_GAIN
        if run.leader.objective < (1 - least_gain) * incumbent.objective:
            failures = 0
            last_gain_at = run.record.n_iter
    run.record.is_repaired = True


def _is_hopeless(trial: Descent, incumbent: Descent) -> bool:
    if len(trial.objectives) < 2:
        return False
    pace = abs(trial.objectives[-2] - trial.objectives[-1])
    return trial.objective - incumbent.objective > _HOPE * pace


def exchanged(problem: Problem, factors: Factors, attempt: int) -> Factors:
    """Hand one component's work to the others, and restart it from the residual.

    Attempt 0 takes the least needed component, attempt 1 the next, and so on. `factors` is
    overwritten.
    """
    Wt, H = factors
    rows, columns = problem.model.loss_function.weights(problem.X)
    B = problem.model.mix(H)
    w, h = _residual_component(problem, Wt, B, _poorly_fitted(problem, Wt, B, attempt), rows)
    w_costs, w_mixes = _replacements(Wt * rows, H * columns)
    h_costs, h_mixes = _replacements(H * columns, Wt * rows)
    k = np.argsort(np.minimum(w_costs, h_costs))[attempt]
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


def _poorly_fitted(problem: Problem, Wt: Array, B: Array, attempt: int) -> Array:
    """Choose the columns to restart from. A rare component stands out there, and nowhere else.

    Even attempts take the worst few, and odd ones a single column, in case those few are a blend.
    """
    X = problem.X
    losses = X.column_losses(problem.model.loss_function.entry_loss, Wt, B)
    worst = np.argsort(-losses, kind="stable")
    if attempt % 2:
        return worst.take([attempt // 2], mode="wrap")
    return worst[: min(_WORST_COLUMNS, max(len(Wt), _MOST_HELD // sum(X.shape)))]


def _residual_component(
    problem: Problem, Wt: Array, B: Array, worst: Array, rows: Array
) -> Factors:
    """Return the pattern that the `worst` columns lack most, and each column's lack of it."""
    X, loss = problem.X, problem.model.loss_function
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
