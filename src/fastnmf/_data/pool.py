"""Where the blocks of a matrix are, and how to run a task on each."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnmf._base.checks import EntryError
from fastnmf._base.typing import DType
from fastnmf._data.bands import Band
from fastnmf._data.base import Data, working_dtype
from fastnmf._data.memory import in_memory

type Cell = tuple[int, int]
type Arguments = dict[Cell, tuple[Any, ...]]
type Results = dict[Any, Any]


class Pool(ABC):
    """The blocks. Each is `prepare` of what its bands store."""

    @abstractmethod
    def run(self, task: Callable[..., Results], arguments: Arguments) -> Results:
        """Call ``task(block, *arguments[cell])`` for each cell, and merge the results."""

    @abstractmethod
    def in_unit(self, unit: float) -> Pool:
        """Return the pool whose blocks all have this unit. It replaces this one."""

    def close(self) -> None:  # noqa: B027
        """Let go of the blocks."""


class RemotePool(Pool):
    """Blocks that stay in other processes, where a task's state can stay beside them."""

    @abstractmethod
    def advance(
        self, task: Callable[..., tuple[Results, Results]], arguments: Arguments, states: Any
    ) -> tuple[Results, Any]:
        """Run a task that returns results and a state, and return a reference to the states.

        Unless `states` is None, each block's last state is the task's last argument.
        """

    @abstractmethod
    def collect(self, states: Any) -> Results:
        """Return the merged states."""


def merge(results: Results, part: Results) -> None:
    """Take in one block's results. Those under a key that is there already are added to it."""
    for key, value in part.items():
        results[key] = results[key] + value if key in results else copy.copy(value)


def prepare(
    stored: Any, row: Band, column: Band, dtype: DType, unit: float | None
) -> Data | EntryError:
    """Check and store one block. A bad entry is returned, so that the first of all can be named."""
    if np.ma.is_masked(stored):
        raise ValueError("a matrix that is read in blocks cannot have masked entries")
    try:
        source = in_memory(stored if working_dtype(stored.dtype) == dtype else stored.astype(dtype))
        if row.picks is not None or column.picks is not None:
            source = source.take(row.picks, column.picks)
        return source.store_as(dtype, unit)
    except EntryError as error:
        return error.moved(np.r_[row.stored], np.r_[column.stored])
