"""AnnData files and Zarr stores."""

import math
from pathlib import Path
from typing import Any

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, as_labels
from fastnmf._data.containers import lazy_values
from fastnmf._data.packed import zarr_values
from fastnmf._files.arrays import choose_array, is_matrix_shape
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.sizes import check_declared


def read_h5ad(path: Path, *, key: str | None) -> Matrix:
    """Read X or a layer of an AnnData file, as genes x cells."""
    anndata = require("anndata")
    h5py = require("h5py")

    def check(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            check_declared(path, item.shape, math.prod(item.shape))

    with h5py.File(path, "r") as file:
        file.visititems(check)
        if isinstance(file["obs"], h5py.Group):
            X = anndata.io.read_elem(_choose_layer(file.get("X"), _stored_layers(file), key))
            return _genes_by_cells(X, *_read_annotations(file))
    # Many published files date from before 2020, and anndata reads their layout only as a whole.
    adata = anndata.read_h5ad(path)
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}
    return _genes_by_cells(_choose_layer(adata.X, layers, key), adata.var, adata.obs)


def read_zarr(path: Path, *, key: str | None) -> Matrix:
    """Open a Zarr array, or X or a layer of an AnnData store, lazily."""
    zarr = require("zarr")
    store = zarr.open(str(path), mode="r")
    if store.attrs.get("encoding-type") == "anndata":
        X = lazy_values(_choose_layer(store.get("X"), _stored_layers(store), key))
        return _genes_by_cells(X, *_read_annotations(store))
    if isinstance(store, zarr.Array):
        if key is not None:
            raise OptionError(t"{Option('key', key)} does not apply to a store of one array")
        return Matrix(zarr_values(store))
    if key is None or not isinstance(store.get(key), zarr.Array):
        members = sorted(store.members(max_depth=None))
        arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}
        key = choose_array(key, {name: is_matrix_shape(arrays[name].shape) for name in arrays})
    return Matrix(zarr_values(store[key]))


def _stored_layers(store: Any) -> dict[str, Any]:
    """Return an AnnData's layers by name, without reading them."""
    if "layers" not in store:
        return {}
    group = store["layers"]

    def stop_at_layers(read: Any, elem_name: str, elem: Any, *, iospec: Any) -> Any:
        is_dense = len(getattr(elem, "shape", ())) == 2
        is_layer = is_dense or iospec.encoding_type in ("csr_matrix", "csc_matrix")
        return elem if is_layer else read(elem)

    return dict(require("anndata.experimental").read_dispatched(group, stop_at_layers))


def _choose_layer(X: Any, layers: dict[str, Any], key: str | None) -> Any:
    if key in layers:
        return layers[key]
    if key in (None, "X") and X is not None:
        return X
    wanted = "X" if key is None else f"layer {key!r}"
    choices = t"choose {Option('key', *layers)}" if layers else t"it has no layers"
    raise OptionError(t"there is no {wanted}: " + choices)


def _read_annotations(store: Any) -> tuple[Any, Any]:
    """Return an AnnData's frames of genes and of cells."""
    read = require("anndata.io").read_elem
    return read(store["var"]), read(store["obs"])


def _genes_by_cells(X: Any, genes: Any, cells: Any) -> Matrix:
    if X.shape != (len(cells), len(genes)):
        raise ValueError(f"shape {X.shape} is not {len(cells)} cells x {len(genes)} genes")
    return Matrix(X.T, as_labels(genes.index), as_labels(cells.index))
