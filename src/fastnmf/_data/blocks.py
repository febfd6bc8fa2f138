"""A matrix as a grid of blocks, each dense or sparse, that need not be in memory together."""

import copy
import itertools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from fastnmf._base.checks import EntryError, check_layout, check_size
from fastnmf._base.typing import Array
from fastnmf._data.bands import Band
from fastnmf._data.base import ColumnWork, Data, Handle, Totals, working_dtype
from fastnmf._data.pool import Arguments, Cell, Pool, RemotePool, Results
from fastnmf._data.source import Source
from fastnmf._kernels import Entry, EntryLoss

_LONGEST_STAY = 100  # calls, which is how many a lost worker's parts can take to make again


class BlockSource(Source):
    """A matrix that is only ever read a block at a time."""

    in_memory = False

    def __init__(self, X: Any, rows: list[Band], columns: list[Band]) -> None:
        check_layout("X", X.shape, X.dtype)
        check_size(X.shape, 0)
        self.matrix = X
        self.rows = rows
        self.columns = columns
        self.shape = X.shape
        self.dtype = working_dtype(X.dtype)
        self.n_stored = X.shape[0] * X.shape[1]

    @abstractmethod
    def pool(self, cells: dict[Cell, tuple[Band, Band]]) -> Pool:
        """Return a pool of these blocks, each in its own unit."""

    def store(self) -> Data:
        grid = itertools.product(enumerate(self.rows), enumerate(self.columns))
        cells = {(i, j): (row, column) for (i, row), (j, column) in grid}
        pool = self.pool(cells)
        try:
            found = pool.run(_survey, dict.fromkeys(cells, ()))
            if found["errors"]:
                raise min(found["errors"], key=lambda error: (error.row, error.column))
            unit = max(found["units"], default=1.0)
            pool = pool.in_unit(unit)
        except BaseException:
            pool.close()
            raise
        common = self.shape, self.dtype, unit, self.n_stored, False
        return Blocks(*common, pool, self.rows, self.columns, max(found["precisions"]))

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        def chosen(axis: list[Band], indices: Array | None) -> list[Band]:
            if indices is None:
                return axis
            return [band for band in (b.take(indices) for b in axis) if np.size(band.places)]

        m, n = self.shape
        part = copy.copy(self)
        part.rows = chosen(self.rows, rows)
        part.columns = chosen(self.columns, columns)
        part.shape = m if rows is None else len(rows), n if columns is None else len(columns)
        return part


@dataclass(eq=False)
class Blocks(Data):
    """Each operation is one call on the pool, which sends and returns only parts of factors."""

    pool: Pool
    row_bands: list[Band]
    column_bands: list[Band]
    precision: float
    is_transposed: bool = False  # against the blocks in the pool

    @cached_property
    def T(self) -> Blocks:
        return replace(
            self,
            shape=self.shape[::-1],
            row_bands=self.column_bands,
            column_bands=self.row_bands,
            is_transposed=not self.is_transposed,
        )

    @property
    def loss_precision(self) -> float:
        return self.precision

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        def parts(row: Band, column: Band) -> tuple[Array, ...]:
            left = row.of(Wt)
            return left, column.of(H), left if weights is Wt else row.of(weights)

        product = np.empty((len(weights), self.shape[1]), self.dtype)
        self.gather(self.pool.run(*self.plan(partial(_product, entry), parts)), [product])
        return product

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        def parts(row: Band, column: Band) -> tuple[Array, ...]:
            return row.of(Wt), column.of(H)

        losses = np.empty(self.shape[1])
        self.gather(self.pool.run(*self.plan(partial(_losses, loss), parts)), [losses])
        return losses

    def over_columns(self, work: ColumnWork, *arrays: Array) -> Totals:
        if len(self.row_bands) > 1:  # No block has a whole column.
            return work(self, *arrays)
        plan = self.plan(partial(_work_and_return, work), lambda _, band: map(band.of, arrays))
        results = self.pool.run(*plan)
        self.gather(results, arrays)
        return _totals(results)

    def attach(self, *arrays: Array) -> Handle:
        if isinstance(self.pool, RemotePool) and len(self.row_bands) == 1:
            return _RemoteHandle(self, self.pool, arrays)
        return super().attach(*arrays)

    def close(self) -> None:
        self.pool.close()

    def plan(
        self, work: Callable[..., Any], parts: Callable[[Band, Band], Any]
    ) -> tuple[Callable[..., Any], Arguments]:
        """Return the pool's task and arguments for ``work(block, j, *parts(row, column))``.

        j numbers the bands of columns.
        """
        arguments = {}
        for i, row in enumerate(self.row_bands):
            for j, column in enumerate(self.column_bands):
                cell = (j, i) if self.is_transposed else (i, j)
                arguments[cell] = (j, *parts(row, column))
        return partial(_visit, self.is_transposed, work), arguments

    def gather(self, results: Results, arrays: Any) -> None:
        """Fill the columns of band j in array k from ``results[j, k]``."""
        for k, array in enumerate(arrays):
            for j, column in enumerate(self.column_bands):
                array[..., column.places] = results[j, k]


