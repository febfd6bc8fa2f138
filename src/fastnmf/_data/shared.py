"""One stored copy of X for many fits."""

from functools import cached_property
from typing import Any

from fastnmf._base.typing import Array
from fastnmf._data.base import FLOAT32, Data
from fastnmf._data.source import Source

_MOST_SHARED = 2**24  # entries, since the rounded and the full copy then stay in memory together


def shared(source: Source) -> Source:
    """Return a source that stores X once, if X is small."""
    return _Shared(source) if source.in_memory and source.n_stored <= _MOST_SHARED else source


class _Shared(Source):
    """Two threads may both store X at once, with the same result."""

    def __init__(self, source: Source) -> None:
        self.shape = source.shape
        self.dtype = source.dtype
        self.n_stored = source.n_stored
        self.labels = source.labels
        self.n_missing = source.n_missing
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._source,)

    @cached_property
    def _full(self) -> Data:
        return self._source.store()

    @cached_property
    def _rounded(self) -> Data:
        return self._source.store_rounded()

    def store(self) -> Data:
        return self._full

    def store_rounded(self) -> Data:
        return self._full if self.dtype == FLOAT32 else self._rounded

    def take(self, rows: Array | None, columns: Array | None) -> Source:
        return self._source.take(rows, columns)
