"""A model with a stored X: what the stages of a fit work on."""

from dataclasses import dataclass

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data, Source
from fastnmf._data.views import without
from fastnmf._fitting.model import Model
from fastnmf._results.fit import Fit, explained_share
from fastnmf._steps.losses import has_cancelled

# Under this share of the size of X, the changes in a float32 objective are mostly rounding.
_LEAST_DRAFT_OBJECTIVE = 1e-6


@dataclass
class Outcome:
    """How a run ended. The history is in the caller's units, and the rest in internal ones."""

    factors: Factors
    loss: float
    history: list[float]
    iterations: list[int]
    converged: bool
    settled: Array
    indices: Array | None = None


class Problem:
    """`whole` is the stored X, and `X` is that without the columns that the model set aside."""

    def __init__(self, model: Model, source: Source, rank: int, whole: Data) -> None:
        self.model = model
        self.source = source
        self.rank = rank
        self.whole = whole
        self.is_draft = whole.dtype != source.dtype
        is_outlier = model.outliers(whole, rank)
        self.X = without(whole, is_outlier)
        self.outliers = np.empty(0, np.intp) if is_outlier is None else np.flatnonzero(is_outlier)

    @property
    def size(self) -> float:
        """The size of X, in the units of the loss."""
        return self.model.loss_function.size(self.X)

    def needs_float64(self, objective: float) -> bool:
        """Say whether this is a draft that lacks the digits for so close a fit."""
        return self.is_draft and objective < _LEAST_DRAFT_OBJECTIVE * self.size

    def result(self, outcome: Outcome, *, keeps_order: bool) -> Fit:
        """Return the fit, in the caller's units. It takes over the outcome's factors."""
        model, X, dtype = self.model, self.whole, self.source.dtype
        loss_function, units = model.loss_function, model.units(X)
        Wt, H = model.present(self.X, outcome.factors)
        n_scored = X.shape[1]
        if len(self.outliers):
            H[:, self.outliers] = model.encode(X, Wt, H)[:, self.outliers]
            is_fill = model.fill(X)
            n_scored -= 0 if is_fill is None else int(is_fill.sum())
            X = without(X, is_fill)
            error = X.loss("squared", Wt, H)
        else:
            error = loss_function.squared_error(X, Wt, model.mix(H), outcome.loss)
        settled = outcome.settled
        if not keeps_order:
            weights = _kernels.row_sums(Wt) * _kernels.row_sums(H)
            order = (-weights).argsort(stable=True)
            Wt, H, settled = (array.take(order, axis=0) for array in (Wt, H, settled))
        variation = _variation(X, n_scored)
        labels = self.source.labels
        return Fit(
            W=units.basis_outward(Wt, dtype),
            H=units.encoding_outward(H, dtype),
            history=np.array(outcome.history),
            history_iter=np.array(outcome.iterations),
            converged=outcome.converged,
            settled=settled.copy(),
            explained_variance=explained_share(error, X.squared_norm),
            explained_variation=explained_share(error, variation) if variation else None,
            indices=outcome.indices,
            outliers=self.outliers,
            row_labels=labels.row_labels,
            column_labels=labels.column_labels,
            image_shape=labels.image_shape,
            _model=model,
            _loss_alone=units.outward(outcome.loss, loss_function.degree),
        )


def _variation(X: Data, n_scored: int) -> float:
    """Return the sum of squares about the mean of each row, or 0 if that is only rounding."""
    m, n = X.shape
    sums = X.T.column_sums.astype(np.float64)
    counts: Array | int = n_scored
    if X.masked:  # Against a model of ones, each missing entry adds 1 to the sum of its row.
        ones = np.ones((1, n), X.dtype)
        n_missing = X.T.filled_product(ones, np.ones((1, m), X.dtype))[0] - sums
        counts = np.maximum(n - n_missing.round(), 1)
    means = sums / counts
    variation = X.squared_norm - float(means @ sums)
    if not has_cancelled(X, variation, X.squared_norm, digits=3):
        return variation
    variation = X.loss("squared", means[None].astype(X.dtype), np.ones((1, n), X.dtype))
    return variation if variation > 100 * X.loss_precision * X.squared_norm else 0
