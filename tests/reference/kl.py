"""The KL models. W is m x q, H is q x n, and `observed` is a mask or True."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import kl_div


def smoothing(rank, theta):
    return (1 - theta) * np.eye(rank) + theta / rank


def divergence(X, Y, observed=True):
    return np.where(observed, kl_div(X, Y), 0).sum()


def ratio(X, Y, observed=True):
    return np.where(observed, X / Y, 1)


def update_w(X, W, B, observed=True):
    W = W * (ratio(X, W @ B, observed) @ B.T) / B.sum(axis=1)
    return W / W.sum(axis=0)


def update_h(X, A, H, observed=True):
    return H * (A.T @ ratio(X, A @ H, observed)) / A.sum(axis=0)[:, None]


def mu(X, W, H, theta, observed=True):
    S = smoothing(len(H), theta)
    H = update_h(X, W @ S, H, observed)
    return update_w(X, W, S @ H, observed), H


def lee_seung(X, W, H):
    """One iteration of R's "brunet", which normalises nothing."""
    H = H * (W.T @ (X / (W @ H))) / W.sum(axis=0)[:, None]
    W = W * ((X / (W @ H)) @ H.T) / H.sum(axis=1)
    return W, H


def per_factor(X, W, H, theta, observed=True):
    S, W, H = smoothing(len(H), theta), W.copy(), H.copy()
    for a in range(len(H)):
        H[a] = update_h(X, W @ S, H, observed)[a]
        W[:, a] = update_w(X, W, S @ H, observed)[:, a]
    return W, H


def water_fill(u, theta):
    bound = theta * u.mean()
    c = brentq(lambda c: np.maximum(bound, c * u).sum() - u.sum(), 0, 1.001, xtol=1e-15)
    return np.maximum(bound, c * u)
