"""python tests/stress.py [COUNT [SEED]]: fits of every model on generated hard inputs."""

import resource
import sys
import warnings

import numpy as np
import scipy.sparse
from helpers import MODELS, assert_sound

import fastnmf

KINDS = ["counts", "wide range", "near empty", "near rank one", "duplicates", "exact", "spikes"]


def hard_input(rng):
    """Return X, a rank and a description."""
    m, n = np.exp(rng.uniform(0.7, 5.5, 2)).astype(int)
    rank, kind = int(rng.integers(1, 9)), rng.choice(KINDS)
    dtype = np.float32 if rng.random() < 0.3 else np.float64
    reach = 12 if dtype == np.float32 else 30
    X = rng.gamma(0.5, 1, (m, rank)) @ rng.gamma(0.5, 1, (rank, n))
    if kind == "counts":
        X = rng.poisson(X * 10 ** rng.uniform(-1, 2))
    elif kind == "wide range":
        X *= 10 ** rng.uniform(-reach / 3, 0, (m, 1)) * 10 ** rng.uniform(-reach / 3, 0, n)
    elif kind == "near empty":
        X *= rng.random((m, n)) < 3 / max(m, n)
    elif kind == "near rank one":
        X = np.outer(rng.random(m), rng.random(n)) + 10 ** rng.uniform(-9, -2) * X
    elif kind == "duplicates":
        X = X[:, rng.integers(min(n, 3), size=n)]
    elif kind == "spikes":
        X *= 1 + 1e5 * (rng.random((m, n)) < 0.005)
    X = (X * 10 ** rng.uniform(-reach, reach)).astype(dtype)
    X = scipy.sparse.csr_array(X) if rng.random() < 0.3 else X
    return X, rank, f"{kind}, {m}x{n} {type(X).__name__} of {X.dtype}, rank {rank}"


def trial(seed):
    """Fit one case. Return what is wrong, whether it converged, and nsNMF's lead over "mu"."""
    rng = np.random.default_rng(seed)
    X, rank, description = hard_input(rng)
    name = list(MODELS)[seed % len(MODELS)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", fastnmf.ConvergenceWarning)
        fit = MODELS[name](X, rank, random_state=seed)
        assert_sound(fit, X.shape, rank)
        assert np.isfinite(fit.transform(X)).all()
        further = MODELS[name](X, rank, init=fit, max_iter=200, tol=0, **_weights(fit))
        theta = rng.uniform(0, 0.9)
        fast, slow = (
            fastnmf.nsnmf(X, rank, theta, solver=solver, random_state=seed)
            for solver in ("accelerated", "mu")
        )
    # Convergence is false if going on explains another 1% of X, and a tenth of what was left.
    gain = further.explained_variance - fit.explained_variance
    is_false = fit.converged and gain > max(0.01, 0.1 * (1 - fit.explained_variance))
    is_false &= further.objective < fit.objective - 0.01 * abs(fit.objective)
    fault = f"seed {seed}, {name}, {description}: stopped {gain:.1%} short" if is_false else None
    return fault, fit.converged, fast.objective <= 1.01 * slow.objective + 1e-9 * float(X.sum())


def _weights(fit):
    return {name: fit.params[name] for name in ("lam", "delta") if name in fit.params}


def main(count=1000, first=0):
    results, peaks = [], []
    for seed in range(first, first + count):
        results.append(trial(seed))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    faults, converged, ahead = zip(*results, strict=True)
    print(*filter(None, faults), sep="\n")
    print(f"{count} cases: {sum(map(bool, faults))} stopped falsely, {sum(converged)} converged")
    print(f'nsNMF ended within 1% of "mu", or below it, in {np.mean(ahead):.1%}')
    print(f"peak memory: {peaks[count // 4]:.0f} MB after a quarter, {peaks[-1]:.0f} MB at the end")
    return any(faults) or np.mean(ahead) < 0.95


if __name__ == "__main__":
    sys.exit(int(main(*map(int, sys.argv[1:]))))
