"""One packed copy of a dense matrix, with its long side cut into panels. dense.pyx reads it."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, DType
from fastnmf._data.base import MISSING, working_dtype

_CHUNK = 2**17  # entries converted at a time, so that no second copy of X exists
_ALIGNMENT = 64  # bytes in the widest vector


class Panels(NamedTuple):
    """Row ``p * short + s`` of `values` is row s of panel p. Some spare rows follow the last."""

    values: Array
    short: int
    long: int

    @property
    def width(self) -> int:
        """The number of columns in a panel."""
        return int(self.values.shape[1])

    @property
    def n_panels(self) -> int:
        """The number of panels. Zeros fill up the last."""
        return math.ceil(self.long / self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pack again on arrival, since that machine's vectors may be of another width."""
        return _repacked, (self.rows(np.arange(self.short)),)

    def rows(self, indices: Array) -> Array:
        """Return these rows of the wide matrix."""
        places = indices[:, None] + self.short * np.arange(self.n_panels)
        return self.values[places].reshape(len(indices), -1)[:, : self.long]

    def columns(self, indices: Array) -> Array:
        """Return these columns of the wide matrix, as rows."""
        panels, lanes = np.divmod(indices[:, None], self.width)
        return np.asarray(self.values[panels * self.short + np.arange(self.short), lanes])

    def part(self, first: int, count: int) -> Panels:
        """Return a view of `count` columns, from a multiple of `width` on."""
        long = min(count, self.long - first)
        spare = len(self.values) - self.n_panels * self.short
        start = first // self.width * self.short
        stop = start + math.ceil(long / self.width) * self.short + spare
        return Panels(self.values[start:stop], self.short, long)


def pack(X: Array, observed: Array | None, factor: float, dtype: DType) -> tuple[Panels, bool]:
    """Pack a multiple of a wide X, and say whether any stored entry is below 0."""
    layout = _kernels.panel_layout(dtype)
    short, long = X.shape
    n_panels = math.ceil(long / layout.width)
    values = aligned((n_panels * short + layout.spare_rows, layout.width), dtype)
    values[-layout.spare_rows :] = 0
    is_readable = X.dtype in layout.readable_dtypes and X.flags.aligned and observed is None
    step = n_panels if is_readable else max(8, _CHUNK // (short * layout.width))
    has_negative = False
    for first in range(0, n_panels, step):
        last = min(first + step, n_panels)
        columns = np.s_[:, first * layout.width : last * layout.width]
        chunk = X[columns]
        if not is_readable:
            with np.errstate(over="ignore"):  # A missing entry may hold anything.
                chunk = chunk.astype(working_dtype(X.dtype))
        if observed is not None:
            chunk[~observed[columns]] = MISSING
        has_negative |= _kernels.pack(chunk, factor, values[first * short : last * short])
    return Panels(values, short, long), has_negative


def _repacked(X: Array) -> Panels:
    return pack(X, None, 1, X.dtype)[0]


def aligned(shape: tuple[int, ...], dtype: DType) -> Array:
    """Return an empty array that begins on a vector's boundary."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
