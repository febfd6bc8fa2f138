"""How well repeated fits agree: in their components, and in how they group the columns."""

from collections.abc import Sequence

import numpy as np

from fastnmf._typing import Array
from fastnmf.metrics import _directions, match_components

SAMPLE = 2000  # columns that a consensus matrix is formed on, at most


def align(bases: Sequence[Array], reference: Array) -> tuple[Array, list[Array], Array]:
    """Return the median of the matched bases, each one's order, and each component's stability.

    Stability is the mean cosine between a median column and the columns that were matched to it.
    """
    for _ in range(2):  # the median is a better reference than any one run
        orders = [match_components(W, reference) for W in bases]
        stack = np.array([W[:, order] for W, order in zip(bases, orders, strict=True)])
        reference = np.median(stack, axis=0)
        disputed = ~reference.any(axis=0)
        reference[:, disputed] = stack[:, :, disputed].mean(axis=0)
    centre = _directions(reference)
    cosines = [np.sum(_directions(W) * centre, axis=0) for W in stack]
    return reference, orders, np.minimum(np.mean(cosines, axis=0, dtype=np.float64), 1)


def consensus_matrix(votes: Array) -> Array:
    """Return the share of runs in which two columns fall together. `votes` is runs x columns."""
    together = np.zeros((votes.shape[1], votes.shape[1]), np.min_scalar_type(len(votes)))
    for run in votes:
        together += run[:, None] == run
    return together / len(votes)


def sample(n: int) -> Array:
    """Return all of n indices, or a fixed sample of them if they are too many for a matrix."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, SAMPLE), replace=False))


def cophenetic(votes: Array) -> float:
    """Return the correlation of the distances 1 - C with those of their average-linkage tree."""
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    distances = squareform(1 - consensus_matrix(votes[:, sample(votes.shape[1])]))
    if len(distances) < 2 or np.ptp(distances) == 0:
        return 1.0  # a tree reproduces equal distances exactly
    return float(cophenet(linkage(distances, "average"), distances)[0])


def _table(first: Array, second: Array, rank: int) -> Array:
    return np.bincount(first.astype(int) * rank + second, minlength=rank**2).reshape(rank, rank)


def dispersion(votes: Array, rank: int) -> float:
    """Return the mean of 4 (C - 1/2)^2, from the tables of counts between pairs of runs."""
    n_runs, n = votes.shape
    pairs = np.zeros((n_runs, n_runs))  # of columns that are together in both runs
    for r, s in zip(*np.triu_indices(n_runs), strict=True):
        pairs[r, s] = pairs[s, r] = np.square(_table(votes[r], votes[s], rank), dtype=float).sum()
    return float(1 + 4 * (pairs.mean() - pairs.diagonal().mean()) / n**2)


def silhouette(votes: Array, labels: Array, rank: int) -> float:
    """Return the mean silhouette width of the clusters `labels`, under the distance 1 - C."""
    sizes, columns = np.bincount(labels, minlength=rank), np.arange(len(labels))
    if np.count_nonzero(sizes) < 2:
        return 0.0
    distances = sizes - sum(_table(run, labels, rank)[run] for run in votes) / len(votes)
    within = distances[columns, labels] / np.maximum(sizes[labels] - 1, 1)
    distances = np.where(sizes > 0, distances / np.maximum(sizes, 1), np.inf)
    distances[columns, labels] = np.inf
    nearest = distances.min(axis=1)
    widths = (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-300)
    return float(np.mean(widths * (sizes[labels] > 1)))
