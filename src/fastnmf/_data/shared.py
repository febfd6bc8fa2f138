"""One stored copy of X for many fits."""

from typing import Any

from fastnmf._base.typing import Array
from fastnmf._data.base import Data
from fastnmf._data.source import Source

_MOST_SHARED = 2**24  # entries: the draft and the full copy stay together, which takes more memory


def shared(source: Source) -> Source:
    """Return a source that stores X once, if X is small."""
    return _Shared(source) if source.in_memory and source.n_stored <= _MOST_SHARED else source


class _Shared(Source):
    def __init__(self, source: Source) -> None:
        self.shape, self.n_stored = source.shape, source.n_stored
        self.labels, self.n_missing = source.labels, source.n_missing
        self._source = source
        self._stored: dict[bool, Data] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._source,)

    def store(self, *, draft: bool = False) -> Data:
        if draft not in self._stored:  # two threads may both store X, with the same result
            data = self._source.store(draft=draft)
            self._stored[draft] = self._stored[data.is_draft] = data
        return self._stored[draft]

    def take(self, rows: Array | None, columns: Array | None) -> Source:
        return self._source.take(rows, columns)
