"""The published minimum-volume solver, SNPA and the projection."""

import numpy as np


def project(Y):
    """Project each column on {h >= 0, sum h <= 1}."""
    excess = np.cumsum(-np.sort(-Y, axis=0), axis=0) - 1
    excess /= np.arange(1, len(Y) + 1)[:, None]
    return np.maximum(Y - np.maximum(excess.max(axis=0), 0), 0)


def fast_gradient(F, G, P, onto, steps, tol=0):
    """Nesterov's method on <F, G F> / 2 - <P, F>, restarted when it turns back."""
    rate = 1 / np.linalg.eigvalsh(G)[-1]
    shrink, pull = np.eye(len(G), dtype=G.dtype) - rate * G, rate * P
    Y, k, first = F, 0, None
    for _ in range(steps):
        new = onto(shrink @ Y + pull)
        move = new - F
        k = 0 if np.vdot(Y - new, move) > 0 else k + 1
        F, Y = new, new + k / (k + 3) * move
        if tol and (size := np.linalg.norm(move)) <= tol * (first := first or size):
            break
    return F


def minvol(X, W, H, lam, delta, root=False):
    """Ten projected fast-gradient steps on each block in turn. `root` is the square-root model."""
    size = (X * X).sum()
    ridge = delta * np.eye(len(H), dtype=X.dtype)
    while True:
        Q, G, P = np.linalg.inv(W.T @ W + ridge), H @ H.T, H @ X.T
        mu = 2 * lam * abs(size + np.vdot(W.T, G @ W.T - 2 * P)) ** 0.5 if root else lam
        W = fast_gradient(W.T, G + mu * Q, P, lambda Y: np.maximum(Y, 0), 10).T
        H = fast_gradient(H, W.T @ W, W.T @ X, project, 10)
        yield W, H


def encode(X, W, steps):
    P = W.T @ X
    return W, fast_gradient(np.zeros_like(P), W.T @ W, P, project, steps)


def snpa(X, rank):
    is_dense = isinstance(X, np.ndarray)
    norms = np.einsum("ij,ij->j", X, X) if is_dense else (X * X).sum(axis=0)
    errors, indices, H = norms, [], np.zeros((0, X.shape[1]), X.dtype)
    for _ in range(rank):
        indices.append(errors.argmax())
        W = X[:, indices] if is_dense else X[:, indices].toarray()
        G, P = W.T @ W, W.T @ X
        H = fast_gradient(np.vstack([H, np.zeros_like(norms)]), G, P, project, 500, 1e-6)
        errors = norms + np.einsum("kj,kj->j", H, G @ H - 2 * P)
    return indices, H
