"""Small problems on which a fit from a random start is apt to end far from the best."""

from typing import NamedTuple

import numpy as np

import fastnmf


class Planted(NamedTuple):
    """X, the factors that made it, and the model. A theta of None stands for least squares."""

    X: np.ndarray
    W: np.ndarray
    H: np.ndarray
    theta: float | None

    def fit(self, X=None, **options):
        X = self.X if X is None else X
        if self.theta is None:
            return fastnmf.nmf(X, len(self.H), "frobenius", **options)
        return fastnmf.nsnmf(X, len(self.H), self.theta, **options)

    def best(self, **options):
        """Return the objective of a long fit that starts at the truth."""
        return self.fit(init=(self.W, self.H), max_iter=1000, tol=0, **options).objective


def _factors(rng, rank=4):
    return rng.gamma(0.5, 1, (60, rank)), rng.gamma(0.5, 1, (rank, 70))


def _noisy(rng, Y):
    return Y * rng.gamma(400, 1 / 400, Y.shape)


def heavy_columns(rng):
    """Three columns are a thousand times heavier than the rest, and have their own components."""
    W = rng.dirichlet(np.full(60, 0.1), 6).T
    H = np.full((6, 73), 1e-3)
    H[:4, :70] = rng.gamma(0.6, 150, (4, 70))
    H[4:, 70:] = rng.gamma(2, 1e5, (2, 3))
    return Planted(rng.poisson(W @ H).astype(float), W, H, 0)


def on_baseline(rng, level, theta):
    W, H = _factors(rng)
    X = _noisy(rng, W @ H) + level
    return Planted(X, np.c_[W, np.ones(60)], np.vstack([H, np.full(70, level)]), theta)


def baseline_frobenius(rng):
    return on_baseline(rng, 1e4, None)


def baseline_kl(rng):
    return on_baseline(rng, 1e3, 0)


def baseline_nsnmf(rng):
    """W H + level as W' S H', where each column of H' sums to 1 and W' S holds the baseline."""
    theta, level, rank = 0.5, 1e3, 5
    spread = 5 * rng.gamma(0.5, 1, (60, rank))
    H = rng.dirichlet(np.full(rank, 0.5), 70).T
    S = (1 - theta) * np.eye(rank) + theta / rank
    return Planted(_noisy(rng, spread @ S @ H) + level, spread + level, H, theta)


def row_in_other_units(rng):
    W, H = _factors(rng)
    X = _noisy(rng, W @ H)
    X[3] *= 1e5
    return Planted(X, np.c_[W, np.arange(60) == 3], np.vstack([H, X[3]]), None)


def column_in_other_units(rng):
    X, W, H, theta = row_in_other_units(rng)
    return Planted(X.T, H.T, W.T, theta)


def one_huge_entry(rng):
    W, H = _factors(rng)
    X = rng.poisson(10 * W @ H).astype(float)
    X[3, 4] = 999999
    spike = 999999 * (np.arange(70) == 4)
    return Planted(X, np.c_[10 * W, np.arange(60) == 3], np.vstack([H, spike]), 0)


def rare_component(rng):
    """Thin counts in many columns. The last component lives in half a percent of them."""
    rank, n = 8, 3000
    W = rng.dirichlet(np.full(200, 0.04), rank).T
    H = np.zeros((rank, n))
    H[:-1] = rng.dirichlet(np.full(rank - 1, 0.1), n).T
    H[-1, rng.choice(n, n // 200, replace=False)] = 4
    H *= rng.lognormal(4.6, 0.5, n) / H.sum(axis=0)
    return Planted(rng.poisson(W @ H).astype(float), W, H, 0)


def swimmer():
    X, W, H = fastnmf.datasets.make_swimmer()
    return Planted(X, W, H, 0.5)


SMALL = [
    heavy_columns,
    baseline_frobenius,
    baseline_kl,
    baseline_nsnmf,
    row_in_other_units,
    column_in_other_units,
    one_huge_entry,
]
