"""consensus and select."""

import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.sparse
from helpers import MODELS, assert_close, counts
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import silhouette_score

import fastnmf
from fastnmf._base.seeds import draw_seeds
from fastnmf.datasets import make_counts


def agreement(labels, truth):
    table = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(table, (labels, truth), 1)
    return table[linear_sum_assignment(-table)].sum()


@pytest.mark.parametrize("name", MODELS)
def test_consensus_finds_the_kinds_of_sample(name):
    X, W, _ = make_counts((80, 30), 3, random_state=0)
    result = fastnmf.consensus(X, 3, 4, model=MODELS[name], random_state=0)
    assert agreement(result.labels, np.arange(30) % 3) >= 29
    assert agreement(result.labels, result.H.argmax(axis=0)) >= 29
    assert result.best.objective == result.objectives.min()
    assert name == "lnmf" or fastnmf.metrics.spectral_angles(result.W, W).max() < 15
    assert name == "lnmf" or result.stability.min() > 0.98


def test_the_scores_are_those_of_the_consensus_matrix():
    result = fastnmf.consensus(counts(30, 50, 2), 5, 8, theta=0, random_state=0)
    C = np.mean(result.votes[:, :, None] == result.votes[:, None], axis=0)
    assert np.array_equal(result.matrix(), C)
    assert 0.3 < result.dispersion == pytest.approx(np.mean(4 * (C - 0.5) ** 2))
    assert result.silhouette == pytest.approx(
        silhouette_score(1 - C, result.labels, metric="precomputed")
    )
    assert 0.5 < result.cophenetic < 1
    assert result.stability.min() < 0.99
    assert_close(result.W.sum(axis=0), np.ones(5), 1e-12)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_runs_that_share_x_are_those_of_single_fits(kind):
    X = kind(counts(300, 500))  # large enough for a draft
    result = fastnmf.consensus(X, 4, 3, random_state=0, n_jobs=2)
    alone = [fastnmf.nsnmf(X, 4, random_state=seed).objective for seed in draw_seeds(0, 3)]
    assert np.array_equal(result.objectives, alone)


def test_the_workers_change_no_result():
    X = counts(200, 300)
    results = [fastnmf.consensus(X, 4, 4, random_state=0, n_jobs=n, n_threads=3) for n in (1, 3)]
    with joblib.parallel_config("loky", n_jobs=2):
        results.append(fastnmf.consensus(X, 4, 4, random_state=0))
    for result in results[1:]:
        assert np.array_equal(result.objectives, results[0].objectives)
        assert np.array_equal(result.H, results[0].H)


@pytest.mark.parametrize("rank", [2, 3])
def test_golub(real, rank):
    data = real("golub")
    classes = data["labels"] if rank == 3 else data["labels"] == "AML"
    result = fastnmf.consensus(data["X"], rank, 20, random_state=0)
    assert agreement(result.labels, np.unique(classes, return_inverse=True)[1]) >= 36
    assert result.cophenetic > 0.99


def peak_memory(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_consensus_of_many_columns_forms_no_square_matrix():
    X = make_counts((12, 100000), 2, mean=30, random_state=1).X
    result, peak = peak_memory(lambda: fastnmf.consensus(X, 2, 3, random_state=0))
    assert agreement(result.labels, np.arange(100000) % 2) > 95000
    assert peak < 3e8


@pytest.mark.parametrize("call", [fastnmf.consensus, fastnmf.select])
def test_unconverged_runs_warn_once(call):
    with pytest.warns(fastnmf.ConvergenceWarning, match="runs did not") as caught:
        call(counts(), 2, max_iter=2)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "options", [{"model": "snpa"}, {"init": "nndsvd"}, {"n_runs": 0}, {"alpha": 1}]
)
def test_consensus_names_a_bad_argument(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.consensus(counts(), 2, **options)


def test_select_finds_the_rank_of_poisson_counts():
    found = 0
    for rank in range(3, 13):
        X = counts(120, 80, rank, seed=rank, mean=10)
        found += fastnmf.select(X, range(rank - 2, rank + 3), (0, 0.5), random_state=0).rank == rank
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
