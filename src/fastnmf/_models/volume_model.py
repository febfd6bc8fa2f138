"""What both minimum-volume models share: their outliers, their start and their defaults."""

import math
import warnings
from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from fastnmf._base.checks import check_flag, check_optional
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.views import without
from fastnmf._fitting.model import Method
from fastnmf._fitting.starts import RunSeed
from fastnmf._models.mixture import Mixture, check_range
from fastnmf._steps import volume
from fastnmf._steps.calibration import Calibration, calibrate, scene_delta
from fastnmf._steps.outliers import are_far, crowd_errors, find_defects
from fastnmf._steps.snpa import snpa
from fastnmf._steps.solver import Score
from fastnmf._steps.volume_penalty import VolumePenalty

type Robust = bool | Literal["auto"]

_WIDEST_UNIT = 1e100  # delta is on the scale of X^2, and must fit in a float.
_MOST_NAMED = 5  # columns in a warning


@dataclass
class VolumeModel(Mixture):
    """A misfit, plus lam logdet(W'W + delta I). `with_defaults` fills in each None."""

    method = Method(max_iter=10000, tol=1e-3, drafts=False, searches=False)

    lam: Any
    delta: Any
    robust: Robust
    noise: Any = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lam = check_optional("lam", self.lam)
        self.delta = check_optional("delta", self.delta, positive=True)
        self.noise = check_optional("noise", self.noise)
        if not (isinstance(self.robust, str) and self.robust == "auto"):
            self.robust = check_flag("robust", self.robust)
        self._calibration: Calibration | None = None

    @property
    @abstractmethod
    def degree(self) -> int:
        """The power of X that the objective grows as."""

    @abstractmethod
    def misfit(self, X: Data, error: float) -> float:
        """Return the objective's first term, for this |R|^2."""

    @abstractmethod
    def slope(self, residual: float) -> float:
        """Return how fast the misfit grows with |R|^2, at this |R|."""

    def outliers(self, X: Data, rank: int) -> Array:
        if not 1 / _WIDEST_UNIT < X.unit < _WIDEST_UNIT:
            raise ValueError(f"{self.name} needs X's largest entry between 1e-100 and 1e100")
        is_aside = super().outliers(X, rank)
        if not self.robust or not X.total:
            return is_aside
        is_aside |= self._far_columns(without(X, is_aside), rank)
        if self.constraint == "sum=1":
            is_aside |= X.column_sums == 0
        check_range(X, X.column_sums[~is_aside].max(initial=0))
        return is_aside

    def start(self, X: Data, rank: int, init: str | Factors | None, seed: RunSeed) -> Factors:
        if init is None:
            return self._calibrate(X, rank).purest.copy(), np.zeros((rank, X.shape[1]))
        if isinstance(init, tuple):
            return super().start(X, rank, init, seed)
        if init == "snpa":
            corners = snpa(X, rank, self.constraint)
            return corners.Wt, corners.H
        Wt, H = super().start(X, rank, init, seed)
        mean_sum = X.total / X.shape[1] or 1
        return Wt * mean_sum, H / mean_sum

    def with_defaults(self, X: Data, start: Factors) -> Self:
        units = self.units(X)
        if self.lam is not None and self.noise == 0:
            model = copy(self)
            model.delta = self.delta or units.outward(scene_delta(X), 2)
            return model
        found = self._calibrate(X, len(start[0]))
        model = copy(self)
        model.noise = units.outward(found.noise)
        model.delta = self.delta or units.outward(found.delta, 2)
        if self.lam is None:
            model.lam = units.outward(self.slope(found.residual) * found.weight, self.degree)
        return model

    def penalty(self, X: Data) -> VolumePenalty:
        """Return the terms in W alone."""
        units = self.units(X)
        lam = units.inward(self.lam, self.degree)
        delta = units.inward(self.delta, 2)
        found = self._calibration
        if not (found and found.noise):
            return VolumePenalty(lam, delta)
        pull = self.slope(found.residual) * found.pull
        return VolumePenalty(lam, delta, found.is_flat, pull, found.purest)

    @property
    def shaping_constraint(self) -> str:
        """The constraint under which W is fitted.

        Under "sum<=1" the origin is one more corner. Flat data has no use for it, and noise would
        move a dark corner, which lies beside it, at no cost.
        """
        return "sum=1" if self._calibration and self._calibration.is_flat else self.constraint

    def conclude(self, X: Data, factors: Factors, score: Score) -> tuple[Factors, Score]:
        if self.shaping_constraint == self.constraint:
            return factors, score
        Wt, _ = factors
        H = volume.encode(X, Wt, self.constraint)
        loss = min(volume.FLOAT64_ERROR.value(X, Wt, H), score.loss)
        gain = self.misfit(X, 2 * score.loss) - self.misfit(X, 2 * loss)
        return (Wt, H), Score(score.objective - gain, loss)

    def objective(self, X: Data, value: float, rank: int) -> float:
        volume_of_unit = 2 * rank * math.log(X.unit)
        return self.units(X).outward(value, self.degree) + float(self.lam * volume_of_unit)

    def _calibrate(self, X: Data, rank: int) -> Calibration:
        """Measure X once, for both the start and the defaults."""
        if self._calibration is None:
            noise = None if self.noise is None else self.units(X).inward(self.noise)
            self._calibration = calibrate(X, rank, self.constraint, noise)
        return self._calibration

    def _far_columns(self, X: Data, rank: int) -> Array:
        """Mark all columns that are far from the rest, or under "auto" those that seem faulty."""
        errors = crowd_errors(X, rank)
        if self.robust != "auto":
            return are_far(X, errors)
        defects = find_defects(X, errors)
        if defects.lone.any():
            _warn_of_lone(np.flatnonzero(defects.lone))
        return np.asarray(defects.certain | defects.lone)


def _warn_of_lone(columns: Array) -> None:
    named = ", ".join(map(str, columns[:_MOST_NAMED]))
    if len(columns) > _MOST_NAMED:
        named += f" and {len(columns) - _MOST_NAMED} more"
    warnings.warn(
        f"columns of X that resemble no other were set aside as outliers: {named}. If they are a"
        " rare material, pass robust=False; if they are faults, robust=True ends this warning",
        skip_file_prefixes=(str(Path(__file__).parents[1]),),
    )
