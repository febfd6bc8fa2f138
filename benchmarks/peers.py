"""Every setting of every peer that can fit a model.

A peer is a function that runs `count` iterations from the start (W, H), and returns the factors.
A family maps (X, W, H) and a model's parameters to its peers, by name.
"""

import itertools
import os
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import scipy.sparse
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_info

from benchmarks.baselines import kl as kl_baselines

ABSENT = [name for name in ("nmf_rs", "torch") if not find_spec(name)]
LIBRARIES = {"NumPy": np} if "torch" in ABSENT else {"NumPy": np, "PyTorch": import_module("torch")}
IN_FLOAT32 = " in float32"


def say_which_are_absent():
    for name in ABSENT:
        print(f"{name} is not installed, so it is not raced, and a ratio may be too high.")


def iterate(baseline, *args, **kwargs):
    """Turn a baseline's generator into a peer."""
    return lambda count: next(itertools.islice(baseline(*args, **kwargs), count - 1, None))


def sklearn(X, W, H, fixed=False, **options):
    """scikit-learn with the columns of X as its samples. `fixed` holds W, as `transform` does."""
    samples = X.T.tocsr() if scipy.sparse.issparse(X) else X.T

    def run(count):
        start = (None if fixed else H.T.copy()), W.T.copy()
        settings = {"init": "custom", "update_H": not fixed, "max_iter": count, "tol": 0}
        encoding, components, _ = non_negative_factorization(
            samples, *start, len(H), **settings, **options
        )
        return components.T, encoding.T

    return run


def sklearn_both_ways(X, W, H, **options):
    """Which side of X holds the samples changes scikit-learn's speed, and its order of updates."""
    by_rows = sklearn(X.T, H.T, W.T, **options)

    def transposed(count):
        Ht, Wt = by_rows(count)
        return Wt.T, Ht.T

    return {"scikit-learn": sklearn(X, W, H, **options), "scikit-learn by rows": transposed}


def rust(X, W, H, methods, **options):
    """These methods of nmf-rs, on as many threads as BLAS has. It takes no sparse input."""
    if "nmf_rs" in ABSENT or scipy.sparse.issparse(X):
        return {}
    nmf = import_module("nmf_rs").nmf
    cores = os.process_cpu_count()
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    threads = max(blas, default=cores)
    if threads < cores:  # and not always, as a count makes it start a new pool in each call
        options["num_threads"] = threads

    def peer(method):
        def run(count):
            fit = nmf(X, len(H), method, W0=W, H0=H, max_iter=count, **options)
            return fit.W, fit.H

        return run

    return {f"nmf-rs {method}": peer(method) for method in methods}


def loops(X, W, H, theta):
    """The standard iteration of nsNMF, in each array library."""
    return {
        f"{name} loop": iterate(kl_baselines.nsnmf, X, W, H, theta, library)
        for name, library in LIBRARIES.items()
    }


def kl(X, W, H, theta=0.0, **variant):
    """The family of nsNMF. With `alpha` it is SNMF's, and with `local` LNMF's."""
    if scipy.sparse.issparse(X):
        peers = {"NumPy": iterate(kl_baselines.sparse, X, W, H, theta, **variant)}
    elif variant:
        peers = {"NumPy": iterate(kl_baselines.lee_seung, X, W, H, **variant)}
    else:
        method = "nsNMF" if theta else "brunet"
        peers = loops(X, W, H, theta) | rust(X, W, H, [method], theta=theta)
    if not (theta or variant):
        peers |= sklearn_both_ways(X, W, H, solver="mu", beta_loss=1)
    return peers


def frobenius(X, W, H):
    return sklearn_both_ways(X, W, H) | rust(X, W, H, ["ehals", "hals"])


def published(baseline):
    """The family whose only member is this baseline."""
    return lambda *args, **options: {"NumPy": iterate(baseline, *args, **options)}


def in_both_dtypes(family, X, W, H, **parameters):
    """Add the family's float32 versions, as our default solvers do most of their work in float32.

    The peer's conversion of X is not timed. nmf-rs has no float32.
    """
    peers = family(X, W, H, **parameters)
    if X.dtype == np.float64:
        halved = family(*(array.astype(np.float32) for array in (X, W, H)), **parameters)
        peers |= {name + IN_FLOAT32: run for name, run in halved.items() if "nmf-rs" not in name}
    return peers


def by_dtype(peers):
    """Split a mapping by name into the peers that keep X's dtype, and their float32 versions."""
    halved = {name: peer for name, peer in peers.items() if name.endswith(IN_FLOAT32)}
    kept = {name: peer for name, peer in peers.items() if name not in halved}
    return [group for group in (kept, halved) if group]
