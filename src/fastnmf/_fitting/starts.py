"""Starting points, in X's internal units and with a row for each component."""

from typing import Any

import numpy as np

from fastnmf._base.checks import check_entries, check_matrix, check_shape
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._models.base import Model
from fastnmf._steps.snpa import snpa
from fastnmf._steps.svd import leading_svd

NAMED_STARTS = ("random", "nndsvd", "snpa")


def random_start(X: Data, rank: int, entropy: int, run: int) -> Factors:
    """Return uniform random factors whose product has X's total."""
    # The spawn key keeps this stream apart from default_rng(seed), which may have generated X.
    rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(run,)))
    # Entries stay clear of 0: one that starts small in every component but one tends to stay so.
    Wt, H = (0.5 + rng.random((rank, length), np.float32) for length in X.shape)
    return _normalised(Wt.astype(X.dtype, copy=False), H.astype(X.dtype, copy=False), X.total)


def nndsvd_start(X: Data, rank: int) -> Factors:
    """Return the larger one-signed part of each singular pair (Boutsidis and Gallopoulos 2008)."""
    Ut, values, Vt = leading_svd(X, rank)
    Wt, H = (np.zeros((rank, length), X.dtype) for length in X.shape)
    n_found = int(np.sum(values > np.sqrt(np.finfo(X.dtype).eps) * values[0]))
    for k in range(n_found):
        parts = [(np.maximum(sign * Ut[k], 0), np.maximum(sign * Vt[k], 0)) for sign in (1, -1)]
        Wt[k], H[k] = max(parts, key=lambda part: (part[0] @ part[0]) * (part[1] @ part[1]))
        H[k] *= values[k]
    return _softened(Wt, H, X.total)


def named_start(X: Data, rank: int, name: str, entropy: int, run: int, model: Model) -> Factors:
    """Return a start whose scale is in the factor that `model` keeps it in."""
    if name == "snpa":
        corners = snpa(X, rank)
        if model.units_in == "W":
            return corners.Wt, corners.H
        return _softened(corners.Wt.astype(X.dtype), corners.H.astype(X.dtype), X.total)
    Wt, H = random_start(X, rank, entropy, run) if name == "random" else nndsvd_start(X, rank)
    if model.units_in == "W" and X.total:
        mean_sum = X.total / X.shape[1]
        Wt *= mean_sum
        H /= mean_sum
    return Wt, H


def given_start(X: Data, rank: int, init: Any, model: Model) -> Factors:
    """Check the caller's (W0, H0) and return copies."""
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise TypeError(f"init must be a name or a pair (W0, H0), not {type(init).__name__}")
    factors = []
    shapes = {"W0": (X.shape[0], rank), "H0": (rank, X.shape[1])}
    for (name, shape), given in zip(shapes.items(), init, strict=True):
        factor = check_matrix(f"init's {name}", given)
        check_shape(f"init's {name}", factor.shape, shape)
        check_entries(f"init's {name}", factor)
        factors.append(np.array(factor.T if name == "W0" else factor, np.float64, order="C"))
    marks = [mark.tolist() for factor in factors for mark in (factor.sum(axis=1), factor[:, 0])]
    if len(set(zip(*marks, strict=True))) < rank:
        # Equal components would stay equal for ever.
        factors[0] *= np.random.default_rng(0).uniform(0.8, 1.2, factors[0].shape)
    bare, scaled = factors if model.units_in == "H" else factors[::-1]
    # The start is used as it is, unless its scale is so far from X's that it could overflow.
    largest = float(bare.max())
    shift = largest if largest and not 1e-6 < largest < 1e6 else 1.0
    bare /= shift
    if (peak := float(scaled.max())) > 0:
        wanted = peak / X.unit * shift
        scaled /= peak
        scaled *= wanted if 1e-9 < wanted * largest / shift < 1e9 else 1
    Wt, H = (factor.astype(X.dtype, copy=False) for factor in factors)
    return Wt, H


def _softened(Wt: Array, H: Array, total: float) -> Factors:
    # Multiplicative steps are slow to leave a zero, and equal components never part.
    rng = np.random.default_rng(0)
    for factor in (Wt, H):
        noise = rng.uniform(0.01, 0.02, factor.shape) * (factor.mean() or 1)
        np.maximum(factor, noise, out=factor)
    return _normalised(Wt, H, total)


def _normalised(Wt: Array, H: Array, total: float) -> Factors:
    mass = Wt.sum(axis=1, keepdims=True)
    Wt /= mass
    H *= mass * (total / float(mass[:, 0] @ H.sum(axis=1)))
    return Wt, H
