"""One run: the descents that its stages make, and the record that they share."""

from dataclasses import dataclass, field

from fastnmf._base.cancel import check_cancelled
from fastnmf._base.progress import Progress
from fastnmf._base.typing import Factors
from fastnmf._fitting.descent import Descent
from fastnmf._fitting.options import Settings
from fastnmf._fitting.problem import Outcome, Problem


@dataclass
class Record:
    """What has happened in a run. Each stage adds to it."""

    history: list[float] = field(default_factory=list)  # the leader's objective, in caller's units
    iterations: list[int] = field(default_factory=list)
    n_iter: int = 0
    is_cut_short: bool = False  # by the callback
    is_repaired: bool = False
    settle_by: int = 0  # the iteration at which to stop waiting for the components, once it is set

    @property
    def is_overdue(self) -> bool:
        """Whether the repair and the components have had their time."""
        return self.n_iter >= self.settle_by


class Run:
    """Counts the iterations of every descent against `max_iter`, and follows the best of them."""

    leader: Descent

    def __init__(self, settings: Settings, progress: Progress, record: Record) -> None:
        self.settings = settings
        self.record = record
        self._progress = progress

    def lead_from(self, problem: Problem, start: Factors) -> Descent:
        """Begin a descent that leads, whatever came before."""
        self.leader = Descent(problem, start, self.settings.tol)
        return self.leader

    def steps_left(self) -> int:
        """Count the iterations to come. A draft leaves the last to the stage in full precision."""
        reserved = 1 if self.leader.problem.is_draft else 0
        return self.settings.max_iter - reserved - self.record.n_iter

    def can_advance(self) -> bool:
        """Say whether another step may be taken."""
        if self.record.is_cut_short or self.leader.problem.needs_float64(self.leader.objective):
            return False
        return self.steps_left() > 0

    def advance(self, descent: Descent, steps: int | None = None) -> None:
        """Take a descent to its next check, by default a window away, and record that."""
        check_cancelled()
        if steps is None:
            steps = min(descent.solver.window, self.steps_left())
        descent.advance(steps)
        if descent.objective < self.leader.objective:
            self.leader = descent
        self.record.n_iter += steps
        self.record.iterations.append(self.record.n_iter)
        self.record.history.append(self._reported(self.leader.objective))
        self._progress.advance(steps)
        if steps and self.settings.callback:
            outcome = self.outcome(is_final=False)
            fit = self.leader.problem.result(outcome, keeps_order=self.settings.has_given_start)
            self.record.is_cut_short = bool(self.settings.callback(fit))

    def outcome(self, *, is_final: bool = True) -> Outcome:
        """Return the best point so far. It does not hold the solver, whose arrays are large."""
        leader = self.leader
        problem = leader.problem
        factors = leader.solver.factors()
        score = leader.solver.score
        if is_final:
            factors, score = problem.model.conclude(problem.X, factors, score)
        # The last entry of a fit's history is the objective of its own factors.
        history = [*self.record.history[:-1], self._reported(score.objective)]
        converged = leader.converged and not problem.is_draft
        iterations = self.record.iterations
        return Outcome(factors, score.loss, history, iterations, converged, leader.settled)

    def _reported(self, objective: float) -> float:
        problem = self.leader.problem
        return problem.model.objective(problem.X, objective, problem.rank)
