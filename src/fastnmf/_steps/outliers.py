"""The few columns that would draw the start, and then a minimum-volume fit, away from the rest.

"The crowd" is all columns but the few that are most extreme. Errors are squared distances from
the simplex of the corners that SNPA finds in the crowd.
"""

from typing import NamedTuple

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.views import restricted
from fastnmf._steps.fill import are_constant
from fastnmf._steps.snpa import snpa
from fastnmf._steps.svd import leading_eigenvalues

# One column in 200 may be an outlier. In a small X five may be, if that is under one in 40.
_ONE_IN = 200
_FEW = 5
_AT_MOST_ONE_IN = 40

_SUSPECT = 2  # times the crowd's largest error. Such a column is not taken as a corner.
_LEAST_USE = 0.3  # Nor is a column of which the crowd has no larger abundance than this.
_MOST_ATTEMPTS = 4  # at corners that the crowd uses
_ALARM = (
    3**2
)  # times the crowd's largest error. Unless one column passes it, there are no outliers.
_FAR = 2**2  # times that error, from which a column is then an outlier
_LEAST_FAR = 0.2**2  # of a typical squared length. Nearer columns would hardly move a corner.
_MUCH_BETTER = 4  # The suspects are cleared if, as corners, they divide the crowd's error by this.
_NOISE_SPREAD = 1.3  # The leading eigenvalues of white noise lie within this factor of each other.

# Column y resembles x if the best multiple of y leaves under this share of x's error. A column of
# the crowd must come closer, since on its word x may be set aside.
_RESEMBLES_FAR = 1 / 2**2
_RESEMBLES_CROWD = 1 / 4**2
_BRIGHTER = 1.5**2  # times the squared length. Light and shade alone vary by less.
_VERY_FAR = 6**2  # times the crowd's largest error. A real scene's odd pixels lie nearer.
_MOST_JUDGED = 50  # Each costs a pass over X.


class Defects(NamedTuple):
    """The far columns that do not show a material of their own."""

    certain: Array  # constant ones, and far brighter copies of columns of the crowd
    lone: Array  # those that no other resembles: faults, or the only pixel of a material


def crowd_errors(X: Data, rank: int) -> Array:
    """Return the error of each column against the corners of the crowd.

    SNPA runs without the suspects: columns much farther out than the crowd, and then any corner
    that the crowd makes little use of. Pure columns of a rare kind are suspects too. They are
    cleared if taking them fits the crowd much better, or if the crowd leaves corners to spare.
    """
    suspects = np.zeros(X.shape[1], bool)
    wary_steps = rank

    def veto(step: int, errors: Array) -> Array:
        suspects[errors > _SUSPECT * _crowd_max(errors)] = True
        return suspects & (step < wary_steps)

    for _ in range(_MOST_ATTEMPTS):
        corners = snpa(X, rank, veto=veto)
        errors = corners.errors
        unused = corners.indices[[_crowd_max(h) < _LEAST_USE for h in corners.H]]
        del corners  # Its H is large.
        if not len(unused):
            break
        suspects[unused] = True
    is_far = are_far(X, errors)
    if not is_far.any():
        return errors
    trusting_errors = snpa(X, rank).errors
    if _MUCH_BETTER * _crowd_sum(trusting_errors) < _crowd_sum(errors):
        return trusting_errors
    wary_steps -= _spare_corners(restricted(X, ~is_far), rank)
    return errors if wary_steps == rank else snpa(X, rank, veto=veto).errors


def are_far(X: Data, errors: Array) -> Array:
    """Mark the columns whose errors are far above those of the crowd."""
    crowd_error = _crowd_max(errors)
    if errors.max() <= _ALARM * crowd_error:
        return np.zeros(len(errors), bool)
    typical = np.minimum(X.column_squares, _crowd_max(X.column_squares)).mean()
    return np.asarray(errors > max(_FAR * crowd_error, _LEAST_FAR * typical))


def find_defects(X: Data, errors: Array) -> Defects:
    """Judge the very far columns, farthest first, each along with the far ones that resemble it.

    Columns that resemble each other, and are no copies of dimmer ones, are a rare material.
    """
    is_far = are_far(X, errors)
    certain = is_far & are_constant(X)
    lone = np.zeros_like(is_far)
    unjudged = is_far & ~certain & (errors > _VERY_FAR * _crowd_max(errors))
    squares = X.column_squares
    for _ in range(_MOST_JUDGED):
        if not unjudged.any():
            break
        j = int(np.argmax(errors * unjudged))
        misses = _misses(X, j) / errors[j]
        kin = is_far & (misses < _RESEMBLES_FAR)
        originals = ~is_far & (misses < _RESEMBLES_CROWD)
        if originals.any():
            are_copies = squares > _BRIGHTER * squares[originals].max()
            judged = unjudged & (misses < _RESEMBLES_CROWD)
            certain |= judged & are_copies
        else:
            judged = kin
            lone[j] = kin.sum() <= 1
        unjudged &= ~judged
        unjudged[j] = False
    return Defects(certain, lone | unjudged)


def _misses(X: Data, j: int) -> Array:
    """Return the squared distance from column j to the nearest multiple of each column."""
    squares = X.column_squares
    products = X.product(X.columns(np.array([j])))[0].astype(np.float64)
    return np.asarray(squares[j] - products**2 / np.where(squares > 0, squares, 1))


def _crowd_max(values: Array) -> float:
    """Return the largest value, once a few have been left out."""
    n = len(values)
    place = n - 1 - max(n // _ONE_IN, min(_FEW, n // _AT_MOST_ONE_IN))
    return float(np.partition(values, place)[place])


def _crowd_sum(errors: Array) -> float:
    return float(errors[errors <= _crowd_max(errors)].sum())


def _spare_corners(X: Data, rank: int) -> int:
    """Count the directions, of the first `rank`, that are as weak as noise."""
    count = rank + 3  # The last of these is noise, whatever the others are.
    if min(X.shape) < count:
        return 0
    values = leading_eigenvalues(X, count)
    rounding = 10 * X.eps * values[0]
    return int(np.sum(values[1:rank] < _NOISE_SPREAD * values[-1] + rounding))
