"""How well repeated fits agree: in their components, and in how they group the columns."""

import math
from collections.abc import Sequence

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf.metrics import _directions, _pair

SAMPLE = 2000  # columns that a consensus matrix is formed on, at most


def align(bases: Sequence[Array], reference: Array) -> tuple[Array, list[Array], Array]:
    """Return the median of the matched bases, each one's order, and each component's stability.

    Each basis has a row for each component. Stability is the mean cosine between a median
    component and those that were matched to it.
    """
    directions, centre = [_directions(Wt) for Wt in bases], _directions(reference)
    orders: list[Array] = []
    for _ in range(2):  # the median is a better reference than any one run
        before, orders = orders, [_pair(rows, centre) for rows in directions]
        if np.array_equal(before, orders):
            break
        reference = _median([Wt[order] for Wt, order in zip(bases, orders, strict=True)])
        centre = _directions(reference)
    matched = (rows[order] for rows, order in zip(directions, orders, strict=True))
    cosines = [np.einsum("ki,ki->k", rows, centre) for rows in matched]
    return reference, orders, np.minimum(np.mean(cosines, axis=0), 1)


def _median(bases: Sequence[Array]) -> Array:
    """Return the median of each entry, or the mean in a component whose medians are all 0."""
    stack = np.stack(bases, axis=-1)
    stack.sort()  # several times faster than np.median's partition, on so few values
    median: Array = stack[..., (len(bases) - 1) // 2] / 2 + stack[..., len(bases) // 2] / 2
    disputed = ~median.any(axis=1)
    median[disputed] = stack[disputed].mean(axis=-1)
    return median


def consensus_matrix(votes: Array) -> Array:
    """Return the share of runs in which two columns fall together. `votes` is runs x columns."""
    together = np.zeros((votes.shape[1], votes.shape[1]), np.min_scalar_type(len(votes)))
    for run in votes:
        together += run[:, None] == run
    return together / len(votes)


def support(votes: Array, labels: Array) -> Array:
    """Return the share of runs that put each column in its cluster."""
    return np.asarray((votes == labels).mean(axis=0))


def sample(n: int) -> Array:
    """Return all of n indices, or a fixed sample of them if they are too many for a matrix."""
    if n <= SAMPLE:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, SAMPLE, replace=False))


def cophenetic(votes: Array) -> float:
    """Return the correlation of the distances 1 - C with those of their average-linkage tree.

    Two clusters meet at the mean of their distances d. So the tree's distances c have the mean of
    d, their covariance with d is their variance, and the correlation is std(c) / std(d).
    """
    columns = np.ascontiguousarray(votes.T[sample(votes.shape[1])])
    keys = columns.view(f"V{columns[0].nbytes}")[:, 0]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    distinct = np.ascontiguousarray(columns[firsts].T, np.float32)
    total, *squares = _kernels.load("linkage", np.float32).moments(distinct, counts)
    of_d, of_c = (s - total / max(math.comb(len(keys), 2), 1) * total for s in squares)
    return math.sqrt(min(max(of_c / of_d, 0), 1)) if of_d > 0 else 1.0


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
