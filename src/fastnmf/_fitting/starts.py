"""Starting points, in internal units. H carries the scale of X."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.checks import check_entries, check_matrix, check_shape
from fastnmf._base.labels import Matrix, in_order
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data, Source
from fastnmf._data.containers import labelled
from fastnmf._results.fit import Fit
from fastnmf._steps.snpa import snpa
from fastnmf._steps.svd import leading_svd

_SOFT_FLOOR = 0.01, 0.02  # of a factor's mean
_ROUNDINGS = 10  # of the first singular value, under which the others are noise
_JITTER = 0.8, 1.2


class RunSeed(NamedTuple):
    """The caller's seed, and which of the runs this is."""

    entropy: int
    run: int

    def generator(self) -> np.random.Generator:
        """Return a stream that is apart from default_rng(entropy), which may have made X."""
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=(self.run,)))


def random(X: Data, rank: int, seed: RunSeed) -> Factors:
    """Return uniform random factors whose product has X's total."""
    rng = seed.generator()
    # Entries stay clear of 0: one that starts small in every component but one tends to stay so.
    Wt, H = (0.5 + rng.random((rank, length), np.float32) for length in X.shape)
    return _with_total(Wt.astype(X.dtype, copy=False), H.astype(X.dtype, copy=False), X.total)


def nndsvd(X: Data, rank: int, seed: RunSeed) -> Factors:
    """Return the same start whatever the seed, from the leading singular vectors."""
    return _softened(*singular_parts(X, rank, 0), X.total)


def corners(X: Data, rank: int, seed: RunSeed) -> Factors:
    """Return the columns of X that SNPA takes, and the fit to them."""
    found = snpa(X, rank)
    return _softened(found.Wt.astype(X.dtype), found.H.astype(X.dtype), X.total)


NAMED: dict[str, Callable[[Data, int, RunSeed], Factors]] = {
    "random": random,
    "nndsvd": nndsvd,
    "snpa": corners,
}


def given(init: Any, source: Source, rank: int) -> Factors:
    """Check the caller's Fit or (W0, H0), and return Wt and H in float64, in the order of X."""
    if isinstance(init, Fit):
        init = Matrix(init.W, init.row_labels), Matrix(init.H, None, init.column_labels)
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise TypeError(f"init must be a name or a pair (W0, H0), not {type(init).__name__}")
    m, n = source.shape
    W = _checked("W0", init[0], (m, rank), Matrix(None, source.labels.row_labels))
    H = _checked("H0", init[1], (rank, n), Matrix(None, None, source.labels.column_labels))
    Wt = np.array(W.T, np.float64, order="C")
    H = np.array(H, np.float64, order="C")
    _part_equal_components(Wt, H)
    return Wt, H


def _checked(name: str, factor: Any, shape: tuple[int, int], labels: Matrix) -> Array:
    name = f"init's {name}"
    matrix = check_matrix(name, in_order(labelled(factor), labels, "init"))
    check_shape(name, matrix.shape, shape)
    check_entries(name, matrix)
    return matrix


def _part_equal_components(Wt: Array, H: Array) -> None:
    """Shake each repeat of a component, since equal ones would stay equal for ever."""
    alike: dict[tuple[float, float], list[int]] = {}  # Only these need to be compared in full.
    for k, sums in enumerate(zip(_kernels.row_sums(Wt), _kernels.row_sums(H), strict=True)):
        earlier = alike.setdefault(sums, [])
        if any(np.array_equal(Wt[k], Wt[i]) and np.array_equal(H[k], H[i]) for i in earlier):
            Wt[k] *= np.random.default_rng(k).uniform(*_JITTER, Wt.shape[1])
        else:
            earlier.append(k)


def singular_parts(X: Data, rank: int, entropy: int) -> Factors:
    """Take the larger one-signed part of each singular pair (Boutsidis and Gallopoulos 2008)."""
    Ut, values, Vt = leading_svd(X, rank, entropy)
    Wt, H = (np.zeros((rank, length), X.dtype) for length in X.shape)
    n_found = int(np.sum(values > _ROUNDINGS * X.eps * values[0]))
    for k in range(n_found):
        Wt[k], H[k] = larger_side(Ut[k], Vt[k])
        H[k] *= values[k]
    return Wt, H


def larger_side(u: Array, v: Array) -> Factors:
    """Return the positive parts of u and v or those of -u and -v, whichever have more of u v'."""
    sides = [(np.maximum(sign * u, 0), np.maximum(sign * v, 0)) for sign in (1, -1)]
    return max(sides, key=lambda side: (side[0] @ side[0]) * (side[1] @ side[1]))


def _softened(Wt: Array, H: Array, total: float) -> Factors:
    """Raise small entries to noise, as a zero is slow to leave and equal components never part."""
    rng = np.random.default_rng(0)
    for factor in (Wt, H):
        noise = rng.uniform(*_SOFT_FLOOR, factor.shape) * (factor.mean() or 1)
        np.maximum(factor, noise, out=factor)
    return _with_total(Wt, H, total)


def _with_total(Wt: Array, H: Array, total: float) -> Factors:
    """Scale each component of W to sum to 1, and H so that the product has this total."""
    mass = _kernels.row_sums(Wt)
    gain = total / (mass @ _kernels.row_sums(H))
    _kernels.scale_rows(Wt, 1 / mass)
    _kernels.scale_rows(H, gain * mass)
    return Wt, H