class _RemoteHandle(Handle):
    """From the first `apply`, the arrays' parts stay on the workers until they are asked for."""

    _X: Blocks

    def __init__(self, X: Blocks, pool: RemotePool, arrays: tuple[Array, ...]) -> None:
        super().__init__(X, arrays)
        self._pool = pool
        self._states: Any = None
        self._calls = 0
        self._changes: list[Callable[..., None]] = []  # These travel with the next work.

    def apply(self, work: ColumnWork) -> Totals:
        if self._calls >= _LONGEST_STAY:
            self.arrays()
        to_send = self._arrays if self._states is None else ()
        task = partial(_work_and_keep, self._changes, work)
        plan = self._X.plan(task, lambda _, band: [list(map(band.of, to_send))])
        results, self._states = self._pool.advance(*plan, self._states)
        self._calls += 1
        self._changes = []
        return _totals(results)

    def change(self, function: Callable[..., None]) -> None:
        self._changes.append(function)

    def arrays(self) -> tuple[Array, ...]:
        if self._states is not None:
            self._X.gather(self._pool.collect(self._states), self._arrays)
            self._states = None
            self._calls = 0
        while self._changes:
            self._changes.pop(0)(*self._arrays)
        return self._arrays


def _totals(results: Results) -> Totals:
    return tuple(value for key, value in results.items() if key[0] == "total")


# The functions below run where a block is.


def _survey(block: Data | EntryError) -> Results:
    if isinstance(block, EntryError):
        return {"errors": [block]}
    units = [block.unit] if block.total else []
    return {"errors": [], "units": units, "precisions": [block.loss_precision]}


def _visit(is_transposed: bool, work: Callable[..., Any], block: Data, *parts: Any) -> Any:
    # A task may run again, so it works on copies. They are also aligned, as messages may not be.
    work, parts = copy.deepcopy((work, parts))
    return work(block.T if is_transposed else block, *parts)


def _product(entry: Entry, X: Data, j: int, Wt: Array, H: Array, weights: Array) -> Results:
    return {(j, 0): X.entry_product(entry, Wt, H, weights)}


def _losses(loss: EntryLoss, X: Data, j: int, Wt: Array, H: Array) -> Results:
    return {(j, 0): X.column_losses(loss, Wt, H)}


def _work_and_keep(
    changes: list[Callable[..., None]],
    work: ColumnWork,
    X: Data,
    j: int,
    sent: list[Array],
    kept: Results | None = None,
) -> tuple[Results, Results]:
    """Return the totals, and the parts after the work. They were either sent now or kept."""
    parts = sent if kept is None else list(kept.values())
    for change in changes:
        change(*parts)
    totals = X.over_columns(work, *parts)
    return (
        {("total", k): total for k, total in enumerate(totals)},
        {(j, k): part for k, part in enumerate(parts)},
    )


def _work_and_return(work: ColumnWork, X: Data, j: int, *parts: Array) -> Results:
    totals, state = _work_and_keep([], work, X, j, list(parts))
    return totals | state
