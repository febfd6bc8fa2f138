"""The containers of pandas, polars, xarray and anndata, as input."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from helpers import assert_close, assert_identical, counts

import fastnmf
from fastnmf._base.labels import Matrix, in_order
from fastnmf._data import containers
from fastnmf._data.containers import labelled

X = counts()
GENES = [f"g{i}" for i in range(30)]
CELLS = [f"c{j}" for j in range(24)]
ARRAY = xr.DataArray(X, {"gene": GENES, "cell": CELLS})
FORMS = [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix]


def fit_of(X, **options):
    return fastnmf.nsnmf(X, 3, solver="mu", max_iter=5, tol=0, random_state=0, **options)


def assert_fits_as_bare(given):
    assert_close(fit_of(given).reconstruct(), fit_of(X).reconstruct(), 1e-9)


@pytest.mark.parametrize("array", [ARRAY, ARRAY.chunk(cell=12)], ids=["numpy", "dask"])
def test_an_xarray_is_matched_by_its_coordinates(array):
    fit = fit_of(array)
    assert (list(fit.row_labels), list(fit.column_labels)) == (GENES, CELLS)
    assert_close(fit.transform(array[::-1]), fit.transform(X), 1e-6)
    with pytest.raises(ValueError, match=r"lacks 1 .* 'g0'"):
        fit.transform(array[1:])


def test_an_xarray_has_labels_only_where_it_has_coordinates():
    matrix = labelled(ARRAY.drop_vars("cell").drop_indexes("gene"))
    assert (list(matrix.row_labels), matrix.column_labels) == (GENES, None)
    cube = xr.DataArray(X.reshape(30, 4, 6), dims=["band", "y", "x"])
    assert labelled(cube.stack(pixel=["y", "x"])).column_labels[7] == "1 1"


def test_an_xarray_dataset_names_its_variables():
    with pytest.raises(TypeError, match=r"one of its variables, \['counts'\]"):
        fit_of(ARRAY.to_dataset(name="counts"))


def test_a_mask_is_matched_by_coordinates_and_dimensions():
    expected = fit_of(X, mask=X > 3)
    observed = ARRAY > 3
    assert_identical(fit_of(ARRAY, mask=observed[::-1, ::-1]), expected)
    assert_identical(fit_of(ARRAY, mask=observed.T), expected)
    assert_identical(fit_of(ARRAY, mask=observed.to_pandas()[::-1]), expected)
    assert_identical(fit_of(ARRAY, mask=pl.DataFrame(X > 3, CELLS)[CELLS[::-1]]), expected)


def test_the_packed_integers_of_an_xarray_are_decoded():
    packed = np.array([[2, 4], [6, 65535]], np.uint16)
    array = xr.DataArray(packed, attrs={"scale_factor": 0.5, "_FillValue": 65535})
    np.testing.assert_array_equal(labelled(array).X, [[1, 2], [3, np.nan]])
    assert array.attrs == {"scale_factor": 0.5, "_FillValue": 65535}


def test_a_polars_frame_keeps_its_names_and_its_precision():
    frame = pl.DataFrame(X, CELLS)
    mixed = frame.cast({"c0": pl.Int16, "c1": pl.Float32, "c2": pl.Decimal(10, 2)})
    fit = fit_of(mixed)
    assert_identical(fit, fit_of(X))
    assert (fit.row_labels, list(fit.column_labels)) == (None, CELLS)
    assert fit_of(frame.cast(pl.Float32)).W.dtype == np.float32


def test_a_polars_null_is_nan():
    frame = pl.DataFrame({"a": [1, None], "b": [None, True]})
    np.testing.assert_array_equal(labelled(frame).X, [[1, np.nan], [np.nan, 1]])


@pytest.mark.parametrize(
    "value", ["1000", b"1000", date(2020, 1, 1), datetime(2020, 1, 1), timedelta(1), time(1)]
)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_column_of_text_or_times_is_not_fitted(library, value):
    frame = library.DataFrame({"a": [1, 2], "id": [value, value]})
    for call in (
        fit_of,
        lambda frame: fit_of(Matrix(frame)),
        fastnmf.estimators.NMF(1).fit,
        lambda frame: fastnmf.metrics.spectral_angles(frame, np.eye(2)),
    ):
        with pytest.raises(TypeError, match="column 'id'"):
            call(frame)


def test_categories_and_text_among_objects_are_not_fitted():
    columns = {"a": [1, 2], "id": ["1000", "1001"]}
    for given in (
        pl.DataFrame(columns).cast({"id": pl.Categorical}),
        pd.DataFrame(columns).astype({"id": int}).astype({"id": "category"}),
        pd.DataFrame(columns).to_numpy(),
        pa.table(columns),
    ):
        with pytest.raises(TypeError, match=r"X must .*numbers"):
            fit_of(given)


def test_the_remedy_for_a_polars_column_of_names_works():
    frame = pl.DataFrame(X, CELLS).with_columns(id=pl.Series(GENES))
    with pytest.raises(TypeError, match=r"fastnmf.Matrix\(X.drop\('id'\), X\['id'\]\)"):
        fit_of(frame)
    fit = fit_of(fastnmf.Matrix(frame.drop("id"), frame["id"]))
    assert (list(fit.row_labels), list(fit.column_labels)) == (GENES, CELLS)


def test_pandas_columns_of_any_kind_of_number():
    frame = pd.DataFrame(X, GENES, CELLS)
    expected = fit_of(X)
    for form in frame.astype(object), frame.map(Decimal), frame.astype("float64[pyarrow]"):
        assert_identical(fit_of(form), expected)
    holed = pd.DataFrame({"a": [1, None, pd.NA]}, dtype=object)
    np.testing.assert_array_equal(labelled(holed).X, [[1], [np.nan], [np.nan]])


def test_a_factor_is_reordered_only_along_the_axis_that_it_shares_with_x():
    W = pd.DataFrame(X[:, :3], GENES, [2, 0, 1])
    genes = np.array(GENES)
    assert np.array_equal(in_order(labelled(W[::-1]), Matrix(None, genes), "init"), W)
    H = W.T.iloc[:, ::-1]
    assert np.array_equal(in_order(labelled(H), Matrix(None, None, genes), "init"), W.T)
    assert np.array_equal(in_order(labelled(W), Matrix(None), "init"), W)
    assert in_order(labelled([[1, 2]]), Matrix(None, genes), "init") == [[1, 2]]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(containers, "_CHUNK", 200)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("small_chunks")
def test_a_backed_anndata_after_to_memory(anndata, form, tmp_path):
    anndata.AnnData(form(X.T)).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_fits_as_bare(backed.to_memory())
    assert_fits_as_bare(backed)
    backed[:5].to_memory()
    backed.file.close()
    assert labelled(backed).X.npartitions > 1
    assert_fits_as_bare(backed)
    backed.file.close()


@pytest.mark.usefixtures("small_chunks")
def test_an_anndata_that_is_open_for_writing_on_a_cluster(anndata, tmp_path, monkeypatch):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        monkeypatch.chdir(tmp_path)  # The worker stays where it was.
        for form in FORMS[:2]:
            anndata.AnnData(form(X.T)).write_h5ad("a.h5ad")
            backed = anndata.read_h5ad("a.h5ad", backed="r+")
            assert_fits_as_bare(backed)
            with Client(cluster):
                assert_fits_as_bare(backed)
            assert backed.file["X"].file.mode == "r+"
            backed.file.close()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("small_chunks")
def test_an_anndata_whose_x_is_on_disk(anndata, h5py, form, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for store in file, zarr.open_group(tmp_path / "x.zarr"):
            anndata.io.write_elem(store, "X", form(X.T))
            stored = store["X"] if form is np.asarray else anndata.io.sparse_dataset(store["X"])
            adata = anndata.AnnData(stored)
            assert isinstance(labelled(adata).X, da.Array)
            assert_fits_as_bare(adata)


def test_an_anndata_without_x_names_its_layers(anndata, tmp_path):
    adata = anndata.AnnData(layers={"counts": X.T}, shape=X.T.shape)
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for given in adata, backed:
        with pytest.raises(ValueError, match=r"no X.*\['counts'\]"):
            fit_of(given)
    backed.file.close()
