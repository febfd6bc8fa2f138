"""Generated data with known parts."""

import itertools
from typing import NamedTuple

import numpy as np

from fastnmf._typing import Array

__all__ = ["Dataset", "make_swimmer"]


class Dataset(NamedTuple):
    """A matrix and the factors that generated it.

    Attributes
    ----------
    X : ndarray of shape (m, n)
        The data: ``W @ H``, with any noise.
    W : ndarray of shape (m, rank)
        The true basis.
    H : ndarray of shape (rank, n)
        The true encodings.
    """

    X: Array
    W: Array
    H: Array


def make_swimmer() -> Dataset:
    """Generate stick figures after Donoho and Stodden (2003): a torso and four limbs.

    Each limb has 5 pixels and one of four positions; the torso has 17 pixels and never moves.

    Returns
    -------
    Dataset
        X has a column for each of the 256 figures, a 32 x 32 image in C order. Column 0 of W is
        the torso, and the other 16 are the limbs' positions.
    """
    parts = np.zeros((17, 32, 32))
    parts[0, 9:22, 16] = parts[0, [9, 21], 15:18] = 1
    reach = np.arange(1, 6)
    positions = [(1, 0), (1, 1), (0, 1), (-1, 1)]  # steps away from the waist, and sideways
    limbs = itertools.product([(9, -1), (21, 1)], [-1, 1], positions)
    for part, ((row, away), side, (along, across)) in zip(parts[1:], limbs, strict=True):
        part[row + away * along * reach, 16 + side * (1 + across * reach)] = 1
    H = np.zeros((17, 256))
    H[0] = 1
    for figure, choice in enumerate(itertools.product(range(4), repeat=4)):
        H[1 + 4 * np.arange(4) + choice, figure] = 1
    W = np.ascontiguousarray(parts.reshape(17, -1).T)
    return Dataset(W @ H, W, H)
