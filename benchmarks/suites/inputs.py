"""Matrices to time on: the real sets in FASTNMF_DATA, and generated ones of their shapes."""

import os
from pathlib import Path

import numpy as np
import scipy.sparse

# name: (shape, the rank it is fitted at, theta)
DENSE = {
    "brain": ((2394, 256), 5, 0.6),
    "cbcl": ((361, 2429), 49, 0.7),
    "golub": ((5000, 38), 3, 0.5),
    "samson": ((156, 9025), 3, 0.5),
    "jasper": ((198, 10000), 4, 0.5),
    "breast21_sbs96": ((96, 21), 5, 0.5),
    "10000x2000": ((10000, 2000), 20, 0.5),
}
SPARSE = {"pbmc3k": ((13714, 2700), 10, 0.5), "reuters": ((18933, 8293), 30, 0.5)}
DENSITY = {"pbmc3k": 0.06, "reuters": 0.0025}
SETS = DENSE | SPARSE
# With a named start and no tolerance, a fit is its iterations alone.
TWENTY_ITERATIONS = {"init": "random", "max_iter": 20, "tol": 0, "random_state": 0}


def real_path(name):
    path = Path(os.environ.get("FASTNMF_DATA", ""), name + ".npz")
    return path if "FASTNMF_DATA" in os.environ and path.exists() else None


def sources(*names):
    """Each name's generated stand-in, then the real sets that are at hand."""
    return [f"generated {name}" for name in names] + [name for name in names if real_path(name)]


def load(source, dtype=np.float64):
    """Return X, its rank and its theta. A set that is not at hand is generated."""
    name = source.removeprefix("generated ")
    shape, rank, theta = SETS[name]
    path = real_path(name) if name == source else None
    if name in SPARSE:
        X = scipy.sparse.load_npz(path) if path else sparse_counts(shape, rank, DENSITY[name])
        X = scipy.sparse.csc_array(X)
    else:
        X = np.load(path)["X"] if path else counts(shape, rank)
    return X.astype(dtype, copy=False), rank, theta


def counts(shape, rank, seed=0):
    """Poisson counts around a product of sparse factors, made without a second large array."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(0.5, 2, (shape[0], rank)) @ rng.gamma(0.5, 40 / rank, (rank, shape[1]))
    for rows in np.array_split(X, 1 + X.size // 2**20):
        rows[:] = rng.poisson(rows)
    return X


def sparse_counts(shape, rank, density, seed=0):
    """Word counts from `rank` topics, with a few rows far fuller than the rest."""
    rng = np.random.default_rng(seed)
    m, n = shape
    size = int(density * m * n)
    columns = rng.integers(n, size=size, dtype=np.int32)
    topics = np.where(rng.random(size) < 0.6, columns % rank, rng.integers(rank, size=size))
    rows = ((m * rng.random(size) ** 3 + topics * m / rank) % m).astype(np.int32)
    return scipy.sparse.csc_array((rng.geometric(0.6, size).astype(float), (rows, columns)), shape)


def start(X, rank, seed=0):
    """A random (W0, H0) on X's scale, with the columns of W0 summing to 1."""
    rng = np.random.default_rng([seed, 1])
    W, H = rng.random((X.shape[0], rank)), rng.random((rank, X.shape[1]))
    return (W / W.sum(axis=0)).astype(X.dtype), (H * (X.sum() / H.sum())).astype(X.dtype)


def mixtures(bands, pixels, rank, seed=0):
    """A scene with 1% noise, made without a second large array."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 1, (bands, rank)) @ rng.dirichlet(rank * [0.2], pixels).T
    for row in X:
        row += 0.01 * rng.random(pixels)
    return X
