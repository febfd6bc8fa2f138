"""What every iterative model promises. A model is tested here as soon as it is registered.

tests/data compares its fits of sparse and Dask input with the dense one. tests/results saves it.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from helpers import (
    MODELS,
    VARIANTS,
    assert_close,
    assert_identical,
    assert_sound,
    counts,
    drafting,
    fills_empty_columns,
    run_briefly,
    spy,
    start_for,
    ties_columns,
)
from reference import objectives

import fastnmf
from fastnmf._data.source import MemorySource

STORAGE = {"dense": np.asarray, "sparse": scipy.sparse.csc_array}


class Case(NamedTuple):
    """A model, and how X reaches it. With "draft", X is float64 and is first fitted in float32."""

    name: str
    storage: str
    arithmetic: str

    @property
    def dtype(self):
        return np.float32 if self.arithmetic == "float32" else np.float64

    @property
    def rounding(self):
        """How far an objective may be from its exact value, as a share of it."""
        return 1e-9 if self.arithmetic == "float64" else 1e-4

    def stored(self, X):
        return STORAGE[self.storage](X.astype(self.dtype))

    def fit(self, X, rank, **options):
        return MODELS[self.name](self.stored(X), rank, **{"random_state": 0} | options)

    def short(self, X, rank, **options):
        return self.fit(X, rank, **{"max_iter": 20, "tol": 0} | options)


def cases():
    """Each model meets both kinds of storage and both dtypes, and it drafts if it can."""
    for name in MODELS:
        first, second = ("sparse", "dense") if name in VARIANTS else ("dense", "sparse")
        yield Case(name, first, "draft" if can_draft(name) else "float64")
        yield Case(name, second, "float32")
    yield Case("nsnmf", "sparse", "float64")
    yield Case("nmf-frobenius", "dense", "float64")


def can_draft(name):
    return run_briefly(name, counts(), 2)._model.method.drafts


@pytest.fixture(params=list(cases()), ids="-".join)
def case(request):
    with drafting() if request.param.arithmetic == "draft" else nullcontext():
        yield request.param


def test_only_the_draft_cases_draft(case):
    with spy(MemorySource, "store_rounded") as store_rounded:
        case.short(counts(), 3)
    assert store_rounded.called == (case.arithmetic == "draft")


def test_the_result(case):
    X = counts()
    fit = case.fit(X, 3)
    assert_sound(fit, X.shape, 3)
    assert fit.W.dtype == fit.H.dtype == fit.reconstruct().dtype == case.dtype
    assert fit.converged
    assert (fit.settled.shape, fit.settled.dtype) == ((3,), bool)
    assert fit.objective == fit.history[-1]
    error = np.sum((X - fit.reconstruct()) ** 2)
    variation = np.sum((X - X.mean(axis=1, keepdims=True)) ** 2)
    assert fit.explained_variance == pytest.approx(1 - error / np.sum(X**2), abs=1e-5)
    assert fit.explained_variation == pytest.approx(1 - error / variation, abs=1e-5)
    assert np.all(np.diff(fit.W.sum(axis=0) * fit.H.sum(axis=1)) <= 0)
    with pytest.raises(TypeError):
        _, _ = fit
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.W = None


def test_the_history_is_true_and_never_rises(case):
    X, seen = counts(), []
    fit = case.fit(X, 4, max_iter=150, tol=0, callback=seen.append)
    assert [each.n_iter for each in seen] == fit.history_iter[1:].tolist()
    if fit.model not in objectives.FORMULAS:
        pytest.skip(f"tests/reference/objectives.py has no formula for {fit.model}")
    values = np.array([objectives.of_fit(X, each) for each in [*seen[:-1], fit]])
    np.testing.assert_allclose(fit.history[1:], values, rtol=case.rounding)
    if fit.model != "lnmf":  # Its iteration minimises nothing.
        assert np.all(np.diff(values) <= case.rounding * abs(values[1:]))


def test_no_stage_rewrites_the_history(case):
    seen = []
    fit = case.fit(counts(), 3, callback=seen.append)
    if fit.model == "lnmf":  # The last entry is that of the refitted H.
        seen.pop()
    for earlier in seen:
        length = len(earlier.history)
        assert np.array_equal(earlier.history, fit.history[:length])
        assert np.array_equal(earlier.history_iter, fit.history_iter[:length])


def test_empty_rows_and_columns_give_zeros(case):
    X = counts()
    X[[0, 7]] = 0
    X[:, [3, -1]] = 0
    fit = case.fit(X, 3)
    assert_sound(fit, X.shape, 3)
    assert not fit.W[[0, 7]].any()
    assert not fit.H[:, [3, -1]].any() or fills_empty_columns(case.name)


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


def check_degenerate(case, init):
    for X, rank in DEGENERATE.values():
        fit = case.fit(X, rank, init=init, max_iter=40)
        assert_sound(fit, X.shape, rank)
        assert np.isfinite(fit.transform(case.stored(X))).all()
        assert X.any() or not fit.reconstruct().any()


@pytest.mark.filterwarnings("ignore::fastnmf.ConvergenceWarning")
def test_degenerate_input_gives_a_finite_fit(case):
    check_degenerate(case, None)


@pytest.mark.filterwarnings("ignore::fastnmf.ConvergenceWarning")
@pytest.mark.parametrize("init", ["random", "nndsvd", "snpa"])
@pytest.mark.parametrize(
    "case",
    [
        Case("nsnmf", "dense", "draft"),
        Case("nmf-frobenius", "sparse", "float32"),
        Case("minvol", "dense", "float64"),
    ],
    ids="-".join,
    indirect=True,
)
def test_degenerate_input_gives_a_finite_fit_from_any_start(case, init):
    check_degenerate(case, init)


def test_units_do_not_matter(case):
    X = counts()
    expected = case.short(X, 3).reconstruct()
    is_double = case.dtype == np.float64
    for scale in (1e-30, 1e30) if is_double else (1e-12, 1e12):
        fit = case.short(X * scale, 3)
        assert_close(fit.reconstruct(), expected * scale, 1e-7 if is_double else 2e-3)


def test_the_stop_is_free_of_units(case):
    small, large = (case.fit(counts() * scale, 3) for scale in (2.0**-40, 2.0**40))
    assert small.n_iter == large.n_iter


def test_subnormal_entries(case):
    X = counts()
    dusted = np.where(X == 0, 5 * np.finfo(case.dtype).smallest_subnormal, X)
    dense = case._replace(storage="dense")  # Sparse storage would hold more entries.
    assert_identical(dense.short(dusted, 3), dense.short(X, 3))


def test_a_bad_entry_is_named(case):
    for value, message in [(np.nan, "NaN: fill"), (np.inf, "infinite: replace"), (-1, "negative")]:
        X = counts()
        X[11, 5] = X[12, 2] = value
        with pytest.raises(ValueError, match=rf"X\[11, 5\] is {message}"):
            case.fit(X, 3)


def test_the_input_is_left_alone(case):
    X = case.stored(counts())
    run_briefly(case.name, X, 3).transform(X)
    assert abs(X - counts()).max() == 0


@pytest.mark.parametrize("name", MODELS)
def test_what_cannot_be_fitted_is_refused(name):
    with pytest.raises(ValueError, match="rank"):
        MODELS[name](counts(), 10**9)
    with pytest.raises(TypeError, match="unheard_of"):
        MODELS[name](counts(), 3, unheard_of=1)
    with pytest.raises(ValueError, match="X must"):
        MODELS[name](np.ones(5), 1)
    with pytest.raises((MemoryError, ValueError)):
        MODELS[name](np.broadcast_to(1.0, (10**7, 10**7)), 2)


def test_a_given_start_is_left_alone_and_keeps_its_order(case):
    X = counts()
    first = case.fit(X, 3)
    start = first.W[:, ::-1].copy(), first.H[::-1].copy()
    fit = case.fit(X, 3, init=start)
    assert np.array_equal(start[0], first.W[:, ::-1])
    assert np.array_equal(start[1], first.H[::-1])
    assert_close(fit.W, start[0], 0.1)


def test_a_dead_component_recovers_unless_the_solver_is_a_published_one(case):
    X = counts()
    W, H = start_for(X, 3)
    W[:, 1] = H[1] = W[:9, 0] = 0
    fit = case.fit(X, 3, init=(W, H), max_iter=400, tol=0)
    if fit.params.get("solver") in ("mu", "per-factor"):
        assert not fit.W[W == 0].any()
        assert not fit.H[H == 0].any()
    else:
        assert fit.explained_variance > case.fit(X, 3).explained_variance - 0.005


def test_reaching_max_iter_warns_once(case):
    with pytest.warns(fastnmf.ConvergenceWarning, match="max_iter") as caught:
        fit = case.fit(counts(), 3, max_iter=2, n_init=3)
    assert (len(caught), fit.converged, fit.n_iter) == (1, False, 2)
    assert caught[0].filename == __file__


def test_a_seed_gives_the_same_bits_at_any_thread_count(case):
    X = counts(100, 700)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert_identical(*(case.short(X, 5, max_iter=5, n_threads=count) for count in (1, 2)))
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_restarts_keep_the_best(case):
    seen = []
    fit = case.short(counts(), 5, n_init=4, max_iter=21, callback=seen.append)
    last = 20 if case.arithmetic == "draft" else 21  # Only the best draft gets the last iteration.
    ends = [each.objective for each in seen if each.n_iter == last]
    assert len(set(ends)) == 4
    assert fit.history[fit.history_iter == last] == min(ends) or fit.model == "lnmf"


def test_a_callback_can_stop_the_fit(case):
    seen = []
    fit = case.fit(
        counts(), 4, init="random", callback=lambda fit: seen.append(fit) or len(seen) == 2
    )
    assert len(seen) == 2
    assert seen[0].n_iter < seen[1].n_iter == fit.n_iter
    assert not np.array_equal(seen[0].W, seen[1].W)
    tolerance = 1e-4 if case.arithmetic == "draft" else 0
    assert_close(np.sort(fit.W), np.sort(seen[1].W), tolerance)
    assert fit.objective == pytest.approx(seen[1].objective, 1e-3) or fit.model == "lnmf"


def test_fits_in_python_threads_agree(case):
    X = counts(60, 200)
    expected = case.short(X, 4, max_iter=5)
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: case.short(X, 4, max_iter=5), range(3)):
            assert_identical(fit, expected)


def test_transform(case):
    X = counts()
    fit = case.fit(X, 3)
    W, H = fit.W.copy(), fit.H.copy()
    encoded = fit.transform(case.stored(X))
    assert_close(encoded, H, 0.05)
    if not ties_columns(case.name):
        alone = fit.transform(case.stored(X[:, 5:6]))
        assert_close(alone, encoded[:, 5:6], 1e-7 if case.dtype == np.float64 else 1e-2)
    assert np.array_equal(fit.W, W)
    assert np.array_equal(fit.H, H)
    with pytest.raises(ValueError, match="30 rows"):
        fit.transform(X.T)
