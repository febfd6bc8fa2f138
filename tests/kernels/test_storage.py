"""The passes over X, against NumPy, on every build."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close, precision
from scipy.special import kl_div

from fastnmf import nsnmf
from fastnmf._data import open_source
from fastnmf._kernels.threads import use_threads

pytestmark = pytest.mark.usefixtures("build")

# Tiles have 6 rows and blocks 48; panels have 4 to 64 columns, and slabs 64 to 512.
SHORT = [1, 2, 5, 6, 7, 13, 47, 48, 49, 97]
LONG = [1, 3, 4, 5, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 513, 2049]


@pytest.fixture(params=["dense", "sparse", "dense masked", "sparse masked"])
def check_passes(request):
    return partial(check, "sparse" in request.param, "masked" in request.param)


def check(is_sparse, is_masked, X, rank, rng):
    observed = rng.random(X.shape) >= 0.2 * is_masked
    data = open_source(scipy.sparse.coo_array(X) if is_sparse else X, observed).store()
    for view, A, seen in [(data, X / data.unit, observed), (data.T, X.T / data.unit, observed.T)]:
        Wt, H = (rng.uniform(0.1, 1, (rank, length)).astype(X.dtype) for length in A.shape)
        Y, tolerance = Wt.T.astype(float) @ H, precision(X.dtype)
        assert_close(view.product(Wt), Wt @ (A * seen).astype(float), tolerance)
        chosen = rng.integers(A.shape[1], size=3)
        assert np.array_equal(view.columns(chosen), (A * seen).T[chosen])
        A = np.where(seen, A, Y)
        assert_close(view.filled_columns(chosen, Wt, H), A.T[chosen], tolerance)
        assert_close(view.filled_product(Wt, H), Wt @ A, tolerance)
        assert_close(view.ratio_product(Wt, H), Wt @ (A / Y), tolerance)
        for loss, entries, zeros in [("kl", kl_div(A, Y), Y), ("squared", (A - Y) ** 2, Y**2)]:
            base = zeros.sum(axis=0) * is_sparse  # a sparse loss is a difference from this
            assert_close(view.column_losses(loss, Wt, H) + base, entries.sum(0) + base, tolerance)


def matrix(rng, shape, dtype):
    return (rng.gamma(1, 3, shape) * (rng.random(shape) < 0.8)).astype(dtype)


@pytest.mark.parametrize("short", SHORT)
def test_sizes_around_every_tile_edge(check_passes, short, dtype, rng):
    for long in LONG:
        check_passes(matrix(rng, (short, long), dtype), 3, rng)


def test_ranks(check_passes, dtype, rng):
    for rank in [*range(1, 20), 31, 32, 33, 49, 64, 65, 201, 257]:
        check_passes(matrix(rng, (53, 75), dtype), rank, rng)


def test_random_shapes_and_strides(check_passes, dtype, rng):
    for _ in range(40):
        X = matrix(rng, rng.integers(3, 300, 2), dtype)
        rows, columns = rng.choice([1, 1, 2, -1, -3], 2)
        X = X[::rows, ::columns]
        check_passes(X.T if rng.random() < 0.5 else X, rng.integers(1, 12), rng)


@pytest.mark.parametrize("kind", [*"?bBhHiIlLefdg", ">f8", ">i4"])
@pytest.mark.parametrize("draft", [False, True])
def test_every_dtype_is_packed_exactly(kind, draft, rng):
    top = np.iinfo(kind).max if np.dtype(kind).kind in "iu" else 200
    whole = (0.99 * top * rng.random((300, 530)) * (rng.random((300, 530)) < 0.8)).astype(kind)
    for X in [whole, whole.T, whole[::-2, ::3], np.asfortranarray(whole)]:
        source = open_source(X)
        data = source.store_rounded() if draft else source.store()
        expected = (X.astype(float) * (1 / data.unit)).astype(data.dtype)
        assert np.array_equal(data.columns(np.arange(X.shape[1])).T, expected)
        assert 0.999 < expected.max() <= 2


def test_a_negative_entry_is_found_however_small(dtype):
    X = np.full((9, 300), 1e20, dtype)
    X[8, 299] = -np.finfo(dtype).smallest_subnormal
    with pytest.raises(ValueError, match=r"X\[8, 299\] is negative"):
        open_source(X).store()


def test_sparse_rows_of_very_different_lengths(dtype, rng):
    for _ in range(10):
        shape = rng.integers(1, 700, 2)
        fullness = rng.random((shape[0], 1)) ** 8 * (rng.random(shape[1]) < 0.7)
        X = matrix(rng, shape, dtype) * (rng.random(shape) < fullness)
        check(True, rng.random() < 0.5, X, rng.integers(1, 40), rng)


@pytest.mark.parametrize("solver", ["mu", "accelerated"])
def test_working_in_blocks_of_columns_changes_only_rounding(solver, monkeypatch, rng):
    X, observed = matrix(rng, (20, 9001), float), rng.random((20, 9001)) < 0.9
    options = {"init": "random", "max_iter": 9, "tol": 0, "random_state": 0}
    fit = partial(nsnmf, X, 3, solver=solver, mask=observed, **options)
    whole = fit()
    monkeypatch.setattr("fastnmf._data.dense._BLOCK_BYTES", 20 * 8 * 2048)
    assert_close(fit().H, whole.H, 1e-12)
    assert not np.array_equal(fit().H, whole.H)


def test_divergence_over_the_whole_range(dtype):
    exponent = 30 if dtype == np.float64 else 8
    x = np.logspace(-exponent, 0, 999, dtype=dtype)
    for y in [x[::-1].copy(), x * dtype(1.5), x * dtype(0.67), x * dtype(1.01)]:
        losses = open_source(x[None]).store().column_losses("kl", np.ones((1, 1), dtype), y[None])
        expected = kl_div(x.astype(float), y.astype(float))
        np.testing.assert_allclose(losses, expected, rtol=100 * precision(dtype))


def test_the_thread_count_changes_no_bit(dtype, rng):
    data = open_source(matrix(rng, (301, 4500), dtype)).store()
    Wt, H = (rng.random((7, length), dtype) for length in data.shape)
    results = set()
    for n_threads in (1, 2, 3, 7):
        with use_threads(n_threads):
            passes = [
                data.ratio_product(Wt, H),
                data.T.ratio_product(H, Wt),
                data.T.product(H),
                data.column_losses("kl", Wt, H),
                data.T.column_losses("kl", H, Wt),
            ]
        results.add(b"".join(array.tobytes() for array in passes))
    assert len(results) == 1


def test_kernels_refuse_arrays_of_the_wrong_shape_or_type(dtype):
    data = open_source(np.ones((4, 9), dtype)).store()
    Wt, H = np.ones((2, 4), dtype), np.ones((2, 9), dtype)
    with pytest.raises(ValueError, match="shapes"):
        data.entry_product("ratio", Wt, H, np.ones((2, 5), dtype))
    with pytest.raises(ValueError, match="size"):
        data.ratio_product(np.ones((2, 5), dtype), H)
    with pytest.raises(TypeError, match="dtype"):
        data.ratio_product(Wt.astype(int), H)
