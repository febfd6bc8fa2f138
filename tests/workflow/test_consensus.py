"""Consensus over restarts."""

import numpy as np
import pytest
import scipy.sparse
from helpers import MODELS, assert_close, counts
from peak import peak_memory
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import silhouette_score

import fastnmf
from fastnmf._base.seeds import draw_seeds
from fastnmf._workflow.agreement import cophenetic, silhouette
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
    short = {"max_iter": 50, "tol": 0}
    result = fastnmf.consensus(X, 4, 3, random_state=0, n_jobs=2, **short)
    alone = [
        fastnmf.nmf(X, 4, init="random", random_state=seed, **short) for seed in draw_seeds(0, 3)
    ]
    assert np.array_equal(result.objectives, [fit.objective for fit in alone])


@pytest.mark.parametrize("rank", [2, 3])
def test_golub(real, rank):
    data = real("golub")
    classes = data["labels"] if rank == 3 else data["labels"] == "AML"
    result = fastnmf.consensus(data["X"], rank, 20, random_state=0)
    assert agreement(result.labels, np.unique(classes, return_inverse=True)[1]) >= 36
    assert result.cophenetic > 0.99


def test_consensus_of_many_columns_forms_no_square_matrix():
    X = make_counts((12, 100000), 2, mean=30, random_state=1).X
    result, peak = peak_memory(lambda: fastnmf.consensus(X, 2, 3, random_state=0))
    assert agreement(result.labels, np.arange(100000) % 2) > 95000
    assert peak < 3e8


@pytest.mark.parametrize(
    "options", [{"model": "snpa"}, {"init": "nndsvd"}, {"n_runs": 0}, {"alpha": 1}]
)
def test_consensus_names_a_bad_argument(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.consensus(counts(), 2, **options)


def test_the_model_is_plain_nmf_unless_theta_or_a_model_is_given():
    def best(**options):
        return fastnmf.consensus(counts(), 2, 2, random_state=0, **options).best

    assert best().model == "nmf"
    assert best(loss="frobenius").params["loss"] == "frobenius"
    assert (best(theta=0.3).model, best(theta=0.3).params["theta"]) == ("nsnmf", 0.3)
    assert best(model="nsnmf").params["theta"] == 0.5


def test_a_weak_signature_survives_the_default_consensus(real):
    X = real("breast21_sbs96")["X"]
    result = fastnmf.consensus(X, 5, 4, random_state=0)
    assert result.H.sum(axis=1).min() > 0.01 * X.sum()


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", MODELS)
def test_columns_of_zeros_have_no_cluster_and_no_part_in_the_scores(name, kind):
    X = counts(20, 30, 2) + 20  # or a penalty could empty a faint column too
    is_empty = np.arange(30) % 3 == 0
    X[:, is_empty] = 0
    options = {"max_iter": 20, "tol": 0, "random_state": 0}
    result = fastnmf.consensus(kind(X), 4, 4, model=MODELS[name], **options)
    assert np.array_equal(result.labels == -1, is_empty)
    assert np.all(result.votes[:, is_empty] == -1)
    assert not result.matrix()[is_empty].any()
    C = result.matrix(~is_empty)
    assert result.dispersion == pytest.approx(np.mean(4 * (C - 0.5) ** 2))
    assert result.cophenetic == cophenetic(result.votes[:, ~is_empty])
    assert result.silhouette == silhouette(result.votes[:, ~is_empty], result.labels[~is_empty], 4)


@pytest.mark.parametrize("model", ["minvol", "sqrt_minvol"])
def test_a_column_of_zeros_has_no_cluster_when_abundances_sum_to_1(model):
    X = counts()
    X[:, 5] = 0
    result = fastnmf.consensus(
        X, 3, 3, model=model, constraint="sum=1", max_iter=20, tol=0, random_state=0
    )
    assert np.flatnonzero(result.labels == -1).tolist() == [5]


def test_a_column_that_is_all_missing_has_no_cluster():
    X = counts()
    mask = np.ones(X.shape, bool)
    mask[:, 5] = False
    labels = fastnmf.consensus(X, 3, 3, mask=mask, random_state=0).labels
    assert np.flatnonzero(labels == -1).tolist() == [5]


def test_a_matrix_of_zeros_has_no_scores():
    result = fastnmf.consensus(np.zeros((5, 4)), 2, 3)
    assert result.labels.tolist() == [-1] * 4
    assert np.isnan([result.cophenetic, result.dispersion, result.silhouette]).all()
