"""The stages of a run. Each takes the run's leader further, or hands its factors to a new one."""

from typing import NamedTuple

from fastnmf._base.typing import Factors
from fastnmf._data import Units
from fastnmf._fitting.descent import Descent
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.repair import repair
from fastnmf._fitting.run import Record, Run
from fastnmf._fitting.stopping import Turning

# The repair and the wait for the components share this many iterations over the rank. With many
# components some never settle, and each iteration costs more.
_SETTLING_WORK = 16000
_LEAST_DRAFT_TOLERANCE = 1e-6  # float32 cannot show smaller moves.


class WarmStart(NamedTuple):
    """What a run hands on to its continuation on another copy of X. It does not hold X itself."""

    factors: Factors
    units: Units
    converged: bool
    needs_float64: bool
    turning: Turning
    record: Record


def begin(run: Run, problem: Problem, start: Factors) -> None:
    """Record the start."""
    run.advance(run.lead_from(problem, start), 0)


def search(run: Run) -> None:
    """Take the leader as far as the caller and the model's method ask."""
    converge(run)
    if not (run.leader.converged and run.settings.method.searches):
        return
    if not run.record.settle_by:
        run.record.settle_by = run.record.n_iter + _SETTLING_WORK // run.leader.problem.rank
    if run.settings.init is None and not run.record.is_repaired:
        repair(run)
    settle(run)


def converge(run: Run) -> None:
    """Iterate until the objective stands still."""
    while run.can_advance() and not run.leader.converged:
        run.advance(run.leader)


def settle(run: Run) -> None:
    """Iterate until the components stand still too, or have had their time."""
    descent = run.leader
    while run.can_advance():
        if descent.converged and (descent.settled.all() or run.record.is_overdue):
            return
        run.advance(descent)


def hand_over(run: Run) -> WarmStart:
    """End a draft."""
    leader = run.leader
    units = leader.problem.model.units(leader.problem.X)
    converged = leader.converged and run.settings.tol >= _LEAST_DRAFT_TOLERANCE
    needs_float64 = leader.problem.needs_float64(leader.objective)
    factors = leader.solver.factors()
    return WarmStart(factors, units, converged, needs_float64, leader.turning, run.record)


def take_over(run: Run, problem: Problem, draft: WarmStart) -> None:
    """Go on from a draft, for at least one step unless the caller has ended the run."""
    start = problem.model.units(problem.X).adopt(draft.factors, draft.units, problem.X.dtype)
    descent = run.lead_from(problem, start)
    descent.turning = draft.turning
    if run.record.is_cut_short:
        descent.advance(0)
        return
    # Step before the first check. Otherwise the draft, whose smallest columns were rounded to 0,
    # could be kept as the best point.
    run.advance(descent, 1)
    descent.converged = draft.converged
    if draft.converged and run.can_advance():  # One window confirms it, or shows new progress.
        run.advance(descent)


def challenge(run: Run, start: Factors) -> None:
    """Go on from another start, if it is better already than the leader."""
    rival = Descent(run.leader.problem, start, run.settings.tol)
    rival.advance(0)
    if rival.objective < run.leader.objective and not run.record.is_cut_short:
        run.leader = rival
