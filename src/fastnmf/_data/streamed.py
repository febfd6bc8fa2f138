"""An array on disk, such as a memory map or an HDF5 dataset, read again for each pass."""

from collections.abc import Callable
from typing import Any

from fastnmf._base.checks import check_layout
from fastnmf._data.blocks import (
    Arguments,
    Band,
    BlockSource,
    Cell,
    Pool,
    Results,
    bands,
    merge,
    prepare,
)

_BLOCK = 2**20  # entries: a block stays in cache from its packing to its use


class StreamedSource(BlockSource):
    """Its blocks run along the order in which it is stored, and respect any chunks."""

    def __init__(self, X: Any) -> None:
        check_layout("X", X.shape, X.dtype)
        long = int(X.shape[1] >= X.shape[0])
        steps = list(X.shape)
        steps[long] = max(_BLOCK // X.shape[1 - long], 512)
        steps[1 - long] = max(16 * _BLOCK // steps[long], 512)
        chunks = getattr(X, "chunks", None) or (1, 1)
        steps = [-(-step // chunk) * chunk for step, chunk in zip(steps, chunks, strict=True)]
        axes = (bands([*range(0, n, step), n]) for n, step in zip(X.shape, steps, strict=True))
        super().__init__(X, *axes)

    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        return _Stream(self, cells)


class _Stream(Pool):
    def __init__(self, source: BlockSource, cells: dict[Cell, tuple[Band, Band]]) -> None:
        self._source, self._cells = source, cells

    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        results: Results = {}
        for cell, parts in arguments.items():
            row, column = self._cells[cell]
            stored = self._source.matrix[row.stored, column.stored]
            merge(results, task(prepare(stored, row, column, self._source.dtype), *parts))
        return results
