"""A Dask array. Dask does all scheduling, transport and recovery."""

import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnmf._base.checks import check_layout
from fastnmf._base.extras import require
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
from fastnmf._data.memory import is_sparse
from fastnmf._kernels.threads import current_threads, use_threads

_BLOCK = 2**23  # entries: enough work to hide a local task's cost
_REMOTE_BLOCK = 2**26
_FAN_IN = 64  # results that are added up in one place
# The factors travel in the graph, so that they outlive any worker.
_QUIET = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

dask = require("dask")


class DaskSource(BlockSource):
    """Neighbouring chunks are joined into blocks. None is split, so nothing is shuffled."""

    def __init__(self, X: Any) -> None:
        if any(map(math.isnan, X.shape)):
            raise ValueError("X's chunks have unknown sizes: call X.compute_chunk_sizes() first")
        check_layout("X", X.shape, X.dtype)
        self._edges = [np.cumsum([0, *chunks]) for chunks in X.chunks]
        self._scheduler = dask.base.get_scheduler(collections=[X])
        client, short = getattr(self._scheduler, "__self__", None), int(X.shape[1] < X.shape[0])
        threads = max(sum(client.nthreads().values()), 2) if client else 2
        most = _REMOTE_BLOCK if client else _BLOCK
        # The short side first: blocks that span it save a round trip.
        across = _joined(
            self._edges[short], math.ceil(X.shape[short] * max(X.chunks[1 - short]) / most)
        )
        each = max(math.ceil(X.size / most / threads), 2)  # as many for each thread
        along = _joined(self._edges[1 - short], math.ceil(each * threads / (len(across) - 1)))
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
        return _Tasks(blocks, self._scheduler)


def _joined(edges: Any, count: int) -> list[int]:
    """Keep the edges that come nearest to making `count` equal runs."""
    nearest = np.searchsorted((edges[1:] + edges[:-1]) / 2, np.linspace(0, edges[-1], count + 1))
    return sorted({0, int(edges[-1]), *map(int, edges[nearest])})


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


def _advance(task: _Literal, block: Any, parts: _Literal, *last: tuple[Results, Results]) -> Any:
    return _call(task, block, _Literal((*parts.value, *(state for _, state in last))))


class _Tasks(Pool):
    """On a cluster the blocks are made once, and stay. Otherwise each pass reads them again."""

    def __init__(self, blocks: dict[Cell, Any], scheduler: Any) -> None:
        self._client: Any = getattr(scheduler, "__self__", None)
        self._scheduler = scheduler
        self.can_hold = self._client is not None
        self._blocks = self._persisted(blocks) if self.can_hold else blocks
        self._outcomes: dict[Cell, Any] = {}  # of the last `advance`

    def _persisted(self, tasks: dict[Cell, Any]) -> dict[Cell, Any]:
        with dask.config.set(_QUIET):
            held = self._client.persist(list(tasks.values()), optimize_graph=False)
        return dict(zip(tasks, held, strict=True))

    def _merged(self, parts: list[Any]) -> Results:
        while len(parts) > _FAN_IN:
            parts = [dask.delayed(_merge)(*parts[i : i + 8]) for i in range(0, len(parts), 8)]
        options = {} if self._client else {"num_workers": current_threads()}
        with dask.config.set(_QUIET):
            done = dask.compute(*parts, scheduler=self._scheduler, optimize_graph=False, **options)
        return _merge(*done)

    def _calls(self, call: Any, task: Any, arguments: Arguments, last: Any) -> dict[Cell, Any]:
        # A node of its own, so that W goes to each worker once, and not with each block.
        shared = dask.delayed(_Literal(task), name=f"fastnmf-factor-{uuid.uuid4().hex}")
        return {
            cell: dask.delayed(call)(
                shared, self._blocks[cell], _Literal(parts), *([last[cell]] if last else [])
            )
            for cell, parts in arguments.items()
        }

    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        return self._merged(list(self._calls(_call, task, arguments, None).values()))

    def advance(self, task: Callable[..., Any], arguments: Arguments) -> Results:
        self._outcomes = self._persisted(self._calls(_advance, task, arguments, self._outcomes))
        self.steps_held += 1
        return self._merged([outcome[0] for outcome in self._outcomes.values()])

    def collect(self) -> Results:
        states = self._merged([outcome[1] for outcome in self._outcomes.values()])
        self._outcomes, self.steps_held = {}, 0
        return states

    def close(self) -> None:
        if self._client is not None:  # this also ends whatever was made from the blocks
            self._client.cancel(self._client.futures_of(list(self._blocks.values())))
        self._blocks, self._outcomes = {}, {}
