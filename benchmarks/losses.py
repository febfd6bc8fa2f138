"""The objectives in NumPy and float64, so that neither side of a race scores itself."""

import numpy as np
import scipy.sparse
from scipy.special import kl_div, xlogy

FLOOR = 1e-75  # under a reconstruction, so that a zero in it gives a large loss and not infinity


def divergence(X, W, H, theta=0.0, alpha=0.0):
    """KL(X, W S H), with SNMF's penalty less the constant part of it, which would hide a gap."""
    W, H = np.asarray(W, float), np.asarray(H, float)
    B = (1 - theta) * H + theta * H.mean(0)
    total = X.sum(dtype=float)
    if scipy.sparse.issparse(X):
        X = X.tocoo()
        Y = sum(w[X.row] * b[X.col] for w, b in zip(W.T, B, strict=True))
        loss = xlogy(X.data, X.data / (Y + FLOOR)).sum() - total + W.sum(0) @ B.sum(1)
    else:
        parts = np.array_split(np.arange(len(X)), 1 + X.size // 2**22)
        loss = sum(kl_div(X[rows], W[rows] @ B + FLOOR).sum() for rows in parts)
    return loss + alpha * H.sum() - total * np.log1p(alpha)


def squares(X, W, H, alpha=0.0):
    """The sum of squared errors, with NNSC's penalty."""
    X, W, H = X.astype(float, copy=False), np.asarray(W, float), np.asarray(H, float)
    size = (X * X).sum() if scipy.sparse.issparse(X) else np.einsum("ij,ij", X, X)
    return size + np.vdot(H, W.T @ W @ H - 2 * (W.T @ X)) + 2 * alpha * H.sum()


def minvol(X, W, H, lam, delta, power=1):
    """MinVol's objective, less a constant. A power of 0.5 gives the square-root model's."""
    W = np.asarray(W, float)
    log_volume = np.linalg.slogdet(W.T @ W / delta + np.eye(len(H)))[1]
    return squares(X, W, H) ** power + lam * log_volume
