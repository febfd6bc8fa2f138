"""The steps under the KL divergence, against NumPy, on every build."""

import numpy as np
import pytest
from helpers import assert_close, precision
from reference import kl

from fastnmf import _kernels
from fastnmf._steps import smoothing

pytestmark = pytest.mark.usefixtures("build")

# Vectors have 2 to 16 lanes, and a task takes 32 vectors.
SHAPES = [(1, 1), (3, 15), (7, 33), (2, 513), (210, 37)]


def with_zeros(rng, shape, dtype):
    return (rng.uniform(0.1, 1, shape) * (rng.random(shape) < 0.7)).astype(dtype)


def test_row_sums(dtype, rng):
    for rank, length in SHAPES:
        factor = rng.random((rank, length + 3)).astype(dtype)[:, :length]
        sums = _kernels.row_sums(factor)
        assert sums.dtype == np.float64
        assert_close(sums, factor.sum(axis=1, dtype=float), precision(dtype))


def test_lengths_and_scaled_rows(dtype, rng):
    for rank, length in SHAPES:
        whole = rng.normal(size=(rank, length + 3)).astype(dtype)
        factor, before = whole[:, :length], whole.astype(float)
        expected = np.linalg.norm(before[:, :length], axis=1)
        assert_close(_kernels.lengths(factor), expected, precision(dtype))
        scales = rng.uniform(0.1, 9, rank)
        _kernels.scale_rows(factor, scales)
        before[:, :length] *= scales[:, None]
        assert_close(whole, before, precision(dtype))


def test_row_sums_keep_their_digits_over_a_long_row():
    factor = np.full((1, 2**21), 0.1, np.float32)
    assert_close(_kernels.row_sums(factor), factor.sum(axis=1, dtype=float), 1e-6)


@pytest.mark.parametrize("theta", [0, 0.4, 1])
def test_multiply_follows_its_formula_and_keeps_zeros(theta, dtype, rng):
    for shape in SHAPES:
        S = kl.smoothing(shape[0], theta)
        start = with_zeros(rng, shape, dtype)
        numerator = rng.uniform(0.1, 1, shape).astype(dtype)
        divisor = rng.uniform(0.1, 1, shape[0])
        expected = start * (S @ numerator) / (S @ divisor)[:, None]
        factor, alone, smoothed = start.copy(), start.copy(), np.empty_like(start)
        _kernels.multiply(factor, numerator, divisor, theta, smoothed)
        _kernels.multiply(alone, numerator, divisor, theta)
        assert_close(factor, expected, precision(dtype))
        assert_close(smoothed, S @ expected, precision(dtype))
        assert np.array_equal(factor == 0, start == 0)
        assert np.array_equal(alone, factor)


def test_multiply_makes_no_new_zero_and_divides_by_none(dtype):
    factor = np.ones((2, 9), dtype)
    _kernels.multiply(factor, np.zeros_like(factor), np.array([1.0, 0.0]), 0)
    assert np.all((factor >= np.finfo(dtype).tiny) & (factor < 1e-15))


def test_update_w_normalises_and_keeps_zeros(dtype, rng):
    for shape in SHAPES[1:]:
        start = with_zeros(rng, shape, dtype)
        start[0] = 0
        numerator = with_zeros(rng, shape, dtype)
        expected = start[1:] * numerator[1:].astype(float)
        Wt = start.copy()
        _kernels.update_w(Wt, numerator)
        assert_close(Wt[1:], expected / expected.sum(axis=1, keepdims=True), precision(dtype))
        assert np.array_equal(Wt == 0, start == 0)


@pytest.mark.parametrize("theta", [0, 0.4, 0.95])
def test_unsmooth_undoes_smooth_with_exact_zeros(theta, dtype, rng):
    for shape in SHAPES:
        H = with_zeros(rng, shape, dtype)
        H[0] += 0.1
        B = smoothing.smooth(H, theta)
        assert_close(B, kl.smoothing(len(H), theta) @ H, precision(dtype))
        again = smoothing.unsmooth(B, theta)
        assert_close(again, H, 10 * precision(dtype))
        assert np.array_equal(again == 0, H == 0)


def test_the_penalised_step_solves_its_quadratic(dtype, rng):
    for shape in SHAPES:
        start, numerator = rng.uniform(0.1, 1, (2, *shape)).astype(dtype)
        linear, ridge = rng.uniform(0.1, 3, (2, shape[0])).astype(dtype)
        H = start.copy()
        _kernels.update_penalised(H, numerator, linear, ridge)
        assert H.min() > 0
        left = ridge[:, None] * H**2 + linear[:, None] * H
        assert_close(left, start * numerator, precision(dtype))


@pytest.mark.parametrize("rank", [1, 2, 9, 210])
def test_water_filling_matches_the_reference(rank, dtype, rng):
    for theta in (0, 0.3, 0.95):
        B, numerator = rng.gamma(0.4, 1, (2, rank, 37)).astype(dtype) + dtype(1e-3)
        expected = np.apply_along_axis(kl.water_fill, 0, B.astype(float) * numerator, theta)
        _kernels.update_b(B, numerator, theta)
        assert_close(B, expected, precision(dtype))


def test_extrapolation_follows_the_power(dtype, rng):
    now, before = rng.uniform(0.1, 1, (2, 5, 37)).astype(dtype)
    for beta, tolerance in [(0, precision(dtype)), (1, precision(dtype)), (0.5, 0.05)]:
        power = now * np.clip(now / before, 0.3, 1 / 0.3) ** beta
        value, leap = before.copy(), now.copy()
        _kernels.extrapolate(value, leap, beta, 0.4)
        assert np.array_equal(value, now)
        assert_close(leap, np.maximum(power, 0.4 * now.mean(axis=0)), tolerance)


@pytest.mark.parametrize("keeps_sum", [False, True])
def test_a_step_is_stretched_by_its_secant(keeps_sum, dtype, rng):
    B, last = rng.uniform(0.1, 1, (2, 5, 37)).astype(dtype)
    stepped = B * rng.lognormal(0, 0.5, B.shape).astype(dtype)
    lengths = (rng.uniform(0.5, 6, 37) * rng.choice([1, 1, -1], 37)).astype(dtype)
    last_step = stepped - B + (B - last) / lengths  # so that the secant has these lengths
    lengths = np.where(lengths < 0, 4, np.clip(lengths, 1, 4))
    z = np.clip(lengths * (stepped - B) / (stepped + B), -0.54, 0.54)
    U = B * (1 + z) / (1 - z)
    U = np.where(z < 0, np.minimum(U, stepped), np.maximum(U, stepped)).astype(float)
    U *= stepped.sum(axis=0) / U.sum(axis=0) if keeps_sum else 1
    memory = B.copy(), stepped - B
    _kernels.stretch(B, stepped, last, last_step, np.full((1, 37), 4, dtype), 0.4, keeps_sum)
    assert_close(B, np.apply_along_axis(kl.water_fill, 0, U, 0.4), 10 * precision(dtype))
    assert np.array_equal((last, last_step), memory)
