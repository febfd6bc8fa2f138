"""From scikit-learn's orientation and names to the functions', and back for their errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from fastnmf._base.checks import ArgumentError, EntryError, check_entries, check_matrix, check_shape
from fastnmf._base.labels import Matrix, component_positions, dense, in_order, is_instance
from fastnmf._base.typing import Array
from fastnmf._data.containers import labelled

# The functions' W is scikit-learn's H, so no parameter of an estimator is named after either.
_PARAMETERS = {
    "rank": "n_components",
    "l1_w": "l1_components",
    "l1_h": "l1_encoding",
    "l2_w": "l2_components",
    "l2_h": "l2_encoding",
    "sparseness_w": "sparseness_components",
    "sparseness_h": "sparseness_encoding",
}
_KEYWORDS = {parameter: keyword for keyword, parameter in _PARAMETERS.items()}


def keyword_for(parameter: str) -> str:
    """Return the functions' name for a parameter of an estimator."""
    return _KEYWORDS.get(parameter, parameter)


@contextmanager
def estimator_errors() -> Iterator[None]:
    """Raise a function's error with the estimator's orientation and names."""
    try:
        yield
    except EntryError as error:
        message = error.transposed().describe(mark_missing_with="a masked array")
        if error.value < 0:  # scikit-learn's checks look for these words.
            message = f"Negative values in data: {message}"
        raise ValueError(message) from None
    except ArgumentError as error:
        if error.name not in _PARAMETERS:
            raise
        raise type(error)(_PARAMETERS[error.name], error.problem) from None


def transposed(X: Any) -> Matrix:
    """Return samples x features as features x samples. The function checks the entries."""
    if isinstance(X, Matrix):  # Either reading of it would be wrong for some callers.
        raise TypeError(
            "a Matrix is variables x objects, but an estimator takes samples x features: pass"
            " matrix.X.T, or give the Matrix to a function such as fastnmf.nsnmf"
        )
    if is_instance(X, "zarr", "Array") or is_instance(X, "h5py", "Dataset"):
        raise TypeError("X would be read whole: pass dask.array.from_array(X), or X[:]")
    matrix = labelled(X)
    if is_instance(X, "anndata", "AnnData"):  # It is read as genes x cells already.
        return matrix
    if not _is_ready(matrix.X):
        # scikit-learn converts it, or refuses it in the words that its users know.
        entries = check_array(matrix.X, accept_sparse=True, ensure_all_finite=False)
        matrix = Matrix(entries, matrix.row_labels, matrix.column_labels)
    return matrix.T


def custom_start(W: Any, H: Any, X: Matrix, rank: int | None) -> tuple[Array, Array]:
    """Return the function's `init` for scikit-learn's W and H. X is features x samples."""
    if W is None or H is None:
        raise ValueError('init="custom" needs both W and H, as in fit(X, W=W, H=H)')
    W = labelled(W, "W")
    H = labelled(H, "H")
    encoding = check_matrix("W", in_order(W, Matrix(None, X.column_labels), "W"))
    components = check_matrix("H", in_order(H, Matrix(None, None, X.row_labels), "H"))
    n_features, n_samples = X.X.shape
    rank = len(components) if rank is None else rank
    check_shape("W", encoding.shape, (n_samples, rank))
    check_shape("H", components.shape, (rank, n_features))
    check_entries("W", encoding)
    check_entries("H", components)
    if (order := component_positions(H.row_labels, W.column_labels, "W")) is not None:
        encoding = encoding[:, order]
    return components.T, encoding.T


def checked_encoding(X: Any, component_names: Array) -> Array:
    """Return the samples x components that `inverse_transform` is given, in the model's order."""
    matrix = labelled(X)
    encoding = check_matrix("X", dense(matrix.X))
    check_shape("X", encoding.shape, (len(encoding), len(component_names)))
    order = component_positions(component_names, matrix.column_labels, "X")
    return encoding if order is None else encoding[:, order]


def _is_ready(X: Any) -> bool:
    """Say whether X goes to the function as it is, to keep its mask, its blocks or its memory."""
    if np.ma.isMaskedArray(X) or hasattr(X, "__dask_graph__"):
        return True
    is_array = isinstance(X, np.ndarray) or issparse(X)
    return is_array and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf"
