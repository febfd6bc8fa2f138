"""NumPy and MATLAB files."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.sizes import check_declared

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")
_MATLAB_HDF5 = 2  # This is the major version that -v7.3 writes.
_SPARSE_MEMBERS = frozenset(["format", "shape", "data"])  # scipy.sparse.save_npz writes these.


def read_npy(path: Path) -> Matrix:
    """Map a .npy file into memory."""
    with path.open("rb") as stream:
        _check_header(stream, path.stat().st_size)
    return Matrix(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path, *, key: str | None) -> Matrix:
    """Read one array of a .npz file, or the matrix that `scipy.sparse.save_npz` wrote."""
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }

        def check(name: str) -> None:
            check_declared(path, (), members[name].file_size)
            with archive.open(members[name]) as stream:
                _check_header(stream, members[name].file_size)

        def load(name: str) -> Any:
            check(name)
            with archive.open(members[name]) as stream:
                return np.lib.format.read_array(stream, allow_pickle=False)

        def is_matrix(name: str) -> bool:
            with archive.open(members[name]) as stream:
                shape, dtype = _read_header(stream)
            return dtype.kind in "biuf" and is_matrix_shape(shape)

        if not members.keys() >= _SPARSE_MEMBERS:
            return Matrix(load(choose_array(key, {name: is_matrix(name) for name in members})))
        if key is not None:
            raise OptionError(t"{Option('key', key)} does not apply to a file of one sparse matrix")
        check_declared(path, tuple(load("shape").tolist()), 0)
        for name in members:
            check(name)
    return Matrix(require("scipy.sparse").load_npz(path))


def read_mat(path: Path, *, key: str | None) -> Matrix:
    """Read one variable of a MATLAB file."""
    io = require("scipy.io")
    with path.open("rb") as stream:
        if io.matlab.matfile_version(stream)[0] == _MATLAB_HDF5:
            raise ValueError("MATLAB's -v7.3 format is not read: save it with -v7")
        variables = {name: (shape, kind) for name, shape, kind in io.whosmat(stream)}
        is_matrix = {
            name: kind.startswith(_MATLAB_NUMBERS) and is_matrix_shape(shape)
            for name, (shape, kind) in variables.items()
        }
        key = choose_array(key, is_matrix)
        shape, kind = variables[key]
        if not kind.startswith(_MATLAB_NUMBERS):
            raise ValueError(f"the variable {key!r} is a {kind} array, not numbers")
        may_be_sparse = kind in ("sparse", "logical")
        check_declared(path, shape, 0 if may_be_sparse else math.prod(shape))
        return Matrix(io.loadmat(stream, variable_names=[key], spmatrix=False)[key])


def is_matrix_shape(shape: tuple[int, ...]) -> bool:
    """Tell a matrix or an image cube from a vector, which MATLAB also stores in two dimensions."""
    return len(shape) in (2, 3) and sum(length > 1 for length in shape) > 1


def choose_array(key: str | None, is_matrix: dict[str, bool]) -> str:
    """Return the array that was asked for, or else X, or else the only matrix."""
    if not is_matrix:
        raise ValueError("it holds no arrays")
    names = [name for name in is_matrix if is_matrix[name]] or list(is_matrix)
    if key is None:
        if "X" not in names and len(names) > 1:
            raise OptionError(t"it has several variables: choose {Option('key', *names)}")
        return "X" if "X" in names else names[0]
    if key not in is_matrix:
        raise OptionError(t"it has no variable {key!r}: choose {Option('key', *names)}")
    return key


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    major_version, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _check_header(stream: IO[bytes], size: int) -> None:
    shape, dtype = _read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded: save plain numbers")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"shape {shape} is too large for {size} bytes: is the file cut short?")
