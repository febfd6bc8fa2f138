"""The scores of how well runs agree."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist

from fastnmf._workflow.agreement import cophenetic


@pytest.mark.parametrize("distinct", [3, 16, 17, 70])
def test_the_cophenetic_correlation_is_scipys(distinct, rng):
    # Each row sets a group of columns apart. Many rows make ties, and so a choice of tree, rare.
    groups = rng.random((60, distinct)) < 0.3
    votes = np.repeat(groups, rng.integers(1, 900, 60), axis=0).astype(np.uint16)
    votes = votes[:, rng.permutation(np.repeat(np.arange(distinct), rng.integers(1, 4, distinct)))]
    distances = pdist(votes.T, "hamming")
    expected = cophenet(linkage(distances, "average"), distances)[0]
    assert cophenetic(votes) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "votes", [[[0]], [[0, 1]], [[0, 0, 0]], [[0, 1, 2]] * 7, [[0, 0, 1, 1, 2]] * 3]
)
def test_runs_that_agree_have_a_cophenetic_correlation_of_1(votes):
    assert cophenetic(np.array(votes, np.uint16)) == 1
