"""Hoyer's two algorithms, with every product through a Gram matrix."""

import numpy as np


def nnsc(X, W, H, alpha):
    """A multiplicative step in H, and a projected gradient step in W whose size adapts."""
    norms = np.linalg.norm(W, axis=0)
    W, H, step = W / norms, H * norms[:, None], 1 / float((X * X).sum())
    while True:
        H = H * (W.T @ X) / (W.T @ W @ H + alpha)
        W, step = _descend(W.T, H @ H.T, H @ X.T, step, _unit_rows)
        W = W.T
        yield W, H


def nmfsc(X, W, H, sparseness_w):
    """A multiplicative step in H, and a projected gradient step with backtracking in W."""
    root = len(W) ** 0.5

    def project(Y):
        return sparse_rows(Y, root - sparseness_w * (root - 1))

    norms = np.linalg.norm(W, axis=0)
    W, H, step = project((W / norms).T).T, H * norms[:, None], 1 / float((X * X).sum())
    while True:
        H = H * (W.T @ X) / (W.T @ W @ H + 1e-30)
        W, step = _descend(W.T, H @ H.T, H @ X.T, step, project)
        W = W.T
        yield W, H


def _descend(F, G, P, step, project):
    gradient = G @ F - P
    before = np.vdot(F, gradient - P)
    for _ in range(60):
        new = project(F - step * gradient)
        if np.vdot(new, G @ new - 2 * P) <= before:
            return new, 1.2 * step
        step /= 2
    return F, step


def _unit_rows(Y):
    Y = np.maximum(Y, 0)
    return Y / np.maximum(np.linalg.norm(Y, axis=1, keepdims=True), 1e-30)


def sparse_rows(Y, l1):
    """Hoyer's projection on L2 norm 1 and this L1 norm, for all rows at once."""
    free = np.ones(Y.shape, bool)
    while True:
        count = free.sum(axis=1, keepdims=True, dtype=Y.dtype)
        away = (Y - (Y * free).sum(axis=1, keepdims=True) / count) * free
        reach = np.sqrt(np.maximum(1 - l1**2 / count, 0) / (away * away).sum(axis=1, keepdims=True))
        V = l1 / count * free + reach * away
        if V.min() >= 0:
            return V
        free &= V > 0
