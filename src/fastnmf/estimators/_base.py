"""What the estimators share: turning X, the arguments and the errors between two conventions."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from fastnmf._base.checks import EntryError, check_choice, check_entries, check_matrix, check_shape
from fastnmf._base.labels import Matrix, is_instance
from fastnmf._base.typing import Array, Seed
from fastnmf._data.containers import labelled
from fastnmf._data.memory import is_sparse
from fastnmf._fitting import loop
from fastnmf._fitting.starts import NAMED_STARTS
from fastnmf._results.fit import Fit


# The functions' W is scikit-learn's H, so no argument of ours is named after either letter.
_RENAMED = {
    "rank": "n_components",
    "l1_w": "l1_components",
    "l1_h": "l1_encoding",
    "l2_w": "l2_components",
    "l2_h": "l2_encoding",
    "sparseness_w": "sparseness_components",
    "sparseness_h": "sparseness_encoding",
}
_KEYWORDS = {ours: theirs for theirs, ours in _RENAMED.items()}


class ConvergenceWarning(loop.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A fit reached `max_iter`. A filter for fastnmf's warning or scikit-learn's catches it."""


@dataclass(eq=False, repr=False)
class BaseNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the estimators, which approximate X by ``encoding @ components_``.

    Other Parameters
    ----------------
    n_components : int, "auto" or None, default "auto"
        None is the number of features. So is "auto", unless a custom start gives the number.
    init : {"random", "nndsvd", "snpa", "custom"}, optional
        The start. "custom" takes it from the `W` and `H` that are passed to `fit`.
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
    n_components_, n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names that are all strings.
    fit_ : Fit
        The function's result for ``X.T``, with the history and the parameters used.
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
            With ``init="custom"``, the components to start from.

        Returns
        -------
        self
        """
        # On a copy, so that a fit that fails leaves the last one whole.
        checked = copy(self)
        matrix = checked._transposed(X, reset=True)
        rank, init = self._start(matrix.X.shape, W, H)
        seed = check_random_state(None) if self.random_state is None else self.random_state
        with _in_our_terms(), loop.without_warning():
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
        checked._keep(fit, matrix)
        self.__dict__ = checked.__dict__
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
        # A copy, since a later step may work in place.
        return self.transform(X) if self._encoding_lags else self.fit_.H.T.copy()

    def transform(self, X: Any) -> Array:
        """Encode samples in the fitted components.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        with _in_our_terms():
            return self.fit_.transform(self._transposed(X), n_threads=self.n_threads).T

    def inverse_transform(self, X: Any) -> Array:
        """Return the model's approximation of the samples that have these encodings.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        encoding = check_matrix("X", X.toarray() if is_sparse(X) else X)
        check_shape("X", encoding.shape, (len(encoding), self.n_components_))
        return self.fit_.reconstruct(encoding.T).T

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
        check_is_fitted(self)
        with _in_our_terms():
            return self.fit_.score(self._transposed(X), n_threads=self.n_threads)

    @property
    def components_(self) -> Array:
        """``fit_.W.T``. It cannot be assigned, since `transform` would not follow."""
        check_is_fitted(self)
        return self.fit_.W.T

    @property
    def _encoding_lags(self) -> bool:
        """Whether a fit meets `tol` while its H is still visibly short of `transform`'s."""
        return False

    def _keep(self, fit: Fit, matrix: Matrix) -> None:
        self.fit_, self.n_iter_ = fit, fit.n_iter
        self.n_components_ = self._n_features_out = fit.rank

    def _transposed(self, X: Any, *, reset: bool = False) -> Matrix:
        """Return X as features x samples. Its entries are left for the function to check."""
        if isinstance(X, Matrix):  # either reading of it would be wrong for some callers
            raise TypeError(
                "a Matrix is variables x objects, but an estimator takes samples x features: pass"
                " matrix.X.T, or give the Matrix to a function such as fastnmf.nsnmf"
            )
        if is_instance(X, "pandas", "DataFrame"):
            matrix = labelled(X)
        elif is_instance(X, "anndata", "AnnData"):
            matrix = labelled(X).T
        elif is_instance(X, "zarr", "Array") or is_instance(X, "h5py", "Dataset"):
            raise TypeError("X would be read whole: pass dask.array.from_array(X), or X[:]")
        elif np.ma.isMaskedArray(X) or _is_numeric_matrix(X) or hasattr(X, "__dask_graph__"):
            matrix = Matrix(X)
        else:  # to be converted, or refused in scikit-learn's words
            matrix = Matrix(check_array(X, accept_sparse=True, ensure_all_finite=False))
        validate_data(self, X, reset=reset, skip_check_array=True)
        return matrix.T

    def _start(self, shape: tuple[int, int], W: Any, H: Any) -> tuple[Any, Any]:
        """Return the function's `rank` and `init`."""
        n_features, n_samples = shape
        rank: Any = n_features if self.n_components in ("auto", None) else self.n_components
        if not (isinstance(self.init, str) and self.init == "custom"):
            if W is not None or H is not None:
                raise ValueError('W and H are a start: set init="custom" to use them')
            return rank, self._named_start(rank in range(min(shape) + 1))
        if W is None or H is None:
            raise ValueError('init="custom" needs both W and H, as in fit(X, W=W, H=H)')
        W, H = check_matrix("W", W), check_matrix("H", H)
        rank = len(H) if self.n_components == "auto" else rank
        for name, factor, wanted in ("W", W, (n_samples, rank)), ("H", H, (rank, n_features)):
            check_shape(name, factor.shape, wanted)
            check_entries(name, factor)
        return rank, (H.T, W.T)

    def _named_start(self, is_low_rank: bool) -> str | None:
        if self.init is None:
            return None
        return check_choice("init", self.init, [*NAMED_STARTS, "custom"])

    def _model_keywords(self) -> dict[str, Any]:
        """Return the parameters that the subclass adds, under the function's names."""
        added = [field.name for field in fields(self)[len(fields(BaseNMF)) :]]
        return {_KEYWORDS.get(name, name): getattr(self, name) for name in added}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass_transform(eq_default=False, kw_only_default=True)
def estimator[T](cls: type[T]) -> type[T]:
    """Write the constructor from the annotated parameters, and add the shared documentation."""
    if cls.__doc__:
        shared = inspect.cleandoc(BaseNMF.__doc__ or "").partition("\n\n")[2]
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\n{shared}"
    return dataclass(eq=False, repr=False, kw_only=True)(cls)


def _is_numeric_matrix(X: Any) -> bool:
    is_array = isinstance(X, np.ndarray) or is_sparse(X)
    return is_array and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf"


@contextmanager
def _in_our_terms() -> Iterator[None]:
    """Restate a function's error with the estimator's orientation and names."""
    try:
        yield
    except EntryError as error:
        name, row, column, value = error.args
        message = str(EntryError(name, column, row, value)).replace("mask=", "a masked array")
        raise ValueError("Negative values in data: " * (value < 0) + message) from None
    except (TypeError, ValueError) as error:
        name, _, rest = str(error).partition(" ")
        if name not in _RENAMED:
            raise
        raise type(error)(f"{_RENAMED[name]} {rest}") from None
