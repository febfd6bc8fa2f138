"""The record of one run, and the result made from it."""

from dataclasses import dataclass, field

import numpy as np

from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data, Source
from fastnmf._data.subset import Without
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit, to_units


@dataclass
class Run:
    """Losses and factors are in X's internal units."""

    losses: list[float]
    iterations: list[int] = field(default_factory=lambda: [0])
    converged: bool = False
    cut_short: bool = False
    indices: Array | None = None
    error: float | None = None  # |X - W H|^2, if it is known
    factors: Factors = field(init=False)
    monitored: list[float] = field(init=False)  # the losses that the solver stops by

    def result(self, model: Model, source: Source, X: Data, kept: Data, *, ordered: bool) -> Fit:
        """Return the fit, in the caller's units. It takes over `factors`."""
        Wt, H = self.factors
        outliers = np.flatnonzero(~kept.keep) if isinstance(kept, Without) else np.empty(0, np.intp)
        if len(outliers):
            H[:, outliers] = model.encode(X, Wt, H)[:, outliers]
        error = None if len(outliers) else self.error
        explained_variance = X.explained_variance(Wt, model.mix(H), error)
        if ordered:
            order = np.argsort(-Wt.sum(axis=1) * H.sum(axis=1), kind="stable")
            Wt, H = Wt[order], H[order]
        dtype = np.float64 if X.is_draft else X.dtype
        w_unit, h_unit = model.factor_units(X)
        return Fit(
            W=to_units(np.array(Wt.T, dtype, order="C"), w_unit),
            H=to_units(np.asarray(H, dtype), h_unit),
            history=model.objective(X, np.array(self.losses), len(H)),
            history_iter=np.array(self.iterations),
            converged=bool(self.converged and not X.is_draft),
            explained_variance=explained_variance,
            indices=self.indices,
            outliers=outliers,
            row_labels=source.labels.row_labels,
            column_labels=source.labels.column_labels,
            image_shape=source.labels.image_shape,
            _model=model,
        )
