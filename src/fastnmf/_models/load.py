"""Opening a saved fit."""

import numpy as np

from fastnmf._base.typing import FilePath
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
        shape = header.pop("image_shape")
        absent = dict.fromkeys(header.pop("absent"))
        fit = Fit(**header, **absent, **arrays, image_shape=shape and tuple(shape), _model=model)  # type: ignore[arg-type]
        _check(fit)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return fit


def _check(fit: Fit) -> None:
    (m, rank), (h_rank, n) = fit.W.shape, fit.H.shape
    lists = [(fit.row_labels, m), (fit.column_labels, n), (fit.history, len(fit.history_iter))]
    if rank != h_rank or any(a is not None and a.shape != (length,) for a, length in lists):
        raise ValueError("the shapes of its arrays do not agree")
    if not all(F.dtype.kind == "f" and 0 <= F.min() <= F.max() < np.inf for F in (fit.W, fit.H)):
        raise ValueError("its factors are not finite and nonnegative")
