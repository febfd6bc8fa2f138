"""Matrices that are read in blocks: Dask arrays on the local scheduler, and files."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from helpers import ALL_MODELS, assert_close, counts, run_briefly, using_build

import fastnmf
from fastnmf import _kernels
from fastnmf._data import open_source


def short(X, model=fastnmf.nsnmf, **options):
    """A random start saves the fifty passes over X that the default one takes."""
    defaults = {"init": "random", "max_iter": 3, "tol": 0, "random_state": 0}
    return model(X, 3, **defaults | options)


def assert_same_fit(fit, expected, tolerance=1e-9):
    assert_close(fit.W, expected.W, tolerance)
    assert_close(fit.H, expected.H, tolerance)
    assert fit.explained_variance == pytest.approx(expected.explained_variance, abs=tolerance)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_every_model_equals_its_fit_in_memory(name):
    X = counts(20, 60)
    lazy = da.from_array(X, (-1, 25))
    with dask.config.set(scheduler="sync"):
        fit, expected = (run_briefly(name, form, 3, max_iter=3) for form in (lazy, X))
    assert_same_fit(fit, expected)


@pytest.mark.parametrize("name", ["nsnmf", "nsnmf-per-factor", "nnsc", "sqrt_minvol"])
@pytest.mark.parametrize("shape", [(20, 30), (30, 20)])
def test_blocks_need_not_span_either_side(name, shape, tmp_path, monkeypatch):
    monkeypatch.setattr("fastnmf._data.inputs._LARGE_MAP", 0)
    for constant in "_BLOCK", "_LARGEST_BLOCK", "_SHORTEST_SIDE":
        monkeypatch.setattr(f"fastnmf._data.streamed.{constant}", 16)
    X = counts(*shape)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert len(open_source(mapped).store().pool.cells) == 4
    assert_same_fit(*(run_briefly(name, form, 3, max_iter=3) for form in (mapped, X)))


def test_an_executor_can_be_the_scheduler():
    X = counts(20, 60)
    readers = set()

    def read(chunk):
        readers.add(threading.current_thread().name)
        return chunk

    lazy = da.from_array(X, (-1, 15)).map_blocks(read, meta=X[:0, :0])
    with ThreadPoolExecutor(2, "given") as executor, dask.config.set(scheduler=executor):
        assert_same_fit(short(lazy), short(X))
    assert {name.split("_")[0] for name in readers} == {"given"}


@pytest.mark.parametrize(
    ("chunks", "form"),
    [
        (-1, np.asarray),
        ((-1, 7), scipy.sparse.csr_matrix),
        ((7, -1), scipy.sparse.csc_array),
        ((11, 7), np.asarray),
        ((11, 7), scipy.sparse.csr_matrix),
        (((0, 39, 1), (5, 0, 25)), np.asarray),
        (((0, 39, 1), (5, 0, 25)), scipy.sparse.csc_array),
    ],
)
def test_any_chunks(chunks, form):
    X = counts(40, 30, mean=2) * np.logspace(-9, 9, 30)
    X[:, :7] = 0
    lazy = da.from_array(X, chunks).map_blocks(form)
    for A, B in [(lazy, X), (lazy.T, X.T)]:
        assert_same_fit(short(A, solver="mu"), short(B, solver="mu"))


@pytest.mark.parametrize(("init", "dtype"), [("nndsvd", np.float64), ("snpa", np.float32)])
def test_starts_and_transform(init, dtype):
    X = counts(20, 60).astype(dtype)
    lazy, tolerance = da.from_array(X, (-1, 30)), 1e-7 if dtype == np.float64 else 1e-2
    fit = short(lazy, init=init)
    assert_same_fit(fit, short(X, init=init), tolerance)
    assert_close(fit.transform(lazy), fit.transform(X), tolerance)


def test_rows_are_matched_by_name_and_outliers_set_aside():
    X = fastnmf.datasets.make_scene(3, (20, 20), random_state=0).X
    X[:, 7] *= 9
    names = np.arange(100).astype(str)
    fit = short(fastnmf.Matrix(da.from_array(X, (-1, 200)), names), fastnmf.minvol, init=None)
    assert fit.outliers.tolist() == [7]
    backward = fastnmf.Matrix(da.from_array(X[::-1], (30, 200)), names[::-1])
    assert_close(fit.transform(backward), fit.H, 1e-7)


def test_select_and_consensus():
    X, options = (
        counts(),
        {"n_runs": 2, "init": "random", "max_iter": 2, "tol": 0, "random_state": 0},
    )
    forms = da.from_array(X, (-1, 12)), X
    assert_close(*(fastnmf.select(F, 2, 0, **options).table["held_out_loss"] for F in forms), 1e-7)
    assert_close(*(fastnmf.consensus(F, 2, **options).H for F in forms), 1e-7)


def test_the_first_bad_entry_is_named_by_its_place_in_the_whole():
    X = counts(40, 60)
    X[25, 3], X[22, 47] = np.nan, -1
    for form in (np.asarray, scipy.sparse.csr_array):
        with pytest.raises(ValueError, match=r"X\[22, 47\] is negative"):
            short(da.from_array(X, (20, 15)).map_blocks(form))


def test_what_cannot_be_done_says_so():
    X = da.from_array(counts(), 5)
    with pytest.raises(ValueError, match="mask"):
        short(X, mask=np.ones(X.shape, bool))
    with pytest.raises(ValueError, match="masked"):
        short(da.ma.masked_less(X, 3))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        short(X[X[:, 0] > 3])


def test_zarr(tmp_path):
    X = counts().astype(np.uint16)
    zarr.save(tmp_path / "x.zarr", X)
    assert_same_fit(short(zarr.open(tmp_path / "x.zarr")), short(X))
    assert_same_fit(short(fastnmf.read_matrix(tmp_path / "x.zarr")), short(X))


def test_hdf5(h5py, tmp_path):
    X = counts().astype(np.uint16)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        assert_same_fit(short(file.create_dataset("X", data=X, chunks=(7, 5))), short(X))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_backed_anndata(anndata, form, tmp_path):
    anndata.AnnData(form(counts().T)).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_same_fit(short(backed), short(counts()))
    backed.file.close()


@pytest.mark.parametrize(("shape", "is_dask"), [((300, 12000), False), ((12000, 300), True)])
def test_a_large_file_is_never_held_whole(shape, is_dask, tmp_path, rng, monkeypatch):
    monkeypatch.setattr("fastnmf._data.inputs._LARGE_MAP", 2**21)
    monkeypatch.setattr("fastnmf._data.streamed._BLOCK", 2**17)
    monkeypatch.setattr("fastnmf._data.lazy._LOCAL_BLOCK", 2**19)
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, shape)
    X[:] = rng.integers(256, size=shape, dtype=np.uint8)
    given = da.from_array(X, 1000, name=False) if is_dask else X
    tracemalloc.start()
    try:
        fit = fastnmf.nmf(given, 1, init="random", max_iter=1, tol=0, n_threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_close(fit.H[0], X.sum(axis=0), 1e-10)
    assert peak < 0.4 * 8 * X.size


@pytest.mark.parametrize("shape", [(13, 70), (70, 13)])
def test_a_block_can_move_to_a_machine_with_other_vectors(shape):
    X = counts(*shape)
    message = pickle.dumps(open_source(X).store())
    with using_build(_kernels.USABLE_BUILDS[0]):
        block = pickle.loads(message)
        assert np.array_equal(block.columns(np.arange(shape[1])).T * block.unit, X)


def test_an_estimator_does_not_gather(anndata, monkeypatch):
    X, model = (
        counts(),
        fastnmf.estimators.NSNMF(3, init="random", max_iter=2, tol=0, random_state=0),
    )
    lazy, expected = da.from_array(X, (15, -1)), model.fit_transform(X)
    monkeypatch.setattr(da.Array, "__array__", None)
    assert_close(model.fit_transform(lazy), expected, 1e-9)
    assert_close(model.fit_transform(anndata.AnnData(X)), expected, 1e-9)
