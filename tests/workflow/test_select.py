"""The choice of rank and theta."""

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close, counts
from peak import peak_memory

import fastnmf
from fastnmf._workflow.held_out import draw_folds


def test_select_finds_the_rank_of_poisson_counts():
    found = 0
    for rank in range(3, 13):
        X = counts(120, 80, rank, seed=rank, mean=10)
        found += fastnmf.select(X, range(rank - 2, rank + 3), 0, random_state=0).rank == rank
    assert found >= 9


def test_select_follows_its_rule_on_any_storage():
    X = counts(60, 50, 3, mean=3) + np.random.default_rng(0).poisson(2, (60, 50))
    X[7] = X[:, 9] = 0
    dense, sparse = (
        fastnmf.select(form, [3, 4, 5], [0, 0.4, 0.99], random_state=0)
        for form in (X, scipy.sparse.csr_array(X))
    )
    assert_close(sparse.table["held_out_loss"], dense.table["held_out_loss"], 1e-6)
    assert (dense.rank, dense.theta) == (4, 0.4)  # three parts and the background
    assert np.all(np.diff(dense.table["sparseness_h"][3:6]) > 0)
    assert "rank 4, theta 0.4" in repr(dense)


def test_select_forms_no_dense_array(rng):
    shape = 30000, 20000
    X = scipy.sparse.coo_array((np.ones(9000), rng.integers(shape, size=(9000, 2)).T), shape)
    result, peak = peak_memory(lambda: fastnmf.select(X, 2, 0, n_runs=2, max_iter=5, tol=0))
    assert np.isfinite(result.table.tolist()).all()
    assert peak < 3e7


def test_the_held_out_loss_is_a_mean_over_observed_entries(rng):
    X = counts(200, 100)
    whole, half = (
        fastnmf.select(X, 3, 0, mask=rng.random(X.shape) < p, random_state=0) for p in (1, 0.5)
    )
    assert half.table["held_out_loss"] == pytest.approx(whole.table["held_out_loss"], 0.15)


def test_select_takes_a_mask_and_names_a_bad_entry():
    X = counts(60, 50)
    X[11, 40] = np.nan
    assert fastnmf.select(X, [2, 3, 4], 0, mask=~np.isnan(X), random_state=0).rank == 3
    with pytest.raises(ValueError, match=r"X\[11, 40\]"):
        fastnmf.select(X)


def test_noise_has_rank_1(rng):
    X = rng.poisson(rng.lognormal(2, 1.5, (100, 1)) * rng.gamma(5, 0.2, (100, 40)))
    choice = fastnmf.select(X, thetas=[0, 0.5], random_state=0)
    assert (choice.rank, choice.theta, choice.range_ended) == (1, 0, False)


@pytest.mark.parametrize(
    ("ranks", "advice"),
    [([1, 2, 3], "larger"), ([4, 5, 6], "smaller"), ([3, 4, 5], None), ([3], None)],
)
def test_the_result_says_when_the_range_ended_first(ranks, advice):
    choice = fastnmf.select(counts(80, 60, 4), ranks, 0, random_state=0)
    assert choice.range_ended == (advice is not None)
    for word in ("larger", "smaller"):
        assert (f"try {word} ranks" in repr(choice)) == (word == advice)


@pytest.mark.filterwarnings("ignore::fastnmf.ConvergenceWarning")  # at ranks that are too high
def test_one_heavy_column_does_not_decide_the_rank(rng):
    X = counts(96, 30, 4)
    X[:, 0] = rng.poisson(rng.gamma(0.2, 2e4, 96))
    ranks = {fastnmf.select(X, range(2, 8), 0, random_state=seed).rank for seed in range(3)}
    assert ranks <= {4, 5, 6}  # four components and the heavy column's, give or take one


@pytest.mark.filterwarnings("ignore::fastnmf.ConvergenceWarning")  # at ranks that are too high
def test_the_seeds_agree_on_the_breast_cancers(real):
    X = real("breast21_sbs96")["X"]
    ranks = {fastnmf.select(X, range(3, 9), 0, random_state=seed).rank for seed in range(3)}
    assert ranks <= {4, 5, 6}


def test_every_fold_gets_its_share_of_the_heavy_rows_and_columns(rng):
    row_sums, column_sums = rng.permutation(50), rng.permutation(23)
    rows, columns = draw_folds(row_sums, column_sums, 5, seed=0)
    assert sorted(rows[row_sums >= 44]) == list(range(6))
    assert sorted(columns[column_sums >= 18]) == list(range(5))
    assert set(np.bincount(columns)) == {4, 5}


@pytest.mark.parametrize(("n", "n_folds"), [(3, 3), (21, 10), (30, 5)])
def test_few_columns_get_more_folds(n, n_folds):
    default, given = (
        fastnmf.select(counts(20, n), 1, 0, n_runs=n_runs, random_state=0).table
        for n_runs in (None, n_folds)
    )
    assert np.array_equal(default, given)


def test_columns_of_zeros_are_not_scored():
    X = counts(60, 50)
    plain, padded = (
        fastnmf.select(form, 3, 0, random_state=0).table["held_out_loss"]
        for form in (X, np.hstack([X, np.zeros_like(X)]))
    )
    assert padded == pytest.approx(plain, 0.02)
    with pytest.raises(ValueError, match="all zero"):
        fastnmf.select(np.zeros_like(X))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_change_no_choice(scale, dtype):
    X = counts(40, 30).astype(dtype)
    plain, scaled = (fastnmf.select(form, [2, 3, 4], 0, random_state=0) for form in (X, X * scale))
    assert scaled.rank == plain.rank == 3
    assert_close(scaled.table["held_out_loss"] / scale, plain.table["held_out_loss"], 0.02)
