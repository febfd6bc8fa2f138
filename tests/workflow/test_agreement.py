"""The scores of how well runs agree."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

from fastnmf._workflow.agreement import (
    consensus_matrix,
    cophenetic,
    dispersion,
    majority,
    renumber,
    silhouette,
)


@pytest.mark.parametrize("distinct", [3, 16, 17, 70])
def test_the_cophenetic_correlation_is_scipys(distinct, rng):
    # Each row sets a group of columns apart. Many rows make ties, and so a choice of tree, rare.
    groups = rng.random((60, distinct)) < 0.3
    votes = np.repeat(groups, rng.integers(1, 900, 60), axis=0).astype(np.int16)
    votes = votes[:, rng.permutation(np.repeat(np.arange(distinct), rng.integers(1, 4, distinct)))]
    distances = pdist(votes.T, "hamming")
    expected = cophenet(linkage(distances, "average"), distances)[0]
    assert cophenetic(votes) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "votes", [[[0]], [[0, 1]], [[0, 0, 0]], [[0, 1, 2]] * 7, [[0, 0, 1, 1, 2]] * 3]
)
def test_runs_that_agree_have_a_cophenetic_correlation_of_1(votes):
    assert cophenetic(np.array(votes, np.int16)) == 1


def test_a_column_without_a_vote_falls_with_no_other(rng):
    votes = rng.integers(-1, 3, (9, 40), np.int16)
    labels = rng.integers(3, size=40)
    C = np.mean((votes[:, :, None] == votes[:, None]) & (votes[:, None] >= 0), axis=0)
    distances = 1 - C
    np.fill_diagonal(distances, 0)
    assert np.array_equal(consensus_matrix(votes), C)
    assert dispersion(votes, 3) == pytest.approx(np.mean(4 * (C - 0.5) ** 2))
    assert silhouette(votes, labels, 3) == pytest.approx(
        silhouette_score(distances, labels, metric="precomputed")
    )


def test_no_cluster_is_a_vote_like_the_others():
    votes = np.array([[-1, -1, 0], [-1, 1, 0], [1, 1, 1], [-1, -1, -1]], np.int16)
    assert majority(votes, 2).tolist() == [-1, 1, 0]
    assert renumber(np.array([0, -1, 2, 1]), np.array([2, 0, 1])).tolist() == [1, -1, 0, 2]
