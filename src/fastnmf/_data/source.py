"""The caller's matrix before it is stored for the kernels."""

from abc import ABC, abstractmethod

from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array
from fastnmf._data.base import Data


class Source(ABC):
    """X as it was given, with its layout checked. Its entries are checked as it is stored."""

    shape: tuple[int, int]
    n_stored: int
    labels = Matrix(None)
    n_missing = 0
    in_memory = True

    @property
    def masked(self) -> bool:
        """Whether any entry is missing."""
        return self.n_missing > 0

    def __sizeof__(self) -> int:
        """Estimate the bytes, by which joblib decides to send X to a cluster only once."""
        return 8 * self.n_stored * self.in_memory

    @abstractmethod
    def store(self, *, draft: bool = False) -> Data:
        """Return X ready for the kernels. A draft is a float32 copy of float64 data."""

    @abstractmethod
    def take(self, rows: Array | None, columns: Array | None) -> Source:
        """Return the rows and columns at these indices. None takes all."""
