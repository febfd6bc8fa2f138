"""Zarr stores as xarray writes them, and AnnData's layouts."""

import numpy as np
import pytest
import scipy.sparse
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import fastnmf
from fastnmf import read_matrix


def write(path, X, encoding, zarr_format=3):
    dataset = xarray.Dataset({"v": (("band", "pixel"), X)}, {"band": np.arange(len(X))})
    dataset.to_zarr(path, encoding={"v": encoding}, zarr_format=zarr_format, consolidated=False)
    return path


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "uint16", "scale_factor": 0.01, "_FillValue": 65535},
        {"dtype": "int16", "scale_factor": 0.01, "add_offset": 50.0, "_FillValue": -1},
        {"dtype": "uint16", "scale_factor": 0.01, "missing_value": 9999},
        {"dtype": "float32", "_FillValue": 9.96921e36},
        {"dtype": "float32", "_FillValue": None, "missing_value": 1e20},
        {"_FillValue": -9999.0},
        {},
    ],
)
def test_a_packed_store_is_decoded(tmp_path, encoding, zarr_format):
    X = np.array([[0, 1.25, np.nan], [7.5, 0.03, 2]])
    path = write(tmp_path / "m.zarr", X, encoding, zarr_format)
    assert_allclose(read_matrix(path, key="v").X.compute(), X, atol=1e-6)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_packed_array_is_decoded_when_it_is_passed_as_x(tmp_path, zarr_format, rng):
    X = 50 + rng.integers(99, size=(6, 5)) / 4
    encoding = {"dtype": "uint16", "scale_factor": 0.25, "add_offset": 50.0, "_FillValue": 65535}
    stored = zarr.open(write(tmp_path / "m.zarr", X, encoding, zarr_format))["v"]
    options = {"init": "random", "max_iter": 2, "tol": 0, "random_state": 0}
    fit, expected = (fastnmf.nmf(form, 2, **options) for form in (stored, X))
    assert_allclose(fit.reconstruct(), expected.reconstruct(), rtol=1e-9)
    X[1, 2] = np.nan
    stored = zarr.open(write(tmp_path / "filled.zarr", X, encoding, zarr_format))["v"]
    with pytest.raises(ValueError, match=r"X\[1, 2\] is NaN"):
        fastnmf.nmf(stored, 2)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zeros_are_no_fill(tmp_path, zarr_format):
    X = np.array([[0, 1, 4], [7, 0, 2]], np.uint16)
    zarr.save_array(tmp_path / "plain.zarr", X, zarr_format=zarr_format)
    for path in tmp_path / "plain.zarr", write(tmp_path / "m.zarr", X, {}, zarr_format):
        assert_array_equal(read_matrix(path).X.compute(), X, strict=True)


def test_a_fill_is_refused_or_missing(tmp_path, rng):
    X = rng.integers(1, 99, (6, 5)) / 4
    X[1, 2] = np.nan
    path = write(tmp_path / "m.zarr", X, {"dtype": "uint16", "scale_factor": 0.25, "_FillValue": 0})
    with pytest.raises(ValueError, match=r"X\[1, 2\] is NaN"):
        fastnmf.nmf(read_matrix(path), 2)
    assert read_matrix(path, empty="missing").X.tolist() == np.ma.masked_invalid(X).tolist()
    with pytest.raises(ValueError, match="no variable 'w': choose key='v'"):
        read_matrix(path, key="w")


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("compat", ["0.13", "0.14"])
@pytest.mark.parametrize("name", ["m.h5ad", "m.zarr"])
def test_layers_are_found_in_each_layout(tmp_path, rng, anndata, name, compat):
    X = rng.random((3, 2))
    adata = anndata.AnnData(layers={"log": np.log1p(X), "counts": scipy.sparse.csr_array(X)})
    adata.var_names = ["NA", "007"]
    adata.obs["kind"] = ["a", "b", "a"]
    path = tmp_path / name
    (adata.write_zarr if name == "m.zarr" else adata.write_h5ad)(path, compat=compat)
    matrix = read_matrix(path, key="log")
    assert_array_equal(matrix.X, np.log1p(X).T)
    assert matrix.row_labels.tolist() == ["NA", "007"]
    assert read_matrix(path, key="counts").column_labels.tolist() == ["0", "1", "2"]
    with pytest.raises(ValueError, match=r"no X: choose key='(log|counts)' or key='(log|counts)'"):
        read_matrix(path)


@pytest.mark.filterwarnings("ignore:.*(old version|encoding metadata)")
def test_an_h5ad_from_before_2020(tmp_path, h5py, anndata):
    with h5py.File(tmp_path / "m.h5ad", "w") as file:
        file["X"] = np.arange(6.0).reshape(3, 2)
        file["obs"] = np.array([("a",), ("b",), ("c",)], [("index", "S1")])
        file["var"] = np.array([("x",), ("y",)], [("index", "S1")])
    matrix = read_matrix(tmp_path / "m.h5ad")
    assert (matrix.X.tolist(), matrix.row_labels.tolist()) == ([[0, 2, 4], [1, 3, 5]], ["x", "y"])


@pytest.mark.filterwarnings("ignore:.*encoding metadata")
def test_a_layer_without_encoding_metadata(tmp_path, h5py, anndata):
    X = np.arange(6.0).reshape(3, 2)
    anndata.AnnData(X, layers={"counts": 2 * X}).write_h5ad(tmp_path / "m.h5ad")
    with h5py.File(tmp_path / "m.h5ad", "r+") as file:  # anndata 0.7 wrote none.
        for name in "X", "layers", "layers/counts":
            file[name].attrs.clear()
    assert_array_equal(read_matrix(tmp_path / "m.h5ad", key="counts").X, 2 * X.T)
    assert_array_equal(read_matrix(tmp_path / "m.h5ad").X, X.T)
