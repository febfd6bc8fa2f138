"""The runs of rows and of columns that cut a matrix into blocks."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastnmf._base.typing import Array


class Band(NamedTuple):
    """A run of the stored rows or columns, or a choice from one."""

    stored: slice
    places: Any  # where they are in X: a slice, or indices
    picks: Array | None = None  # which of the run they are, if not all

    def of(self, A: Array) -> Array:
        """Return this band's columns of a factor."""
        return A[..., self.places] if self.picks is None else A.take(self.places, axis=-1)

    def take(self, indices: Array) -> Band:
        """Return what is left of the band in X[indices]."""
        places = np.r_[self.places]
        kept = np.flatnonzero(np.isin(indices, places))
        picks = np.searchsorted(places, indices[kept])
        return Band(self.stored, kept, picks if self.picks is None else self.picks[picks])


def bands(edges: Iterable[int]) -> list[Band]:
    """Return the bands between these edges."""
    return [Band(slice(a, b), slice(a, b)) for a, b in itertools.pairwise(edges) if b > a]
