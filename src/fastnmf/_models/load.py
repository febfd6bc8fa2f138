"""Opening a saved fit."""

from typing import Any

import numpy as np

from fastnmf._base.checks import check_flag, check_shape
from fastnmf._base.typing import FilePath
from fastnmf._data.base import working_dtype
from fastnmf._models.registry import CLASSES
from fastnmf._results import archive
from fastnmf._results.fit import Fit


def load(path: FilePath) -> Fit:
    """Open a file that `Fit.save` wrote. It holds no pickle, so opening it runs no code.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    Fit

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved fit, or comes from a newer fastnmf.
    """
    header, arrays = archive.read(path)
    if str(header.get("model")) not in CLASSES:
        raise ValueError(f"{path} holds the unknown model {header.get('model')!r}: upgrade fastnmf")
    try:
        model = CLASSES[header.pop("model")](**header.pop("params"))
        loss_alone = header.pop("loss_alone")
        fields: dict[str, Any] = dict.fromkeys(header.pop("absent")) | header | arrays
        if fields["image_shape"] is not None:
            fields["image_shape"] = tuple(fields["image_shape"])
        fit = Fit(**fields, _model=model, _loss_alone=loss_alone)
        _check_arrays(fit)
        _check_header(fit)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return fit


def _check_arrays(fit: Fit) -> None:
    for factor in fit.W, fit.H:
        if factor.dtype != working_dtype(fit.W.dtype):
            raise ValueError("its factors must be both float32 or both float64")
        if not 0 <= factor.min() <= factor.max() < np.inf:
            raise ValueError("its factors are not finite and nonnegative")
    m, rank = fit.W.shape
    n = fit.H.shape[-1]
    check_shape("H", fit.H.shape, (rank, n))
    n_checks = max(len(fit.history), 1)
    for name, kinds, length in [
        ("row_labels", "biufMmU", m),
        ("column_labels", "biufMmU", n),
        ("history", "f", n_checks),
        ("history_iter", "iu", n_checks),
        ("settled", "b", rank),
        ("indices", "iu", rank),
        ("outliers", "iu", len(fit.outliers)),
    ]:
        array = getattr(fit, name)
        if array is not None and (array.dtype.kind not in kinds or array.shape != (length,)):
            raise ValueError(f"its {name} has the wrong shape or type")
    for columns in fit.indices, fit.outliers:
        if columns is not None and not np.all((columns >= 0) & (columns < n)):
            raise ValueError("it names columns that H does not have")


def _check_header(fit: Fit) -> None:
    check_flag("converged", fit.converged)
    if not isinstance(fit.explained_variance, float):
        raise TypeError("its explained_variance is not a number")
    if not isinstance(fit.explained_variation, float | None):
        raise TypeError("its explained_variation is not a number")
    if fit.image_shape is not None and not all(type(side) is int for side in fit.image_shape):
        raise TypeError("its image_shape does not hold integers")
