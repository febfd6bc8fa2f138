"""A matrix as a grid of blocks, each dense or sparse, that need not be in memory together."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastnmf._base.checks import EntryError, check_layout, check_size
from fastnmf._base.typing import Array
from fastnmf._data.base import ColumnWork, Data, Loss, Sums, working_dtype
from fastnmf._data.memory import in_memory
from fastnmf._data.source import Source

type Cell = tuple[int, int]
type Arguments = dict[Cell, tuple[Any, ...]]
type Results = dict[Any, Any]

_LONGEST_HOLD = 100  # calls, which is how many a lost worker's parts can take to make again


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


def merge(results: Results, part: Results) -> None:
    """Take in one block's results. Those under a key that is there already are added to it."""
    for key, value in part.items():
        results[key] = results[key] + value if key in results else copy.copy(value)


class Pool(ABC):
    """Where the blocks are, and how to run a task on each."""

    can_hold = False
    steps_held = 0

    @abstractmethod
    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        """Call ``task(block, *arguments[cell])`` for each cell, and merge the results."""

    def advance(
        self, task: Callable[..., tuple[Results, Results]], arguments: Arguments
    ) -> Results:
        """Run a task that also returns a state. That stays, as the next task's last argument."""
        raise NotImplementedError

    def collect(self) -> Results:
        """Return the merged states, and forget them."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Let go of the blocks."""


class BlockSource(Source):
    """A matrix that is only ever read a block at a time."""

    in_memory = False

    def __init__(self, X: Any, rows: list[Band], columns: list[Band]) -> None:
        check_layout("X", X.shape, X.dtype)
        check_size(X.shape, 0)
        self.matrix, self.rows, self.columns = X, rows, columns
        self.shape, self.n_stored = X.shape, X.shape[0] * X.shape[1]
        self.dtype = working_dtype(X.dtype)

    @abstractmethod
    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        """Return a pool whose block for a cell is `prepare` of what its bands store."""

    def store(self, *, draft: bool = False) -> Data:
        grid = itertools.product(enumerate(self.rows), enumerate(self.columns))
        pool = self.pool({(i, j): (row, column) for (i, row), (j, column) in grid})
        try:
            return Blocks(self, pool)
        except BaseException:
            pool.close()
            raise

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        def chosen(axis: list[Band], indices: Array | None) -> list[Band]:
            if indices is None:
                return axis
            return [band for band in (b.take(indices) for b in axis) if np.size(band.places)]

        part, (m, n) = copy.copy(self), self.shape
        part.rows, part.columns = chosen(self.rows, rows), chosen(self.columns, columns)
        part.shape = m if rows is None else len(rows), n if columns is None else len(columns)
        return part


def prepare(stored: Any, row: Band, column: Band, dtype: np.dtype[Any]) -> Data | EntryError:
    """Check and store one block. A bad entry is returned, so that the first of all can be named."""
    if np.ma.is_masked(stored):
        raise ValueError("a matrix that is read in blocks cannot have masked entries")
    try:
        source = in_memory(stored if working_dtype(stored.dtype) == dtype else stored.astype(dtype))
        if row.picks is not None or column.picks is not None:
            source = source.take(row.picks, column.picks)
        return source.store()
    except EntryError as error:
        return error.moved(np.r_[row.stored], np.r_[column.stored])


