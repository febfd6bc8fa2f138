import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np

import fastnmf
from fastnmf import _kernels

MODELS = {
    "nsnmf": fastnmf.nsnmf,
    "nsnmf-mu": partial(fastnmf.nsnmf, solver="mu"),
    "nsnmf-per-factor": partial(fastnmf.nsnmf, solver="per-factor"),
    "nmf-kl": fastnmf.nmf,
    "nmf-kl-penalised": partial(fastnmf.nmf, l1_w=0.02, l1_h=0.01, l2_h=0.01),
    "nmf-frobenius": partial(fastnmf.nmf, loss="frobenius"),
    "nmf-frobenius-penalised": partial(fastnmf.nmf, loss="frobenius", l1_w=0.02, l2_h=0.01),
    "lnmf": fastnmf.lnmf,
    "snmf": fastnmf.snmf,
    "nnsc": fastnmf.nnsc,
    "nmfsc": partial(fastnmf.nmfsc, sparseness_w=0.4),
    "minvol": fastnmf.minvol,
    "sqrt_minvol": fastnmf.sqrt_minvol,
}


@contextmanager
def using_build(name):
    before = _kernels.build
    _kernels.use(name)
    try:
        yield
    finally:
        _kernels.use(before)


def assert_close(actual, expected, tolerance):
    """Compare in the Frobenius norm, relative to `expected`."""
    assert np.shape(actual) == np.shape(expected)
    expected = np.asarray(expected, np.float64)
    scale = abs(expected).max(initial=0) or 1
    error = np.linalg.norm((np.asarray(actual, np.float64) - expected) / scale)
    assert error <= tolerance * np.linalg.norm(expected / scale)


def precision(dtype):
    return 1e-12 if dtype == np.float64 else 2e-5


def counts(m=30, n=24, rank=3, seed=0, mean=20):
    """Poisson counts of known rank, as floats."""
    rng = np.random.default_rng(seed)
    Y = rng.gamma(0.5, 1, (m, rank)) @ rng.gamma(0.5, 1, (rank, n))
    return rng.poisson(Y * mean / Y.mean()).astype(float)


def start_for(X, rank, seed=1):
    rng = np.random.default_rng(seed)
    return rng.uniform(0.1, 1, (X.shape[0], rank)), rng.uniform(0.1, 1, (rank, X.shape[1]))


def run_python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **options
    )


def assert_sound(fit, shape, rank):
    assert (fit.W.shape, fit.H.shape) == ((shape[0], rank), (rank, shape[1]))
    for array in (fit.W, fit.H, fit.history, fit.explained_variance):
        assert np.isfinite(array).all()
    assert min(fit.W.min(), fit.H.min()) >= 0


def assert_identical(a, b):
    assert np.array_equal(a.W, b.W)
    assert np.array_equal(a.H, b.H)
