"""The caller's matrix before it is stored for the kernels."""

from abc import ABC, abstractmethod

from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array, DType
from fastnmf._data.base import FLOAT32, Data
from fastnmf._data.units import exact_unit, rounding_unit


class Source(ABC):
    """X as it was given, with its layout checked. Its entries are checked as it is stored."""

    shape: tuple[int, int]
    dtype: DType  # that of the results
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
        return 8 * self.n_stored if self.in_memory else 0

    @abstractmethod
    def store(self) -> Data:
        """Return X ready for the kernels."""

    def store_rounded(self) -> Data:
        """Return X in float32, if this kind of source can. Otherwise do as `store` does."""
        return self.store()

    @abstractmethod
    def take(self, rows: Array | None, columns: Array | None) -> Source:
        """Return the rows and columns at these indices. None takes all."""


class MemorySource(Source):
    """A matrix in this process's memory."""

    def store(self) -> Data:
        return self.store_as(self.dtype)

    def store_rounded(self) -> Data:
        return self.store_as(FLOAT32)

    @abstractmethod
    def store_as(self, dtype: DType, unit: float | None = None) -> Data:
        """Return X divided by `unit`, which by default follows from its largest entry."""

    @abstractmethod
    def take(self, rows: Array | None, columns: Array | None) -> MemorySource: ...

    def _default_unit(self, largest: float, dtype: DType) -> float:
        return exact_unit(largest, dtype) if dtype == self.dtype else rounding_unit(largest)
