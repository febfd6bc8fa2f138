"""An array on disk, such as a memory map or an HDF5 dataset, read again for each pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fastnmf._base.checks import check_layout
from fastnmf._data.bands import Band, bands
from fastnmf._data.blocks import BlockSource
from fastnmf._data.pool import Arguments, Cell, Pool, Results, merge, prepare

_BLOCK = 2**20  # entries, so that a block stays in cache from its packing to its use
_LARGEST_BLOCK = 16 * _BLOCK  # entries, past which the short side is cut too
_SHORTEST_SIDE = 512  # of a block, which must be large beside its parts of the factors


class StreamedSource(BlockSource):
    """Its blocks span the short side where they can, and respect any chunks."""

    def __init__(self, X: Any) -> None:
        check_layout("X", X.shape, X.dtype)
        along = max(_BLOCK // min(X.shape), _SHORTEST_SIDE)
        across = max(_LARGEST_BLOCK // along, _SHORTEST_SIDE)
        steps = (across, along) if X.shape[0] <= X.shape[1] else (along, across)
        chunks = getattr(X, "chunks", None) or (1, 1)
        super().__init__(X, *map(_even_bands, X.shape, steps, chunks, strict=True))

    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        return _Stream(self, cells)


def _even_bands(length: int, step: int, chunk: int) -> list[Band]:
    step = math.ceil(step / chunk) * chunk
    return bands([*range(0, length, step), length])


@dataclass
class _Stream(Pool):
    source: BlockSource
    cells: dict[Cell, tuple[Band, Band]]
    unit: float | None = None

    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        results: Results = {}
        for cell, parts in arguments.items():
            row, column = self.cells[cell]
            stored = self.source.matrix[row.stored, column.stored]
            block = prepare(stored, row, column, self.source.dtype, self.unit)
            merge(results, task(block, *parts))
        return results

    def in_unit(self, unit: float) -> Pool:
        return replace(self, unit=unit)
