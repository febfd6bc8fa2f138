"""Binary formats: NumPy, MATLAB, AnnData and Zarr."""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix
from fastnmf._data.containers import labelled, lazy_values
from fastnmf._files.sizes import check_declared

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")


def read_npy(path: Path, band_axis: int | None) -> Matrix:
    """Map a .npy file into memory."""
    with path.open("rb") as stream:
        _check_header(stream, path.stat().st_size)
    return _finish(Matrix(np.load(path, mmap_mode="r", allow_pickle=False)), band_axis)


def read_npz(path: Path, key: str | None, band_axis: int | None) -> Matrix:
    """Read one array of a .npz file, or the matrix that `scipy.sparse.save_npz` wrote."""
    with zipfile.ZipFile(path) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}

        def load(name: str) -> Any:
            with archive.open(members[name]) as stream:
                check_declared(path, (), members[name].file_size)
                _check_header(stream, members[name].file_size)
                stream.seek(0)
                return np.lib.format.read_array(stream, allow_pickle=False)

        def is_matrix(name: str) -> bool:
            with archive.open(members[name]) as stream:
                shape, dtype = _header(stream)
            return dtype.kind in "biuf" and _is_matrix(shape)

        if not {"format", "shape", "data"} <= members.keys():
            chosen = _choose(key, {name: is_matrix(name) for name in members})
            return _finish(Matrix(load(chosen)), band_axis)
        if key is not None:
            raise ValueError(f"key={key!r} does not apply to a file of one sparse matrix")
        check_declared(path, tuple(load("shape").tolist()), 0)
        for member in members.values():
            with archive.open(member) as stream:
                check_declared(path, (), member.file_size)
                _check_header(stream, member.file_size)
    return _finish(Matrix(require("scipy.sparse").load_npz(path)), band_axis)


def read_mat(path: Path, key: str | None, band_axis: int | None) -> Matrix:
    """Read one variable of a MATLAB file."""
    io = require("scipy.io")
    with path.open("rb") as stream:
        if io.matlab.matfile_version(stream)[0] == 2:
            raise ValueError("MATLAB's -v7.3 format is not read: save it with -v7")
        variables = {name: (shape, kind) for name, shape, kind in io.whosmat(stream)}
        numeric = {n: s for n, (s, kind) in variables.items() if kind.startswith(_MATLAB_NUMBERS)}
        key = _choose(key, {name: _is_matrix(numeric.get(name, ())) for name in variables})
        shape, kind = variables[key]
        if key not in numeric:
            raise ValueError(f"the variable {key!r} is a {kind} array, not numbers")
        check_declared(path, shape, 0 if kind in ("sparse", "logical") else math.prod(shape))
        X = io.loadmat(stream, variable_names=[key], spmatrix=False)[key]
    return _finish(Matrix(X), band_axis)


def read_h5ad(path: Path, key: str | None) -> Matrix:
    """Read X or a layer of an AnnData file, as genes x cells."""
    anndata = require("anndata")

    def check(_: str, item: Any) -> None:
        if getattr(item, "shape", None):
            check_declared(path, item.shape, math.prod(item.shape))

    with require("h5py").File(path, "r") as file:
        name = _layer(file, key)
        file.visititems(check)
        if "_index" in file["obs"].attrs:  # leave the other layers and the annotations unread
            return _finish(_genes_by_cells(file, anndata.io.read_elem(file[name])), None)
    adata = anndata.read_h5ad(path)  # the layout before anndata 0.7
    if name != "X":
        adata.X = adata.layers[key]
    return _finish(labelled(adata), None)


def read_zarr(path: Path, key: str | None, band_axis: int | None) -> Matrix:
    """Open a Zarr array, or X or a layer of an AnnData store, lazily."""
    dask_array = require("dask.array")
    store = require("zarr").open(str(path), mode="r")
    if store.attrs.get("encoding-type") == "anndata":
        return _finish(_genes_by_cells(store, lazy_values(store[_layer(store, key)])), band_axis)
    return _finish(Matrix(dask_array.from_zarr(str(path), component=key)), band_axis)


def _layer(store: Any, key: str | None) -> str:
    """Return where in an AnnData the matrix is."""
    layers = list(store.get("layers", ()))
    if key in layers:
        return f"layers/{key}"
    if key in (None, "X") and "X" in store:
        return "X"
    choices = " or ".join(f"key={name!r}" for name in layers) or "it has no layers"
    raise ValueError(f"there is no {'X' if key is None else f'layer {key!r}'}: {choices}")


def _genes_by_cells(store: Any, X: Any) -> Matrix:
    genes, cells = (
        np.array(require("anndata").io.read_elem(frame[frame.attrs["_index"]]).tolist(), dtype=str)
        for frame in (store["var"], store["obs"])
    )
    if X.shape != (len(cells), len(genes)):
        raise ValueError(f"shape {X.shape} is not {len(cells)} cells x {len(genes)} genes")
    return Matrix(X.T, genes, cells)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    )
    shape, _, dtype = read(stream)
    return shape, dtype


def _check_header(stream: IO[bytes], size: int) -> None:
    shape, dtype = _header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded: save plain numbers")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"shape {shape} is too large for {size} bytes: is the file cut short?")


def _is_matrix(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and sum(length > 1 for length in shape) > 1


def _choose(key: str | None, is_matrix: dict[str, bool]) -> str:
    """Return the variable asked for, or else X, or else the only matrix."""
    if not is_matrix:
        raise ValueError("it holds no arrays")
    names = [name for name in is_matrix if is_matrix[name]] or list(is_matrix)
    if key is None and ("X" in names or len(names) == 1):
        return "X" if "X" in names else names[0]
    if key is None or key not in is_matrix:
        problem = "it has several variables" if key is None else f"it has no variable {key!r}"
        raise ValueError(f"{problem}: choose {' or '.join(f'key={name!r}' for name in names)}")
    return key


def _finish(matrix: Matrix, band_axis: int | None) -> Matrix:
    """Unfold a cube, and check sparse indices."""
    X = matrix.X
    if X.ndim == 3:
        X = np.moveaxis(X, -1 if band_axis is None else band_axis, 0)
        bands, height, width = X.shape
        X, matrix = X.reshape(bands, height * width), replace(matrix, image_shape=(height, width))
    elif band_axis is not None:
        raise ValueError(f"band_axis={band_axis} does not apply to shape {X.shape}, not a cube")
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)  # loading does not look for indices out of bounds
    return replace(matrix, X=X)
