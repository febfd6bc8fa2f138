"""The sizes that a file declares."""

from pathlib import Path

from fastnmf._base.checks import check_size

_MAX_PACKING = 1032  # Deflate shrinks nothing by more than this factor.
_HARMLESS_SIZE = 2**24  # Any machine has the memory for so many entries.


def check_declared(path: Path, shape: tuple[int, ...], n_stored: int) -> None:
    """Refuse a size that the file cannot hold, before memory is set aside for it."""
    check_size(shape or (1,), n_stored)
    size = path.stat().st_size
    # Empty rows of a sparse matrix take no room in the file, but they do in its factors.
    if max((n_stored, *shape)) > max(_HARMLESS_SIZE, _MAX_PACKING * size):
        raise ValueError(f"shape {shape} with {n_stored} entries is too large for {size} bytes")
