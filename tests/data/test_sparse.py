"""scipy.sparse input: its formats, its faults, and its size."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from helpers import ALL_MODELS, assert_close, assert_identical, assert_sound, counts, run_briefly

import fastnmf


def short(X, model=fastnmf.nsnmf, **options):
    return model(X, 3, random_state=0, max_iter=10, tol=0, **options)


@pytest.mark.parametrize(
    ("name", "init"),
    [*((name, None) for name in ALL_MODELS), ("nsnmf", "nndsvd"), ("nmf-frobenius", "snpa")],
)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((40, 70), np.float64), ((70, 40), np.float64), ((40, 70), np.float32)]
)
def test_sparse_equals_dense(name, init, shape, dtype):
    X = counts(*shape, mean=1).astype(dtype)
    forms = X, scipy.sparse.csr_array(X)
    dense, sparse = (run_briefly(name, form, 3, init=init, max_iter=3) for form in forms)
    tolerance = 1e-7 if dtype == np.float64 else 5e-3
    assert_close(sparse.reconstruct(), dense.reconstruct(), tolerance)
    assert_close(sparse.history, dense.history, tolerance)
    assert sparse.explained_variance == pytest.approx(dense.explained_variance, abs=tolerance)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_format_gives_the_same_bits_and_is_left_alone(rng):
    X = counts(mean=1)
    listed = scipy.sparse.coo_array(X)
    order = rng.permutation(2 * listed.nnz)
    rows, columns, halves = (
        np.tile(a, 2)[order] for a in (listed.row, listed.col, listed.data / 2)
    )
    by_row = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[by_row], np.arange(31))
    messy = scipy.sparse.csr_array((halves[by_row], columns[by_row], starts), X.shape)
    messy.has_canonical_format = True
    wide = scipy.sparse.csc_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    forms = [
        getattr(scipy.sparse, f"{name}_{kind}")(X.astype(np.uint8))
        for name in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
        for kind in ("array", "matrix")
    ]
    expected = short(listed)
    for form in [*forms, messy, wide, scipy.sparse.coo_array((halves, (rows, columns)), X.shape)]:
        assert_identical(short(form), expected)
    assert np.array_equal(messy.indices, columns[by_row])
    assert wide.indices.dtype == np.int64
    zeros = scipy.sparse.csr_array(X + 1)
    zeros.data -= 1
    assert_close(short(zeros).W, expected.W, 1e-10)


@pytest.mark.parametrize("fault", ["past the end", "negative", "pointer", "listed"])
def test_indices_out_of_range_are_refused(fault):
    X = scipy.sparse.csr_array(counts())
    if fault == "listed":
        X = X.tocoo()
        X.row[3] = 10**6
    elif fault == "pointer":
        X.indptr[3] = 10**6
    else:
        X.indices[3] = -1 if fault == "negative" else 24
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        short(X)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_a_large_shape_is_never_made_dense(name, rng):
    shape = (70000, 40000) if name == "nsnmf" else (4000, 3000)  # The first is past 2^31 entries.
    X = scipy.sparse.coo_array((rng.random(3000), rng.integers(shape, size=(3000, 2)).T), shape)
    tracemalloc.start()
    try:
        fit = run_briefly(name, X, 2, max_iter=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_sound(fit, shape, 2)
    assert peak < min(5e7, shape[0] * shape[1])  # Even one byte for each entry is too much.


def test_float32_does_not_stop_early_on_a_large_baseline():
    X = (counts(200, 300, 4) + 1000).astype(np.float32)
    dense, sparse = (fastnmf.nmf(A, 5, random_state=0) for A in (X, scipy.sparse.csr_array(X)))
    assert sparse.objective < 1.05 * dense.objective
