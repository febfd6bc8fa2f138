"""The choice of a reader, and what all formats share."""

import errno
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastnmf._base.checks import check_choice, check_flag, check_integer, check_layout
from fastnmf._base.labels import Matrix, is_instance
from fastnmf._files import arrays, market, stores, table
from fastnmf._files.axes import split_off_axes
from fastnmf._files.errors import Option, OptionError

_DEFAULT_ENCODING = "utf-8-sig"


class _Format(NamedTuple):
    read: Callable[..., Matrix]
    keywords: tuple[str, ...] = ()  # The options that `read` takes.
    may_be_cube: bool = False
    may_hold_axes: bool = False  # The format has no place for names, so people put them in X.

    def takes(self, option: str) -> bool:
        return (
            option in (*self.keywords, "empty")
            or (self.may_be_cube and option == "band_axis")
            or (self.may_hold_axes and option in ("header", "label_columns"))
        )


_GCT_KEYWORDS = ("decimal", "encoding", "empty")
_LAYOUT_KEYWORDS = ("delimiter", "skip_rows", "header", "header_rows", "label_columns")
_TABLE = _Format(table.read_table, _GCT_KEYWORDS + _LAYOUT_KEYWORDS)
_10X_FOLDER = _Format(market.read_10x, ("encoding", "key"))
_TEXT_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], _TABLE),
    ".gct": _Format(table.read_gct, _GCT_KEYWORDS),
    ".mtx": _Format(market.read_market),
}
_FORMATS = {
    **_TEXT_FORMATS,
    **{suffix + ".gz": text_format for suffix, text_format in _TEXT_FORMATS.items()},
    ".npy": _Format(arrays.read_npy, may_be_cube=True, may_hold_axes=True),
    ".npz": _Format(arrays.read_npz, ("key",), may_be_cube=True, may_hold_axes=True),
    ".mat": _Format(arrays.read_mat, ("key",), may_be_cube=True, may_hold_axes=True),
    ".h5ad": _Format(stores.read_h5ad, ("key",)),
    ".zarr": _Format(stores.read_zarr, ("key",), may_be_cube=True),
}


