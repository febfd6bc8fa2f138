"""Small constrained problems, by sorting and by scipy."""

import numpy as np
from scipy.optimize import brentq, lsq_linear


def project_simplex(y, equality):
    t = np.max((np.cumsum(np.sort(y)[::-1]) - 1) / np.arange(1, len(y) + 1))
    return np.maximum(y - (t if equality else max(t, 0)), 0)


def project_sparse(y, ratio):
    """The unit vector max(y - t, 0) / norm with L1 norm `ratio`."""

    def direction(t):
        return np.maximum(y - t, 0) / np.linalg.norm(np.maximum(y - t, 0))

    second = np.sort(y)[-2]
    return direction(brentq(lambda t: direction(t).sum() - ratio, second - 1e6, second, xtol=1e-14))


def nnls(A, x):
    return lsq_linear(A, x, (0, np.inf), "bvls", tol=1e-15).x


def solve(A, x, constraint):
    """min |A h - x| over h >= 0. A heavy row of ones stands for sum(h) = 1."""
    h = nnls(A, x)
    if constraint is None or (constraint == "sum<=1" and h.sum() <= 1):
        return h
    return nnls(np.vstack([np.full(A.shape[1], 1e5), A]), np.r_[1e5, x])


def hals(H, G, P, sweeps):
    H = H.astype(float)
    for _ in range(sweeps):
        for k in range(len(H)):
            H[k] = np.maximum(H[k] + (P[k] - G[k] @ H) / G[k, k], 0)
    return H


def volume(W, delta):
    return np.linalg.slogdet(W.T @ W + delta * np.eye(W.shape[1]))[1]
