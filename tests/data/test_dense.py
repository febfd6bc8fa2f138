"""Dense input: its forms and its faults."""

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_identical, counts, drafting, run_briefly

import fastnmf


def test_the_form_of_the_array_does_not_matter(tmp_path):
    X = np.minimum(counts(), 255)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    forms = [
        *(X.astype(kind) for kind in ("u1", "i8", ">f8", "f2", "g", object)),
        X.tolist(),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.broadcast_to(X, X.shape),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.ma.array(X),
        unaligned,
    ]
    with drafting():  # So each form is stored in both dtypes.
        expected = run_briefly("nsnmf", X, 3)
        for form in forms:
            assert_identical(run_briefly("nsnmf", form, 3), expected)
            assert np.array_equal(form, X)
        flags = X > 9
        assert_identical(run_briefly("nsnmf", flags, 3), run_briefly("nsnmf", 1.0 * flags, 3))


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN: fill"), (np.inf, "infinite: replace"), (-1, "negative")]
)
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csc_array])
def test_the_first_bad_entry_of_a_large_matrix_is_named(value, message, storage, dtype):
    X = np.ones((300, 700), dtype)
    X[211, 605] = X[212, 2] = value
    with pytest.raises(ValueError, match=rf"X\[211, 605\] is {message}"):
        fastnmf.nsnmf(storage(X), 3)


@pytest.mark.parametrize(
    "X", [np.ones(5), np.ones((0, 3)), np.ones((2, 2), complex), [["a"]], None]
)
def test_what_is_not_a_matrix_is_refused(X):
    with pytest.raises((TypeError, ValueError), match="X must"):
        fastnmf.nsnmf(X, 1)


def test_factors_that_overflow_are_refused():
    with pytest.raises(ValueError, match="overflow float32: scale X down"):
        fastnmf.nmf(np.full((30, 24), 1e38, np.float32), 1)