def read_matrix(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = _DEFAULT_ENCODING,
    skip_rows: int | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    label_columns: int | None = None,
    empty: Literal["error", "missing"] = "error",
    key: str | None = None,
    band_axis: int | None = None,
    transpose: bool = False,
) -> Matrix:
    """Read a matrix of variables x objects, with its labels.

    An option left at None is decided from the file. Where the file is ambiguous, the error names
    the option that settles it. No pickle is ever loaded.

    Parameters
    ----------
    path : str or path
        A table (.csv, .tsv, .tab, .txt, .dat), .gct or .mtx file, each also as .gz; a .npy, .npz,
        .mat or .h5ad file; or a 10x or .zarr folder.
    delimiter : str, optional
        The character between a table's cells, or "tab".
    decimal : {".", ","}, optional
        The decimal mark. If it is given, the other mark may group thousands.
    encoding : str
        The encoding of text.
    skip_rows : int, optional
        The number of lines above the table, blank ones included.
    header : bool, optional
        Whether the first row holds names.
    header_rows : int, optional
        The number of rows that a table's header takes up. Several are joined with spaces.
    label_columns : int, optional
        The number of leading columns that hold names. Several are joined with spaces.
    empty : {"error", "missing"}
        With "missing", X is a masked array that hides empty cells, NA and NaN. A Zarr store is
        then read into memory.
    key : str, optional
        The variable of a .npz or .mat file, the layer of an AnnData, the array of a .zarr, or the
        type of feature in a 10x folder, which is "Gene Expression" by default.
    band_axis : int, optional
        The axis of an image cube that holds the bands; by default the last.
    transpose : bool
        Swap rows and columns after reading.

    Returns
    -------
    Matrix
        `X`, `row_labels`, `column_labels` and, for an image cube, `image_shape`.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or an option does not apply to its format.

    Examples
    --------
    >>> counts = read_matrix("counts.csv", label_columns=1)  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    options = {
        "delimiter": "\t" if delimiter in ("tab", r"\t") else delimiter,  # A tab is hard to type.
        "decimal": _optional(check_choice, "decimal", decimal, [".", ","]),
        "encoding": encoding,
        "skip_rows": _optional(check_integer, "skip_rows", skip_rows, 0),
        "header": _optional(check_flag, "header", header),
        "header_rows": _optional(check_integer, "header_rows", header_rows, 1),
        "label_columns": _optional(check_integer, "label_columns", label_columns, 0),
        "empty": check_choice("empty", empty, ["error", "missing"]),
        "key": key,
        "band_axis": _optional(check_integer, "band_axis", band_axis, -3, 2),
    }
    check_flag("transpose", transpose)
    try:
        matrix = _read(path, options)
    except OptionError as error:
        raise OptionError(t"{path}: " + error.message) from None
    except UnicodeError as error:
        raise OptionError(
            t"{path}: this is not {encoding} text: name its encoding, such as"
            t" {Option('encoding', 'cp1252', 'utf-16')}"
        ) from error
    except Exception as error:  # A damaged file makes the libraries raise almost anything.
        if isinstance(error, ImportError | MemoryError) or getattr(error, "filename", None):
            raise
        cause = "" if isinstance(error, ValueError) else "cannot be read: "
        raise ValueError(f"{path}: {cause}{' '.join(str(error).splitlines())}") from error
    return matrix.T if transpose else matrix


def _optional[T](check: Callable[..., T], name: str, value: Any, *limits: Any) -> T | None:
    return None if value is None else check(name, value, *limits)


def _read(path: Path, options: dict[str, Any]) -> Matrix:
    kind, file_format = _find_format(path)
    for name, value in options.items():
        default = _DEFAULT_ENCODING if name == "encoding" else None
        if value != default and not file_format.takes(name):
            raise OptionError(t"{Option(name, value)} does not apply to {kind}")
    matrix = file_format.read(path, **{name: options[name] for name in file_format.keywords})
    if file_format.may_be_cube:
        matrix = _unfold_cube(matrix, options["band_axis"])
    if file_format.may_hold_axes:
        matrix = split_off_axes(matrix, options["header"], options["label_columns"])
    check_layout("the matrix", matrix.X.shape, np.dtype(matrix.X.dtype))
    if hasattr(matrix.X, "check_format"):
        matrix.X.check_format(full_check=True)  # Loading does not check a sparse matrix's indices.
    return _mask_nan(matrix) if options["empty"] == "missing" else matrix


def _find_format(path: Path) -> tuple[str, _Format]:
    """Return what messages call the file's format, and the format."""
    suffix = next(filter(path.name.lower().endswith, _FORMATS), None)
    if path.is_dir() and suffix != ".zarr":
        return "a 10x folder", _10X_FOLDER
    if suffix is None:
        known = ", ".join(suffix for suffix in _FORMATS if not suffix.endswith(".gz"))
        raise ValueError(f"the format is unknown: the name must end in one of {known}")
    return suffix, _FORMATS[suffix]


def _unfold_cube(matrix: Matrix, band_axis: int | None) -> Matrix:
    """Turn an image cube into bands x pixels, and leave a matrix as it is."""
    if matrix.X.ndim == 3:
        cube = np.moveaxis(matrix.X, -1 if band_axis is None else band_axis, 0)
        bands, height, width = cube.shape
        return Matrix(cube.reshape(bands, height * width), image_shape=(height, width))
    if band_axis is not None:
        raise OptionError(
            t"{Option('band_axis', band_axis)} does not apply to shape {matrix.X.shape}, not a cube"
        )
    return matrix


def is_dense(X: Any) -> bool:
    """Tell whether what `read_matrix` returned can take ``empty="missing"``."""
    blocks = X._meta if is_instance(X, "dask.array", "Array") else X
    return isinstance(blocks, np.ndarray)


def _mask_nan(matrix: Matrix) -> Matrix:
    if not is_dense(matrix.X):
        raise OptionError(t"{Option('empty', 'missing')} does not apply to a sparse matrix")
    X = np.asanyarray(matrix.X)  # A fit with a mask needs X in memory, so a Zarr store is loaded.
    return replace(matrix, X=np.ma.MaskedArray(X, np.isnan(X)))
