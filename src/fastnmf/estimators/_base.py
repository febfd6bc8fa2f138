"""What the estimators share: scikit-learn's methods, around a model's function."""

import inspect
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import fastnmf
from fastnmf import Fit, Matrix
from fastnmf._base.checks import check_choice, check_entries, check_matrix, check_shape
from fastnmf._base.labels import in_order, positions
from fastnmf._base.typing import Array, Seed
from fastnmf._data.containers import labelled
from fastnmf._fitting.loop import without_warning
from fastnmf.estimators._conventions import (
    checked_encoding,
    custom_start,
    estimator_errors,
    keyword_for,
    transposed,
)

STARTS = ("random", "nndsvd", "snpa")


class ConvergenceWarning(fastnmf.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A fit reached `max_iter`. A filter for fastnmf's warning or scikit-learn's catches it."""


@dataclass(eq=False, repr=False)
class BaseNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the estimators, which approximate X by ``encoding @ components_``.

    Other Parameters
    ----------------
    n_components : int, "auto" or None, default "auto"
        None is the number of features. So is "auto", unless a custom start gives the number.
    init : {"random", "nndsvd", "snpa", "custom"}, optional
        The start. By default it is the function's, which most models choose from the data and then
        repair. "custom" takes it from the `W` and `H` that are passed to `fit`.
    n_init : int, default 1
        Run from this many starts and keep the lowest objective.
    max_iter : int, optional
        The most iterations in a run. Reaching it with ``tol > 0`` gives a `ConvergenceWarning`.
    tol : float, optional
        The stopping tolerance, free of units. 0 runs `max_iter` iterations.
    random_state : int, Generator or RandomState, optional
        None draws from NumPy's global state, as in scikit-learn.
    n_threads : int, optional
        By default ``OMP_NUM_THREADS``, else the number of physical cores.
    verbose : int, default 0
        Show a progress bar, unless 0.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        It may be changed or assigned. The methods then use the new components.
    n_components_, n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names that are all strings.
    fit_ : Fit
        The function's result for ``X.T``, with the history and the parameters used. It does not
        follow a change of `components_`.
    """

    _function: ClassVar[Callable[..., Fit]]

    n_components: int | str | None = "auto"
    _: KW_ONLY
    init: str | None = None
    n_init: int = 1
    max_iter: int | None = None
    tol: float | None = None
    random_state: Seed = None
    n_threads: int | None = None
    verbose: int = 0

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            Nonnegative data. A masked array marks missing entries, if the model takes them.
        y : ignored
        W : array_like of shape (n_samples, n_components), optional
            With ``init="custom"``, the encoding to start from.
        H : array_like of shape (n_components, n_features), optional
            With ``init="custom"``, the components to start from. If they and X have names, the
            rows of `W` and the columns of `H` are matched to X's.

        Returns
        -------
        self
        """
        matrix = transposed(X)
        # A fit that fails must leave the last one whole, so X's names are first tried on a copy.
        validate_data(copy(self), X, skip_check_array=True)
        rank, init = self._start(matrix, W, H)
        seed = check_random_state(None) if self.random_state is None else self.random_state
        with estimator_errors(), without_warning():
            fit = type(self)._function(
                matrix,
                rank,
                init=init,
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                random_state=seed,
                n_threads=self.n_threads,
                progress=bool(self.verbose),
                **self._model_keywords(),
            )
        validate_data(self, X, skip_check_array=True)
        self._keep(fit)
        if not fit.converged and self.tol != 0:
            message = f"{type(self).__name__} has not converged in {fit.n_iter} iterations"
            warnings.warn(f"{message}: raise max_iter", ConvergenceWarning, stacklevel=2)
        return self

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Array:
        """Learn the components, and return the encoding of X.

        Parameters
        ----------
        X, y, W, H
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        self.fit(X, y, W, H)
        if self._encoding_lags:
            return self.transform(X)
        return self._mixed(self.fit_.H).T.copy()  # A later step may work in place.

    def transform(self, X: Any) -> Array:
        """Encode samples in the fitted components.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        H, scales = self._encode(X)
        return np.asarray(self._mixed(H).T / scales)

    def inverse_transform(self, X: Any) -> Array:
        """Return ``X @ components_``, the approximation of the samples with these encodings.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        components = self._checked_components()
        encoding = checked_encoding(X, self.get_feature_names_out())
        return np.asarray(encoding.astype(components.dtype, copy=False) @ components)

    def score(self, X: Any, y: Any = None) -> float:
        """Return ``1 - |X - Y|^2 / |X|^2``, where Y is X encoded and reconstructed.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        fit, _ = self._current_fit()
        matrix = self._new_samples(X)
        with estimator_errors():
            return fit.score(matrix, n_threads=self.n_threads)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _norm_order(self) -> int | None:
        """The order of the norm in which the model's components have length 1, if there is one."""
        return None

    @property
    def _encoding_lags(self) -> bool:
        """Whether a fit meets `tol` while its H is still visibly short of `transform`'s."""
        return False

    def _keep(self, fit: Fit) -> None:
        """Set the fitted attributes."""
        self.fit_ = fit
        self.components_ = fit.W.T.copy()
        self.n_components_ = fit.rank
        self.n_iter_ = fit.n_iter

    def _mixed(self, H: Array) -> Array:
        """Return what the function's W multiplies in the reconstruction."""
        return H

    def _encode(self, X: Any) -> tuple[Array, Array]:
        """Return the function's H for new samples, and the scales that `_current_fit` gives."""
        fit, scales = self._current_fit()
        matrix = self._new_samples(X)
        with estimator_errors():
            return fit.transform(matrix, n_threads=self.n_threads), scales

    def _new_samples(self, X: Any) -> Matrix:
        """Return X as features x samples, if it has the features of the fit."""
        matrix = transposed(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        # The function would refuse the same names, but it would call them rows.
        positions(self.fit_.row_labels, matrix.row_labels, "X", "features")
        return matrix

    def _checked_components(self) -> Array:
        """Return `components_`, which the caller may have changed, in the form that `fit` gives."""
        check_is_fitted(self, "fit_")
        name = "components_"
        features = Matrix(None, None, self.fit_.row_labels)
        components = check_matrix(name, in_order(labelled(self.components_, name), features, name))
        check_shape(name, components.shape, (len(components), self.n_features_in_))
        check_entries(name, components)
        return components.astype(self.fit_.W.dtype, copy=False)

    def _current_fit(self) -> tuple[Fit, Array]:
        """Return a fit and a scale for each component, with ``fit.W * scales = components_.T``."""
        W = self._checked_components().T
        scales = np.ones(W.shape[1], W.dtype)
        if np.array_equal(W, self.fit_.W):
            return self.fit_, scales
        if self._norm_order is not None:
            lengths = np.linalg.norm(W, self._norm_order, axis=0)
            scales = np.where(lengths > 0, lengths, scales)
        # A penalty on a component depends on its size in the fit. Components may have been
        # reordered, dropped or added, so each takes the H of the fitted one that is most like it.
        nearest = cosine_similarity(W.T, self.fit_.W.T).argmax(axis=1)
        return replace(self.fit_, W=W / scales, H=self.fit_.H[nearest]), scales

    def _start(self, X: Matrix, W: Any, H: Any) -> tuple[Any, Any]:
        """Return the function's `rank` and `init`. X is features x samples."""
        n_features = X.X.shape[0]
        rank: Any = n_features if self.n_components in ("auto", None) else self.n_components
        name = None if self.init is None else self._start_name()
        if name == "custom":
            W0, H0 = custom_start(W, H, X, None if self.n_components == "auto" else rank)
            return len(H0), (W0, H0)
        if W is not None or H is not None:
            raise ValueError('W and H are a start: set init="custom" to use them')
        return rank, name

    def _start_name(self) -> str:
        return check_choice("init", self.init, [*STARTS, "custom"])

    def _model_keywords(self) -> dict[str, Any]:
        """Return the parameters that the subclass adds, under the function's names."""
        shared = {field.name for field in fields(BaseNMF)}
        added = [field.name for field in fields(self) if field.name not in shared]
        return {keyword_for(name): getattr(self, name) for name in added}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass_transform(eq_default=False, kw_only_default=True)
def estimator[T](cls: type[T]) -> type[T]:
    """Write the constructor from the annotated parameters, and add the shared documentation."""
    if cls.__doc__:
        _, _, shared = inspect.cleandoc(BaseNMF.__doc__ or "").partition("\n\n")
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\n{shared}"
    return dataclass(eq=False, repr=False, kw_only=True)(cls)
