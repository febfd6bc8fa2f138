import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastnmf


def test_sparseness():
    assert fastnmf.sparseness([2, 2, 2, 2]) == 0
    assert fastnmf.sparseness([0, 0, 5, 0]) == fastnmf.sparseness([0, 0]) == 1
    A = np.array([[3.0, 1], [4, 1], [0, 1], [0, 1]])
    for scale in (1, 1e-200, 1e200):
        assert fastnmf.sparseness(scale * A) == pytest.approx((0.6 + 0) / 2)
    assert fastnmf.sparseness(A.T, axis=1) == fastnmf.sparseness(A)
    with pytest.raises(ValueError, match="finite"):
        fastnmf.sparseness([1, np.nan])


def test_the_swimmer_has_disjoint_parts_in_every_combination():
    X, W, H = fastnmf.datasets.make_swimmer()
    assert np.array_equal(X, W @ H)
    assert np.array_equal(W.T @ W, np.diag([17] + 16 * [5]))
    assert np.unique(X, axis=1).shape == (1024, 256)


def test_components_are_matched_by_angle():
    reference = np.array([[1.0, 0], [0, 1], [0, 0]])
    W = np.array([[0, 0, 5], [0, 3, 5e-9], [1, 3, 0]])
    assert fastnmf.metrics.match_components(W, reference).tolist() == [2, 1]
    np.testing.assert_allclose(
        fastnmf.metrics.spectral_angles(W, reference), [np.degrees(1e-9), 45]
    )
    with pytest.raises(ValueError, match="cannot cover"):
        fastnmf.metrics.match_components(reference, W)


def test_relative_error():
    reference = np.diag([3.0, 4])
    assert fastnmf.metrics.relative_error([[0, 3], [3, 0]], reference, match=True) == 0.2
    assert fastnmf.metrics.relative_error(0 * reference, 1e200 * reference) == 1


@pytest.mark.parametrize("rows", [list("abcdef"), range(6)], ids=["text", "default numbers"])
@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        xr.DataArray,
        lambda frame: frame.astype(pd.SparseDtype(float, 0)),
        lambda frame: fastnmf.Matrix(frame.to_numpy(), frame.index, frame.columns),
    ],
    ids=["pandas", "xarray", "sparse", "Matrix"],
)
def test_labelled_factors_are_matched_by_name(form, rows, rng):
    W = pd.DataFrame(rng.random((6, 3)) ** 4, rows, list("xyz"))
    shuffled = form(W.iloc[::-1, [2, 0, 1]])
    assert fastnmf.metrics.match_components(W, shuffled).tolist() == [2, 0, 1]
    np.testing.assert_allclose(fastnmf.metrics.spectral_angles(shuffled, W), 0, atol=1e-12)
    assert fastnmf.metrics.relative_error(shuffled, W) == 0
    assert fastnmf.metrics.relative_error(W, shuffled, match=True) == 0


def test_rows_must_share_their_names_but_components_need_not(rng):
    W = pd.DataFrame(rng.random((4, 2)), list("abcd"), ["component_1", "component_2"])
    assert fastnmf.metrics.relative_error(W, W[::-1].set_axis(["rock", "tree"], axis=1)) == 0
    with pytest.raises(ValueError, match=r"W lacks 1 .* 'e'"):
        fastnmf.metrics.spectral_angles(W, W.set_axis(list("abce")))


def test_the_square_has_no_pure_column():
    X, W, H = fastnmf.datasets.make_square(0.01, random_state=0)
    assert (np.linalg.matrix_rank(W), H.shape) == (3, (4, 500))
    assert H.max() <= 0.8
    assert 0 <= (X - W @ H).min() < 0.0099 < (X - W @ H).max() <= 0.01


def test_a_scene_has_its_purity_and_noise():
    X, W, H = fastnmf.datasets.make_scene(5, (20, 30), noise=0.02, purity=0.7, random_state=0)
    assert (X.shape, H.max()) == ((100, 600), pytest.approx(0.7))
    np.testing.assert_allclose(H.sum(axis=0), 1)
    assert fastnmf.metrics.relative_error(X, W @ H) == pytest.approx(0.02, 0.05)
