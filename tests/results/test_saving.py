"""Fit.save and load."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import MODELS, assert_close, counts

import fastnmf


@pytest.fixture
def saved(tmp_path):
    fastnmf.nsnmf(counts(), 3, random_state=0).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


@pytest.mark.parametrize("model", [*MODELS.values(), fastnmf.snpa])
def test_a_fit_comes_back_whole(model, dtype, tmp_path):
    rows = np.array(["NA", "007", "=A1", "gène", *map(str, range(26))])
    X = fastnmf.Matrix(counts().astype(dtype), rows, np.arange(24) / 2, (4, 6))
    fit = model(X, 3)
    fit.save(tmp_path / "any name")
    again = fastnmf.load(tmp_path / "any name")
    for field in dataclasses.fields(fit):
        np.testing.assert_equal(getattr(again, field.name), getattr(fit, field.name))
    assert again.W.dtype == dtype
    assert np.array_equal(again.transform(X), fit.transform(X))
    assert [path.name for path in tmp_path.iterdir()] == ["any name"]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=30),
        pd.date_range("2020", periods=30, tz="UTC"),
        pd.MultiIndex.from_product([range(10), list("abc")]),
        pd.Index([None, 1, *map(str, range(2, 30))]),
    ],
)
def test_any_index_is_saved_without_pickle(index, tmp_path):
    frame = pd.DataFrame(counts(), index)
    fit = fastnmf.nmf(frame, 2)
    fit.save(tmp_path / "fit.npz")
    assert np.array_equal(
        fastnmf.load(tmp_path / "fit.npz").transform(frame[::-1]), fit.transform(frame)
    )


def test_a_version_1_file_opens():
    fit = fastnmf.load(Path(__file__).parents[1] / "fixtures" / "fit_v1.npz")
    assert (fit.model, fit.params) == ("nsnmf", {"theta": 0.25, "solver": "mu"})
    assert (fit.row_labels.tolist(), fit.column_labels.tolist()) == (list("abcd"), list("uvwxyz"))
    assert (fit.n_iter, fit.converged, fit.image_shape) == (200, False, (2, 3))
    assert_close(fit.transform(fit.reconstruct()), fit.H, 1e-3)


def test_damage_anywhere_is_reported_or_harmless(saved):
    whole, expected = saved.read_bytes(), fastnmf.load(saved)
    refusals = []
    for place in range(0, len(whole), 7):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 85]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            try:
                fit = fastnmf.load(saved)
            except ValueError as error:
                refusals.append(str(error))
            else:
                assert repr(fit) == repr(expected)
                assert np.array_equal(fit.reconstruct(), expected.reconstruct())
    assert all("damaged" in message or "not a saved fit" in message for message in refusals)


def test_newer_foreign_and_pickled_files_are_refused(saved):
    arrays = dict(np.load(saved))
    header = json.loads(str(arrays["header"]))
    for contents, message in [
        (arrays | {"header": json.dumps(header | {"version": 3})}, "version 3.*upgrade"),
        ({"X": arrays["W"]}, "not a saved fit"),
        (arrays | {"W": np.array([print])}, "pickle"),
        (arrays | {"W": arrays["W"][:, :2]}, "shape"),
    ]:
        np.savez(saved, **contents)
        with pytest.raises(ValueError, match=message):
            fastnmf.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, fit = saved.read_bytes(), fastnmf.nmf(counts(), 2)

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        fit.save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_a_fit_resumes_from_what_its_callback_saved(tmp_path):
    X, path = counts(), tmp_path / "fit.npz"
    options = {"solver": "mu", "tol": 0, "random_state": 0}
    fastnmf.nsnmf(X, 3, max_iter=20, callback=lambda fit: fit.save(path), **options)
    resumed = fastnmf.nsnmf(X, 3, max_iter=20, init=fastnmf.load(path), **options)
    assert_close(
        resumed.reconstruct(), fastnmf.nsnmf(X, 3, max_iter=40, **options).reconstruct(), 1e-12
    )
