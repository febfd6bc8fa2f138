"""The projections, the constrained solves and the other small kernels, on every build."""

import numpy as np
import pytest
from helpers import assert_close, precision
from reference import least_squares as reference

import fastnmf
from fastnmf import _kernels
from fastnmf._kernels import gram, quadratic_form

pytestmark = pytest.mark.usefixtures("build")


@pytest.mark.parametrize("equality", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_simplex_projection(axis, equality, dtype, rng):
    for shape in [(1, 1), (1, 9), (3, 17), (16, 64), (33, 129), (5, 1001), (300, 7)]:
        for scale in (0.01, 0.3, 50):
            A = rng.normal(0, scale, shape).astype(dtype)
            expected = np.apply_along_axis(
                reference.project_simplex, axis, A.astype(float), equality
            )
            for form in (A, np.asfortranarray(A), np.repeat(A, 2, axis=1)[:, ::2]):
                projected = fastnmf.project_simplex(form, axis, equality)
                assert projected.dtype == dtype
                np.testing.assert_allclose(projected, expected, atol=precision(dtype))


def test_simplex_projection_of_ties_and_large_values():
    assert fastnmf.project_simplex([2, 2, 2, 2]).tolist() == 4 * [0.25]
    assert fastnmf.project_simplex([1e300, -1e300, 1e300]).tolist() == [0.5, 0, 0.5]
    assert fastnmf.project_simplex([-1e20, -1e20], equality=True).tolist() == [0.5, 0.5]
    assert fastnmf.project_simplex([0.2, 1e-30, -1]).tolist() == [0.2, 1e-30, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("length", "axis"), [(9, 0), (9, 1), (300, 1)])
def test_simplex_projection_names_a_bad_entry(value, length, axis):
    A = np.ones((5, length))
    A[3, 7] = value
    with pytest.raises(ValueError, match=r"A\[3, 7\]"):
        fastnmf.project_simplex(A, axis)


def hoyer(y, sparseness):
    out, root = np.empty((1, len(y))), np.sqrt(len(y))
    _kernels.hoyer(y[None], root - sparseness * (root - 1), out)
    return out[0]


def test_hoyer_projection(rng):
    for length in (2, 3, 8, 17, 500):
        for level in (0.1, 0.5, 0.95):
            y, root = rng.normal(0, 1, length), np.sqrt(length)
            assert_close(
                hoyer(y, level), reference.project_sparse(y, root - level * (root - 1)), 1e-9
            )


@pytest.mark.parametrize("level", [0, 1e-12, 0.3, 0.5, 0.8, 1])
def test_hoyer_projection_with_ties(level, rng):
    for length in (2, 4, 9, 37):
        for y in (
            np.zeros(length),
            rng.integers(3, size=length) - 1.0,
            1 + 1e-15 * rng.random(length),
        ):
            v = hoyer(y, level)
            assert v.min() >= 0
            assert np.linalg.norm(v) == pytest.approx(1)
            assert fastnmf.sparseness(v) == pytest.approx(level, abs=1e-9)
            assert np.all(v[:, None] >= v - 1e-9, where=y[:, None] > y)


@pytest.mark.parametrize("constraint", [None, "sum<=1", "sum=1"])
@pytest.mark.parametrize("rank", [1, 2, 5, 12, 40])
def test_exact_solves_agree_with_scipy(rank, constraint, rng):
    A = rng.random((rank + 5, rank))
    X = A @ rng.normal(0.6 / rank, 1 / rank, (rank, 19))
    expected = np.transpose([reference.solve(A, x, constraint) for x in X.T])
    for start in (np.zeros((rank, 19)), 3 * rng.random((rank, 19)), expected.copy()):
        _kernels.solve(start, A.T @ A, A.T @ X, constraint)
        np.testing.assert_allclose(start, expected, atol=1e-7)


@pytest.mark.parametrize("constraint", [None, "sum<=1", "sum=1"])
def test_exact_solves_with_a_singular_matrix(constraint, rng):
    A = rng.random((3, 4))[:, [0, 1, 2, 3, 3, 0, 1]] * [1, 1, 1, 1, 1, 1, 0]
    X, H = rng.random((3, 50)), np.zeros((7, 50))
    _kernels.solve(H, A.T @ A, A.T @ X, constraint)
    best = np.transpose([reference.solve(A, x, constraint) for x in X.T])
    errors = [np.sum((X - A @ F) ** 2, axis=0) for F in (H, best)]
    np.testing.assert_allclose(*errors, atol=1e-8)
    assert H.min() >= 0
    assert constraint is None or H.sum(axis=0).max() < 1 + 1e-12


@pytest.mark.parametrize("rank", [1, 5, 6, 7, 49, 201])
def test_coordinate_descent(rank, dtype, rng):
    for n in (1, 31, 65):
        A, old, start = (rng.random(s).astype(dtype) for s in [(300, rank), (rank, n), (rank, n)])
        G = A.T @ (A - dtype(0.4))
        P = G @ rng.normal(0.5, 1, (rank, n)).astype(dtype)
        expected = reference.hals(start, G, P, 2)
        H, ahead = old.copy(), start.copy()
        _kernels.descend(H, ahead, G, P, 2, 0.5)
        assert_close(H, expected, 30 * precision(dtype))
        assert_close(ahead, np.maximum(1.5 * expected - 0.5 * old, 0), 30 * precision(dtype))


@pytest.mark.parametrize("rank", [1, 2, 5, 6, 7, 13, 49, 201])
def test_gram_matrices_and_their_forms(rank, dtype, rng):
    for n in (1, 31, 65, 1100, 9001):
        H, P = rng.random((2, rank, n + 3)).astype(dtype)[:, :, :n]
        G, exact = gram(H), H.astype(float)
        assert_close(G, exact @ exact.T, precision(dtype))
        expected, values = np.sum(exact * (G @ exact + 2 * P), axis=0), np.ones(n)
        assert_close(quadratic_form(H, G, -P, values), expected.sum(), precision(dtype))
        assert_close(values, 1 + expected, precision(dtype))
