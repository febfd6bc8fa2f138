"""A Dask array. Dask does all scheduling, transport and recovery."""

import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnmf._base.checks import check_layout
from fastnmf._base.extras import require
from fastnmf._base.typing import DType
from fastnmf._data.bands import Band, bands
from fastnmf._data.blocks import BlockSource
from fastnmf._data.memory import is_sparse
from fastnmf._data.pool import Arguments, Cell, Pool, RemotePool, Results, merge, prepare
from fastnmf._kernels.threads import current_threads, use_threads

_LOCAL_BLOCK = 2**23  # entries, which is enough work to hide a task's cost
_REMOTE_BLOCK = 2**26
_MOST_MERGED = 64  # results that are added up in one place
_FAN_IN = 8  # of the tree that adds up more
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
        self._client = getattr(self._scheduler, "__self__", None)
        threads = max(sum(self._client.nthreads().values()), 2) if self._client else 2
        most = _REMOTE_BLOCK if self._client else _LOCAL_BLOCK
        short, long = (0, 1) if X.shape[0] <= X.shape[1] else (1, 0)
        # The short side is cut as little as can be, since blocks that span it save a round trip.
        n_across = math.ceil(X.shape[short] * max(X.chunks[long]) / most)
        across = _joined(self._edges[short], n_across)
        per_thread = max(math.ceil(X.size / most / threads), 2)
        along = _joined(self._edges[long], math.ceil(per_thread * threads / len(across)))
        super().__init__(X, *((across, along) if short == 0 else (along, across)))

    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        chunks = self.matrix.to_delayed()
        stored = {}
        for cell, axes in cells.items():
            spans = (
                slice(*np.searchsorted(edges, [band.stored.start, band.stored.stop]))
                for edges, band in zip(self._edges, axes, strict=True)
            )
            stored[cell] = dask.delayed(_join)(chunks[tuple(spans)].tolist())
        if self._client:
            return _ClusterTasks(
                _persisted(self._client, stored), cells, self.dtype, self._scheduler
            )
        return _Tasks(stored, cells, self.dtype, self._scheduler)


def _joined(edges: Any, count: int) -> list[Band]:
    """Return the bands between the edges that come nearest to making `count` equal runs."""
    nearest = np.searchsorted((edges[1:] + edges[:-1]) / 2, np.linspace(0, edges[-1], count + 1))
    return bands(sorted({0, int(edges[-1]), *map(int, edges[nearest])}))


class _Literal:
    """An argument that Dask neither searches for collections nor hashes."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Tasks(Pool):
    """Blocks that a local scheduler reads again for each pass."""

    def __init__(
        self,
        stored: dict[Cell, Any],
        cells: dict[Cell, tuple[Band, Band]],
        dtype: DType,
        scheduler: Any,
    ) -> None:
        self._stored = stored
        self._cells = cells
        self._dtype = dtype
        self._scheduler = scheduler
        self._blocks = self._prepared(None)

    def _prepared(self, unit: float | None) -> dict[Cell, Any]:
        return {
            cell: dask.delayed(_prepare)(self._stored[cell], _Literal((*axes, self._dtype, unit)))
            for cell, axes in self._cells.items()
        }

    def in_unit(self, unit: float) -> Pool:
        self._blocks = self._prepared(unit)
        return self

    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        return self._merged(list(self._calls(_call, task, arguments).values()))

    def _calls(
        self, call: Any, task: Any, arguments: Arguments, states: Any = None
    ) -> dict[Cell, Any]:
        # The task is a node of its own, so that W goes to each worker once and not with each block.
        shared = dask.delayed(_Literal(task), name=f"fastnmf-factor-{uuid.uuid4().hex}")
        calls = {}
        for cell, parts in arguments.items():
            last = [] if states is None else [states[cell]]
            calls[cell] = dask.delayed(call)(shared, self._blocks[cell], _Literal(parts), *last)
        return calls

    def _merged(self, parts: list[Any]) -> Results:
        while len(parts) > _MOST_MERGED:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [dask.delayed(_merge)(*group) for group in groups]
        # Any other scheduler comes with its own number of workers.
        is_default = self._scheduler is require("dask.threaded").get
        options = {"num_workers": current_threads()} if is_default else {}
        with dask.config.set(_QUIET):
            done = dask.compute(*parts, scheduler=self._scheduler, optimize_graph=False, **options)
        return _merge(*done)


class _ClusterTasks(_Tasks, RemotePool):
    """Blocks that are read once, and stay on the workers."""

    def in_unit(self, unit: float) -> Pool:
        self._blocks = _persisted(self._scheduler.__self__, self._prepared(unit))
        self._stored = {}  # Each chunk can now go as soon as its block is made.
        return self

    def advance(
        self, task: Callable[..., Any], arguments: Arguments, states: Any
    ) -> tuple[Results, Any]:
        calls = self._calls(_advance, task, arguments, states)
        outcomes = _persisted(self._scheduler.__self__, calls)
        return self._merged([outcome[0] for outcome in outcomes.values()]), outcomes

    def collect(self, states: Any) -> Results:
        return self._merged([outcome[1] for outcome in states.values()])

    def close(self) -> None:
        client = self._scheduler.__self__
        # This also ends whatever was made from the blocks.
        client.cancel(client.futures_of([*self._stored.values(), *self._blocks.values()]))
        self._stored = self._blocks = {}


def _persisted(client: Any, tasks: dict[Cell, Any]) -> dict[Cell, Any]:
    with dask.config.set(_QUIET):
        held = client.persist(list(tasks.values()), optimize_graph=False)
    return dict(zip(tasks, held, strict=True))


# The functions below are Dask's tasks. Dask gives each thread a task, so each takes one thread.


def _join(grid: list[list[Any]]) -> Any:
    chunks = [chunk for row in grid for chunk in row]
    if len(chunks) == 1 or any(map(np.ma.is_masked, chunks)):
        return max(chunks, key=np.ma.is_masked)  # `prepare` refuses a masked one.
    if any(map(is_sparse, chunks)):
        from fastnmf._data.sparse import join

        with use_threads(1):
            return join(grid)
    return np.block(grid)


def _prepare(stored: Any, settings: _Literal) -> Any:
    with use_threads(1):
        return prepare(stored, *settings.value)


def _call(task: _Literal, block: Any, parts: _Literal) -> Any:
    with use_threads(1):
        return task.value(block, *parts.value)


def _advance(task: _Literal, block: Any, parts: _Literal, *last: tuple[Results, Results]) -> Any:
    return _call(task, block, _Literal((*parts.value, *(state for _, state in last))))


def _merge(*parts: Results) -> Results:
    results: Results = {}
    for part in parts:
        merge(results, part)
    return results