class Blocks(Data):
    """Each operation is one call on the pool, which sends and returns only parts of factors."""

    def __init__(self, source: BlockSource, pool: Pool) -> None:
        self.shape, self.dtype, self.n_stored = source.shape, source.dtype, source.n_stored
        self._bands, self._pool = (source.rows, source.columns), pool
        self._held: dict[int, Array] = {}  # by id: the arrays whose parts the pool holds
        cells = itertools.product(range(len(source.rows)), range(len(source.columns)))
        found = pool.run(_survey, dict.fromkeys(cells, ()))
        if errors := found["errors"]:
            raise min(errors, key=lambda error: error.args[1:3])
        self.unit, self._precision = max(found["units"], default=1.0), max(found["precisions"])

    @property
    def loss_precision(self) -> float:
        return float(self._precision)

    @property
    def _axes(self) -> tuple[list[Band], list[Band]]:
        return self._bands[::-1] if self.transposed else self._bands

    def _task(self, work: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_visit, self.unit, self.transposed, work)

    def _arguments(self, parts: Callable[[Band, Band], Any]) -> Arguments:
        """Return (j, *parts(row, column)) for each block, where j numbers the column bands."""
        return {
            (j, i) if self.transposed else (i, j): (j, *parts(row, column))
            for (i, row), (j, column) in itertools.product(*map(enumerate, self._axes))
        }

    def _run(self, work: Callable[..., Results], parts: Callable[[Band, Band], Any]) -> Results:
        self.fetch()
        return self._pool.run(self._task(work), self._arguments(parts))

    def _gather(self, results: Results, out: Array, slot: int = 0) -> Array:
        for j, column in enumerate(self._axes[1]):
            out[..., column.places] = results[j, slot]
        return out

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array) -> Array:
        def parts(row: Band, column: Band) -> tuple[Array, ...]:
            left = row.of(Wt)
            return left, column.of(H), left if weights is Wt else row.of(weights)

        out = np.empty((len(weights), self.shape[1]), self.dtype)
        return self._gather(self._run(partial(_product, entry), parts), out)

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        results = self._run(partial(_losses, loss), lambda row, column: (row.of(Wt), column.of(H)))
        return self._gather(results, np.empty(self.shape[1]))

    def over_columns(self, work: ColumnWork, *arrays: Array, hold: bool = False) -> Sums:
        if len(self._axes[0]) > 1:  # no block holds a whole column
            return work(self, *arrays)
        hold &= self._pool.can_hold and not self.transposed
        if not hold or self._pool.steps_held >= _LONGEST_HOLD:
            self.fetch()
        fresh = {id(array): array for array in arrays if id(array) not in self._held}
        task = self._task(partial(_columns, work, list(map(id, arrays))))
        parts = self._arguments(lambda _, band: [{key: band.of(A) for key, A in fresh.items()}])
        if hold:
            self._held.update(fresh)
            results = self._pool.advance(task, parts)
        else:
            results = self._pool.run(partial(_at_once, task), parts)
            for key, array in fresh.items():
                self._gather(results, array, key)
        return tuple(value for key, value in results.items() if key[0] == "sum")

    def fetch(self) -> None:
        if self._held:
            results, upright = self._pool.collect(), self.T if self.transposed else self
            while self._held:
                key, array = self._held.popitem()
                upright._gather(results, array, key)

    def close(self) -> None:
        self._pool.close()


def _survey(block: Data | EntryError) -> Results:
    if isinstance(block, EntryError):
        return {"errors": [block]}
    units = [block.unit] if block.total else []
    return {"errors": [], "units": units, "precisions": [block.loss_precision]}


def _visit(
    unit: float, transposed: bool, work: Callable[..., Any], block: Data, *parts: Any
) -> Any:
    block.rescale(unit)
    # A task may run again, so it works on copies. They are also aligned, as messages may not be.
    work, parts = copy.deepcopy((work, parts))
    return work(block.T if transposed else block, *parts)


def _product(entry: str, X: Data, j: int, Wt: Array, H: Array, weights: Array) -> Results:
    return {(j, 0): X.entry_product(entry, Wt, H, weights)}


def _losses(loss: Loss, X: Data, j: int, Wt: Array, H: Array) -> Results:
    return {(j, 0): X.column_losses(loss, Wt, H)}


def _columns(
    work: ColumnWork, keys: list[int], X: Data, j: int, fresh: dict[int, Array], *held: Results
) -> tuple[Results, Results]:
    """Return the sums, and this block's parts of all arrays: fresh ones, and any that are held."""
    parts = {(j, key): part for key, part in fresh.items()} | (held[0] if held else {})
    sums = X.over_columns(work, *(parts[j, key] for key in keys))
    return {("sum", slot): value for slot, value in enumerate(sums)}, parts


def _at_once(task: Callable[..., tuple[Results, Results]], *arguments: Any) -> Results:
    sums, parts = task(*arguments)
    return sums | parts
