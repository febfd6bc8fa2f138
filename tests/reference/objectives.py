"""The objective that each model's docstring states."""

import numpy as np

from reference import kl
from reference.least_squares import volume


def squared_error(X, Y):
    return np.sum((X - Y) ** 2)


def nsnmf(X, W, H, theta, **_):
    return kl.divergence(X, W @ kl.smoothing(len(H), theta) @ H)


def nmf(X, W, H, loss, l1_w=0, l1_h=0, l2_w=0, l2_h=0, **_):
    s = np.sqrt(np.mean(X**2))
    w = np.sqrt(np.mean(W**2, axis=0))
    h = np.sqrt(np.mean(H**2, axis=1))
    terms = l1_w * W.mean(0) * h + l1_h * w * H.mean(1) + (l2_w + l2_h) * (w * h) ** 2 / (2 * s)
    if loss == "kl":
        return kl.divergence(X, W @ H) + X.size * terms.sum()
    return squared_error(X, W @ H) / 2 + X.size * s * terms.sum()


def lnmf(X, W, H, **_):
    return kl.divergence(X, W @ H)


def snmf(X, W, H, alpha, **_):
    return kl.divergence(X, W @ H) + alpha * H.sum()


def nnsc(X, W, H, alpha):
    return squared_error(X, W @ H) / 2 + alpha * H.sum()


def nmfsc(X, W, H, **_):
    return squared_error(X, W @ H)


def minvol(X, W, H, lam, delta, **_):
    return squared_error(X, W @ H) + lam * volume(W, delta)


def sqrt_minvol(X, W, H, lam, delta, eps, **_):
    return np.sqrt(squared_error(X, W @ H) + eps) + lam * volume(W, delta)


FORMULAS = {f.__name__: f for f in (nsnmf, nmf, lnmf, snmf, nnsc, nmfsc, minvol, sqrt_minvol)}


def of_fit(X, fit):
    """Return the objective at a fit's own factors, in float64 and without its outliers."""
    X, H = (np.delete(A, fit.outliers, axis=1).astype(float) for A in (X, fit.H))
    return FORMULAS[fit.model](X, fit.W.astype(float), H, **fit.params)
