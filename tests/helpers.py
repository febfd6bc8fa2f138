"""What the tests share: the models, small inputs, and comparisons."""

import inspect
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
from scipy.optimize import linear_sum_assignment

import fastnmf
from fastnmf import _kernels
from fastnmf._models.registry import FUNCTIONS
from fastnmf._steps.alternation import Alternation

# A registered model is tested with its defaults. These arguments reach code that those do not.
VARIANTS = {
    "nsnmf-mu": partial(fastnmf.nsnmf, solver="mu"),
    "nsnmf-per-factor": partial(fastnmf.nsnmf, solver="per-factor"),
    "nmf-mu": partial(fastnmf.nmf, solver="mu"),
    "nmf-penalised": partial(fastnmf.nmf, l1_w=0.02, l1_h=0.01, l2_h=0.01),
    "nmf-frobenius": partial(fastnmf.nmf, loss="frobenius"),
    "nmf-frobenius-penalised": partial(fastnmf.nmf, loss="frobenius", l1_w=0.02, l2_h=0.01),
    "nmfsc-sparse-w": partial(fastnmf.nmfsc, sparseness_w=0.4),
    "nmfsc-sparse-h": partial(fastnmf.nmfsc, sparseness_h=0.4),
}
ALL_MODELS = FUNCTIONS | VARIANTS
# Those that iterate, and so take the shared keywords.
MODELS = {
    name: function
    for name, function in ALL_MODELS.items()
    if "options" in inspect.signature(function).parameters
}
TO_THE_END = {"max_iter": 2000, "tol": 0, "random_state": 0}


def run_briefly(name, X, rank, **options):
    """Fit any model from a fixed seed, for a few iterations if it iterates."""
    if name not in MODELS:
        return ALL_MODELS[name](X, rank)
    return MODELS[name](X, rank, **{"max_iter": 10, "tol": 0, "random_state": 0} | options)


def drafting():
    """Return a context in which fits of any size begin in float32, if their method allows it."""
    return mock.patch.multiple("fastnmf._fitting.loop", _LEAST_DRAFTED=0, _DRAFT_COST=0)


def spy(owner, name):
    """Return a context that records the calls of a function or method, and lets them through."""
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def _an_alternation(name):
    with spy(Alternation, "step_h") as step:
        run_briefly(name, counts(24, 30), 2, init="random")
    return step.call_args.args[0] if step.called else None


def ties_columns(name):
    """Say whether a model's rule or penalty makes one column of H depend on another."""
    alternation = _an_alternation(name)
    return bool(alternation and alternation._ties_columns)


def fills_empty_columns(name):
    """Say whether a model's penalty may draw the H of an empty column toward that of others."""
    alternation = _an_alternation(name)
    return bool(alternation and alternation.penalty and alternation.penalty.ties_columns)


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


def matched_cosines(W, truth):
    """Return the cosine between each column of `truth` and its own column of W."""
    cosines = (truth / np.linalg.norm(truth, axis=0)).T @ (W / np.linalg.norm(W, axis=0))
    return cosines[linear_sum_assignment(-cosines)]


def assert_stationary(factor, gradient, scale, tolerance=1e-5):
    """The gradient is 0 where the factor is positive, and points inward where it is 0."""
    assert gradient.min() > -tolerance * scale
    assert abs(gradient * factor).max() < tolerance * scale * factor.max()
