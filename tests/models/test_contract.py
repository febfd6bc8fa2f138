"""What every iterative model promises."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from helpers import MODELS, assert_close, assert_identical, assert_sound, counts, start_for

import fastnmf


@pytest.fixture(params=MODELS)
def model(request):
    return partial(MODELS[request.param], random_state=0)


@pytest.fixture(params=[np.asarray, scipy.sparse.csc_array], ids=["dense", "sparse"])
def storage(request):
    return request.param


@pytest.fixture
def short(model):
    return partial(model, max_iter=20, tol=0)


def test_the_result(model, storage, dtype):
    X = counts().astype(dtype)
    fit = model(storage(X), 3)
    assert_sound(fit, X.shape, 3)
    assert fit.W.dtype == fit.H.dtype == fit.reconstruct().dtype == dtype
    assert fit.converged
    assert fit.objective == fit.history[-1]
    assert np.all(np.diff(fit.history) <= 1e-5 * abs(fit.objective)) or fit.model == "lnmf"
    error = np.sum((X - fit.reconstruct()) ** 2, dtype=float) / np.sum(X**2, dtype=float)
    assert fit.explained_variance == pytest.approx(1 - error, abs=1e-5)
    assert np.all(np.diff(fit.W.sum(axis=0) * fit.H.sum(axis=1)) <= 0)
    with pytest.raises(TypeError):
        _, _ = fit
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.W = None


def test_empty_rows_and_columns_give_zeros(model, storage, dtype):
    X = counts().astype(dtype)
    X[[0, 7]], X[:, [3, -1]] = 0, 0
    fit = model(storage(X), 3)
    assert_sound(fit, X.shape, 3)
    assert not fit.W[[0, 7]].any()
    assert not fit.H[:, [3, -1]].any()


DEGENERATE = {
    "all zero": (np.zeros((6, 5)), 2),
    "one entry": (np.ones((1, 1)), 1),
    "one row": (counts()[1:2], 2),
    "one column": (counts()[:, :1], 2),
    "rank above the shape": (counts(5, 4), 9),
    "duplicates": (np.tile(counts(8, 2), (2, 5)), 4),
    "constant": (np.full((7, 9), 3.0), 3),
    "one nonzero": (np.eye(6, 5) * (np.arange(5) == 2), 2),
}


@pytest.mark.filterwarnings("ignore::fastnmf.ConvergenceWarning")
@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("init", ["random", "nndsvd", "snpa"])
def test_degenerate_input_gives_a_finite_fit(model, case, init, storage, dtype):
    X, rank = DEGENERATE[case]
    fit = model(storage(X.astype(dtype)), rank, init=init, max_iter=100)
    assert_sound(fit, X.shape, rank)
    assert np.isfinite(fit.transform(storage(X.astype(dtype)))).all()
    assert X.any() or not fit.reconstruct().any()


@pytest.mark.parametrize("init", [None, "nndsvd"])
def test_units_do_not_matter(short, init, storage, dtype):
    X = counts().astype(dtype)
    expected = short(X, 3, init=init)
    for exponent in (-30, 30) if dtype == np.float64 else (-12, 12):
        fit = short(storage(X * dtype(10.0**exponent)), 3, init=init)
        tolerance = 1e-7 if dtype == np.float64 else 2e-3
        assert_close(fit.reconstruct(), expected.reconstruct() * 10.0**exponent, tolerance)


def test_the_stop_is_free_of_units(model):
    assert model(counts() * 2.0**-100, 3).n_iter == model(counts() * 2.0**100, 3).n_iter


def test_subnormal_entries(short, dtype):
    X = counts().astype(dtype)
    dusted = np.where(X == 0, 5 * np.finfo(dtype).smallest_subnormal, X)
    assert_identical(short(dusted, 3), short(X, 3))


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN: fill"), (np.inf, "infinite: replace"), (-1, "negative")]
)
@pytest.mark.parametrize("shape", [(30, 24), (300, 700)])
def test_a_bad_entry_is_named(model, value, message, shape, storage, dtype):
    X = counts(*shape).astype(dtype)
    X[11, 5] = X[12, 2] = value
    with pytest.raises(ValueError, match=rf"X\[11, 5\] is {message}"):
        model(storage(X), 3)


def test_the_form_of_the_array_does_not_matter(short, tmp_path):
    X = np.minimum(counts(), 255)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    forms = [
        *(X.astype(kind) for kind in ("u1", "i8", ">f8", "f2", "g", object)),
        X.tolist(),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.broadcast_to(X, X.shape),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.ma.array(X),
        unaligned,
    ]
    expected = short(X, 3)
    for form in forms:
        assert_identical(short(form, 3), expected)
        assert np.array_equal(form, X)
    assert_identical(short(X > 9, 3), short((X > 9).astype(float), 3))


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"rank": True},
        {"rank": 10**9},
        {"max_iter": 0},
        {"tol": -1},
        {"tol": np.nan},
        {"n_init": 0},
        {"n_init": 2, "init": "nndsvd"},
        {"init": "best"},
        {"init": np.ones((30, 3))},
        {"init": (np.ones((30, 2)), np.ones((3, 24)))},
        {"init": (np.ones((30, 3)), -np.ones((3, 24)))},
        {"random_state": "a"},
        {"n_threads": 0},
        {"progress": "yes"},
        {"callback": 3},
        {"unheard_of": 1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_argument_is_named(model, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        model(counts(), **{"rank": 3} | options)


@pytest.mark.parametrize(
    "X", [np.ones(5), np.ones((0, 3)), np.ones((2, 2), complex), [["a"]], None]
)
def test_what_is_not_a_matrix_is_refused(model, X):
    with pytest.raises((TypeError, ValueError), match="X must"):
        model(X, 1)


def test_a_size_that_memory_cannot_hold_is_refused(model):
    with pytest.raises((MemoryError, ValueError)):
        model(np.broadcast_to(1.0, (10**7, 10**7)), 2)


def test_a_given_start_is_left_alone_and_keeps_its_order(model):
    X = counts()
    first = model(X, 3)
    start = first.W[:, ::-1].copy(), first.H[::-1].copy()
    fit = model(X, 3, init=start)
    assert np.array_equal(start[0], first.W[:, ::-1])
    assert np.array_equal(start[1], first.H[::-1])
    assert_close(fit.W, start[0], 0.1)


def test_a_dead_component_recovers_unless_the_solver_is_a_published_one(model):
    X = counts()
    W, H = start_for(X, 3)
    W[:, 1], H[1], W[:9, 0] = 0, 0, 0
    fit = model(X, 3, init=(W, H), max_iter=1000, tol=0)
    if fit.params.get("solver") in ("mu", "per-factor"):
        assert not fit.W[W == 0].any()
        assert not fit.H[H == 0].any()
        return
    assert fit.explained_variance > model(X, 3).explained_variance - 0.005


def test_reaching_max_iter_warns_once(model):
    with pytest.warns(fastnmf.ConvergenceWarning, match="max_iter") as caught:
        fit = model(counts(), 3, max_iter=2, n_init=3)
    assert (len(caught), fit.converged, fit.n_iter) == (1, False, 2)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("make", [int, np.random.default_rng, np.random.RandomState])
def test_a_seed_gives_the_same_bits_at_any_thread_count(model, storage, make):
    X = storage(counts(150, 700))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    fits = [
        model(X, 5, init="random", n_init=3, max_iter=40, tol=0, random_state=make(7), n_threads=n)
        for n in (1, 3)
    ]
    assert_identical(*fits)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_restarts_keep_the_best(short):
    ends = []
    fit = short(counts(), 5, n_init=4, callback=lambda f: ends.append((f.n_iter, f.objective)))
    ends = [objective for n_iter, objective in ends if n_iter == 20]
    assert len(set(ends)) == 4
    assert fit.objective == min(ends) or fit.model == "lnmf"  # which refits H last


def test_a_callback_can_stop_the_fit(model):
    seen = []
    fit = model(counts(), 3, callback=lambda fit: seen.append(fit) or len(seen) == 2)
    assert fit.n_iter == seen[1].n_iter
    assert_close(np.sort(fit.W), np.sort(seen[1].W), 0)
    assert seen[0].n_iter < fit.n_iter
    assert not np.array_equal(seen[0].W, fit.W)


def test_fits_in_python_threads_agree(short):
    X = counts(150, 700)
    with ThreadPoolExecutor(4) as pool:
        for fit in pool.map(lambda _: short(X, 4), range(4)):
            assert_identical(fit, short(X, 4))


def test_transform(model):
    X = counts()
    fit = model(X, 3)
    W, H = fit.W.copy(), fit.H.copy()
    encoded = fit.transform(X)
    assert_close(encoded, H, 0.05)
    assert_close(fit.transform(X[:, 5:6]), encoded[:, 5:6], 1e-7)
    assert np.array_equal(fit.W, W)
    assert np.array_equal(fit.H, H)
    with pytest.raises(ValueError, match="30 rows"):
        fit.transform(X.T)


def test_a_run_that_ends_in_its_draft_keeps_its_objective(model):
    seen = []
    fit = model(counts(200, 520), 5, callback=lambda f: seen.append(f.objective) or len(seen) == 3)
    assert fit.objective == pytest.approx(seen[-1], 1e-3) or fit.model == "lnmf"
