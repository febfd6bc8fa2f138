"""Nonnegative sparse coding."""

import numpy as np
import pytest
from helpers import TO_THE_END, assert_close, assert_stationary, counts

import fastnmf


def test_nnsc_meets_the_optimality_conditions():
    X = counts()
    fit = fastnmf.nnsc(X, 3, 20, **TO_THE_END)
    R = fit.reconstruct() - X
    assert fit.objective == pytest.approx(np.sum(R**2) / 2 + 20 * fit.H.sum())
    assert_stationary(fit.H, fit.W.T @ R + 20, X.max())
    best = np.maximum(fit.W * np.sum(fit.H**2, axis=1) - R @ fit.H.T, 0)
    assert_close(fit.W, best / np.linalg.norm(best, axis=0), 1e-6)


def test_the_default_alpha_follows_the_length_of_a_column():
    X = counts()
    length = np.sqrt(np.mean(np.linalg.norm(X, axis=0) ** 2))
    assert fastnmf.nnsc(X, 3, random_state=0).params["alpha"] == pytest.approx(0.03 * length)
