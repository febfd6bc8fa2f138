"""The few columns that would draw SNPA, and then a minimum-volume fit, away from the rest."""

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.views import restricted
from fastnmf._steps.snpa import snpa
from fastnmf._steps.svd import leading_eigenvalues


def find_outliers(X: Data, rank: int) -> Array:
    """Mark the columns that lie far outside the hull of the crowd.

    SNPA runs without the suspects: columns much farther out than the crowd, and then any corner
    that the crowd makes little use of. Pure columns of a rare kind are suspects too. They are
    cleared if taking them fits the crowd much better, or if the crowd leaves corners to spare.
    """
    suspects, wary_steps = np.zeros(X.shape[1], bool), rank

    def veto(step: int, errors: Array) -> Array:
        suspects[errors > 2 * _crowd(errors)] = True
        return suspects & (step < wary_steps)

    for _ in range(4):
        corners = snpa(X, rank, veto=veto)
        errors, unused = corners.errors, corners.indices[[_crowd(h) < 0.3 for h in corners.H]]
        del corners
        if not len(unused):
            break
        suspects[unused] = True
    if not (outliers := _far(X, errors)).any():
        return outliers
    if 4 * _crowd_error(plain := snpa(X, rank).errors) < _crowd_error(errors):
        return _far(X, plain)
    wary_steps -= _spare_corners(restricted(X, ~outliers), rank)
    return outliers if wary_steps == rank else _far(X, snpa(X, rank, veto=veto).errors)


def _crowd(values: Array) -> float:
    """Return the largest value, once a few have been left out."""
    n = len(values)
    place = n - 1 - max(n // 200, min(5, n // 40))
    return float(np.partition(values, place)[place])


def _crowd_error(errors: Array) -> float:
    return float(errors[errors <= _crowd(errors)].sum())


def _far(X: Data, errors: Array) -> Array:
    """It takes three times the crowd's distance to call for outliers at all, and then twice."""
    typical = np.minimum(X.column_squares, _crowd(X.column_squares)).mean()
    fence = max(4 * _crowd(errors), 0.04 * typical)
    return np.asarray((errors > fence) & (errors.max() > 9 * _crowd(errors)))


def _spare_corners(X: Data, rank: int) -> int:
    """Count the directions, of the first `rank`, that are as flat as noise."""
    if min(X.shape) < rank + 3:
        return 0
    values = leading_eigenvalues(X, rank + 3)
    floor = 1.3 * values[-1] + 10 * np.finfo(X.dtype).eps * values[0]
    return int(np.sum(values[1:rank] < floor))
