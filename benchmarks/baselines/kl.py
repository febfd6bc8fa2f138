"""The KL models, with `out=` buffers. Each generator yields (W, H) after every iteration."""

import itertools

import numpy as np
from scipy.linalg import get_blas_funcs


def _avoid_subnormals(iteration, *factors):
    """Lift the smallest entries now and then, as arithmetic on subnormal numbers is slow."""
    if iteration % 10 == 0:
        for factor in map(np.asarray, factors):
            np.maximum(factor, np.finfo(factor.dtype).tiny ** (1 / 3), out=factor)


def nsnmf(X, W, H, theta, xp=np):
    """The standard iteration. `xp` is numpy or torch."""
    X, W, H = xp.asarray(np.ascontiguousarray(X)), xp.asarray(W.copy()), xp.asarray(H.copy())
    R, h_numerator, w_numerator = xp.empty_like(X), xp.empty_like(H), xp.empty_like(W)
    for iteration in itertools.count(1):
        A = (1 - theta) * W + theta * W.mean(1)[:, None]
        xp.divide(X, xp.matmul(A, H, out=R), out=R)
        H *= xp.matmul((A / A.sum(0)).T, R, out=h_numerator)
        B = (1 - theta) * H + theta * H.mean(0)
        xp.divide(X, xp.matmul(W, B, out=R), out=R)
        W *= xp.matmul(R, B.T, out=w_numerator)
        W /= W.sum(0)
        _avoid_subnormals(iteration, W, H)
        yield W, H


def per_factor(X, W, H, theta):
    """The paper's order, keeping W S H up to date by BLAS's in-place rank-one update."""
    X, W, H = np.asfortranarray(X), W.copy(), H.copy()
    ger, gemv = get_blas_funcs(("ger", "gemv"), (X,))
    R = np.empty_like(X)
    while True:
        Y = np.asfortranarray(W @ ((1 - theta) * H + theta * H.mean(0)))
        for a in range(len(H)):
            u = (1 - theta) * W[:, a] + theta * W.mean(1)
            change = H[a] * (gemv(1 / u.sum(), np.divide(X, Y, out=R), u, trans=1) - 1)
            H[a] += change
            Y = ger(1, u, change, a=Y, overwrite_a=True)
            v = (1 - theta) * H[a] + theta * H.mean(0)
            w = W[:, a] * gemv(1, np.divide(X, Y, out=R), v)
            change = w / w.sum() - W[:, a]
            W[:, a] += change
            Y = ger(1, change, v, a=Y, overwrite_a=True)
        yield W, H


def lee_seung(X, W, H, alpha=0, local=False):
    """KL NMF; with `alpha`, SNMF; with `local`, LNMF."""
    X, W, H, R = np.ascontiguousarray(X), W.copy(), H.copy(), np.empty(X.shape, X.dtype)
    for iteration in itertools.count(1):
        H *= W.T @ np.divide(X, np.matmul(W, H, out=R), out=R)
        if local:
            np.sqrt(H, out=H)
        elif alpha:
            H /= 1 + alpha
        W *= np.divide(X, np.matmul(W, H, out=R), out=R) @ H.T
        W /= W.sum(0)
        _avoid_subnormals(iteration, W, H)
        yield W, H


def sparse(X, W, H, theta, alpha=0, local=False):
    """Any of the above, on the stored entries."""
    R, W, H = X.tocoo(copy=True), W.copy(), H.copy()
    values = R.data.copy()

    def ratio(A, B):
        R.data = values / (np.einsum("ik,ik->i", A[R.row], B.T.copy()[R.col]) + 1e-30)
        return R

    for iteration in itertools.count(1):
        A = (1 - theta) * W + theta * W.mean(1)[:, None]
        H *= A.T @ ratio(A, H) / (A.sum(0)[:, None] + alpha)
        H = np.sqrt(H) if local else H
        B = (1 - theta) * H + theta * H.mean(0)
        W *= ratio(W, B) @ B.T
        W /= W.sum(0)
        _avoid_subnormals(iteration, W, H)
        yield W, H
