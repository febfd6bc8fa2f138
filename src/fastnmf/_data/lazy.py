"""A Dask array. Dask does all scheduling, transport and recovery."""

import itertools
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnmf._checks import check_layout
from fastnmf._data.blocks import Band, BlockSource, Cell, Pool, Results, bands, merge, prepare
from fastnmf._data.memory import is_sparse
from fastnmf._extras import require
from fastnmf._threads import current_threads, use_threads

_BLOCK = 2**23  # entries: enough work to hide a task's cost
_FAN_IN = 64  # results that are added up in one place

dask = require("dask")


class DaskSource(BlockSource):
    """Neighbouring chunks are joined into blocks. None is split, so nothing is shuffled."""

    def __init__(self, X: Any) -> None:
        if any(map(math.isnan, X.shape)):
            raise ValueError("X's chunks have unknown sizes: call X.compute_chunk_sizes() first")
        check_layout("X", X.shape, X.dtype)
        self._edges = [np.cumsum([0, *chunks]) for chunks in X.chunks]
        size, short = min(_BLOCK, X.size // 8), int(X.shape[1] < X.shape[0])
        # The short side first: blocks that span it save a round trip.
        across = _joined(self._edges[short], size // max(X.chunks[1 - short]))
        along = _joined(self._edges[1 - short], size // int(np.diff(across).max()))
        super().__init__(X, *map(bands, (along, across) if short else (across, along)))

    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        chunks, blocks = self.matrix.to_delayed(), {}
        for cell, axes in cells.items():
            spans = (
                slice(*np.searchsorted(edges, [band.stored.start, band.stored.stop]))
                for edges, band in zip(self._edges, axes, strict=True)
            )
            grid = chunks[tuple(spans)].tolist()
            blocks[cell] = dask.delayed(_prepare)(grid, _Literal((*axes, self.dtype)))
        return _Tasks(blocks, dask.base.get_scheduler(collections=[self.matrix]))


def _joined(edges: Any, size: int) -> list[int]:
    """Drop inner edges for as long as the runs between them stay within `size`."""
    kept = [0]
    for edge, following in itertools.pairwise(edges[1:]):
        if following - kept[-1] > size:
            kept.append(int(edge))
    return [*kept, int(edges[-1])]


class _Literal:
    """An argument that Dask neither searches for collections nor hashes."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _prepare(grid: list[list[Any]], settings: _Literal) -> Any:
    chunks = [chunk for row in grid for chunk in row]
    if len(chunks) == 1 or any(map(np.ma.is_masked, chunks)):
        stored = max(chunks, key=np.ma.is_masked)  # `prepare` refuses a masked one
    elif any(map(is_sparse, chunks)):
        from fastnmf._data.sparse import join

        stored = join(grid)
    else:
        stored = np.block(grid)
    with use_threads(1):
        return prepare(stored, *settings.value)


def _call(task: _Literal, block: Any, parts: _Literal) -> Results:
    with use_threads(1):  # Dask gives each thread a task
        results: Results = task.value(block, *parts.value)
    return results


def _merge(*parts: Results) -> Results:
    results: Results = {}
    for part in parts:
        merge(results, part)
    return results


class _Tasks(Pool):
    """On a cluster the blocks are made once, and stay. Otherwise each pass reads them again."""

    def __init__(self, blocks: dict[Cell, Any], scheduler: Any) -> None:
        self._client = getattr(scheduler, "__self__", None)
        if self._client is not None:
            blocks = dict(zip(blocks, self._client.persist(list(blocks.values())), strict=True))
        self._blocks, self._scheduler = blocks, scheduler

    def run(self, task: Callable[..., Results], arguments: dict[Cell, tuple[Any, ...]]) -> Results:
        # A node of its own, so that W goes to each worker once, and not with each block.
        shared = dask.delayed(_Literal(task), name=f"fastnmf-factor-{uuid.uuid4().hex}")
        call = dask.delayed(_call)
        parts = [call(shared, self._blocks[cell], _Literal(a)) for cell, a in arguments.items()]
        while len(parts) > _FAN_IN:
            parts = [dask.delayed(_merge)(*parts[i : i + 8]) for i in range(0, len(parts), 8)]
        options = {} if self._client else {"num_workers": current_threads()}
        # The factors travel in the graph, so that they outlive any worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            done = dask.compute(*parts, scheduler=self._scheduler, optimize_graph=False, **options)
        return _merge(*done)

    def close(self) -> None:
        if self._client is not None:
            self._client.cancel(self._client.futures_of(list(self._blocks.values())))
        self._blocks = {}
