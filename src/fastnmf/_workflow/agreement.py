"""How well repeated fits agree: in their components, and in how they group the columns.

`votes` has a row for each run, and holds the cluster that the run gave each column. C is the
consensus matrix: the share of runs in which two columns fall in one cluster.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastnmf._base.typing import Array
from fastnmf.metrics import _directions, _pair

NO_CLUSTER = -1  # the vote for a column that no component is in
SAMPLE = 2000  # the most columns that a score or a picture forms C for: it then takes 32 MB


class Alignment(NamedTuple):
    """Several bases, each with a row for each component, matched to each other."""

    median: Array
    orders: list[Array]  # for each basis, its rows in the order of the median's
    stability: Array  # the mean cosine between a row of the median and its matches


def align(bases: Sequence[Array], reference: Array) -> Alignment:
    """Match the bases to a reference, and then to their median, which is a better one."""
    directions = [_directions(Wt) for Wt in bases]
    median = reference
    centre = _directions(median)
    orders: list[Array] = []
    for _ in range(2):
        new_orders = [_pair(rows, centre) for rows in directions]
        if np.array_equal(new_orders, orders):
            break
        orders = new_orders
        median = _median([Wt[order] for Wt, order in zip(bases, orders, strict=True)])
        centre = _directions(median)
    matched = (rows[order] for rows, order in zip(directions, orders, strict=True))
    cosines = [np.einsum("ki,ki->k", rows, centre) for rows in matched]
    return Alignment(median, orders, np.minimum(np.mean(cosines, axis=0), 1))


def _median(bases: Sequence[Array]) -> Array:
    """Return the median of each entry, or the mean in a component whose medians are all 0."""
    stack = np.stack(bases, axis=-1)
    stack.sort()  # several times faster than np.median's partition, on so few values
    median: Array = stack[..., (len(bases) - 1) // 2] / 2 + stack[..., len(bases) // 2] / 2
    disputed = ~median.any(axis=1)
    median[disputed] = stack[disputed].mean(axis=-1)
    return median


def renumber(run: Array, order: Array) -> Array:
    """Return one run's votes, with its component ``order[k]`` now called k."""
    numbers = np.argsort(order).astype(run.dtype)
    return np.where(run == NO_CLUSTER, run, numbers[run])


def majority(votes: Array, rank: int) -> Array:
    """Return each column's most common vote. In a tie, any cluster beats none."""
    choices = np.array([*range(rank), NO_CLUSTER])
    tallies = [np.sum(votes == choice, axis=0) for choice in choices]
    return np.asarray(choices[np.argmax(tallies, axis=0)])


def consensus_matrix(votes: Array) -> Array:
    """Return C."""
    n_runs, n = votes.shape
    together = np.zeros((n, n), np.min_scalar_type(n_runs))
    for run in votes:
        unmatched = np.where(run == NO_CLUSTER, NO_CLUSTER - 1, run)  # so that -1 equals nothing
        together += run[:, None] == unmatched
    return np.asarray(together / n_runs)


def support(votes: Array, labels: Array) -> Array:
    """Return the share of runs that gave each column its label."""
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
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import squareform

    if not votes.size:
        return math.nan
    C = consensus_matrix(votes[:, sample(votes.shape[1])])
    distances = 1 - squareform(C, checks=False)
    if np.all(distances == distances[:1]):  # any tree reproduces equal distances
        return 1.0
    in_tree = cophenet(linkage(distances, "average"))
    return min(float(in_tree.std() / distances.std()), 1.0)


def _crosstab(first: Array, second: Array, rank: int) -> Array:
    """Count the columns that are in cluster i of one grouping and cluster j of another."""
    cells = (first.astype(np.intp) - NO_CLUSTER) * (rank + 1) + (second - NO_CLUSTER)
    counts = np.bincount(cells, minlength=(rank + 1) ** 2).reshape(rank + 1, rank + 1)
    return counts[1:, 1:]  # the first row and column stand for no cluster


def dispersion(votes: Array, rank: int) -> float:
    """Return the mean of 4 (C - 1/2)^2 (Kim and Park 2007), without forming C.

    That is 1 + 4 (mean(C^2) - mean(C)). If P[r, s] counts the pairs of columns that are together
    in both run r and run s, the sum of C^2 is the mean of P, and that of C is the mean of P[r, r].
    """
    n_runs, n = votes.shape
    if n == 0:
        return math.nan
    P = np.zeros((n_runs, n_runs))
    for r, s in zip(*np.triu_indices(n_runs), strict=True):
        P[r, s] = P[s, r] = np.square(_crosstab(votes[r], votes[s], rank), dtype=float).sum()
    return float(1 + 4 * (P.mean() - P.diagonal().mean()) / n**2)


def silhouette(votes: Array, labels: Array, rank: int) -> float:
    """Return the mean silhouette width under the distance 1 - C, without forming C.

    A column's width is (b - a) / max(a, b). Here a is its mean distance from the rest of its own
    cluster, and b from the nearest other one. A column that is alone has width 0.
    """
    if not votes.size:
        return math.nan
    sizes = np.bincount(labels, minlength=rank)
    if np.count_nonzero(sizes) < 2:
        return 0.0
    own = np.arange(len(labels)), labels

    together = np.zeros((len(labels), rank))
    for run in votes:
        voted = run != NO_CLUSTER
        together += _crosstab(run, labels, rank)[run] * voted[:, None]
    sums = sizes - together / len(votes)  # of each column's distances from each cluster's columns
    sums[own] -= np.mean(votes == NO_CLUSTER, axis=0)  # its distance from itself

    a = sums[own] / np.maximum(sizes[labels] - 1, 1)
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.inf)
    means[own] = np.inf
    b = means.min(axis=1)
    has_width = (sizes[labels] > 1) & (a != b)
    widths = np.divide(b - a, np.maximum(a, b), out=np.zeros_like(a), where=has_width)
    return float(widths.mean())
