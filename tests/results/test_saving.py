"""Fit.save and load."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ALL_MODELS, assert_close, counts, run_briefly

import fastnmf

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saved(tmp_path):
    fastnmf.nsnmf(counts(), 3, random_state=0).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


def assert_same_fields(fit, expected):
    for field in dataclasses.fields(expected):
        np.testing.assert_equal(getattr(fit, field.name), getattr(expected, field.name))


def contents(path):
    """Return the header and the arrays of a file, read with NumPy alone."""
    with np.load(path) as file:
        arrays = dict(file)
    return json.loads(str(arrays.pop("header"))), arrays


@pytest.mark.parametrize("name", ALL_MODELS)
def test_a_fit_comes_back_whole(name, dtype, tmp_path):
    rows = np.array(["NA", "007", "=A1", "gène", *map(str, range(26))])
    X = fastnmf.Matrix(counts().astype(dtype), rows, np.arange(24) / 2, (4, 6))
    fit = run_briefly(name, X, 3)
    fit.save(tmp_path / "any name")
    again = fastnmf.load(tmp_path / "any name")
    assert_same_fields(again, fit)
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
    fit = fastnmf.load(FIXTURES / "fit_v1.npz")
    assert (fit.model, fit.params) == ("nsnmf", {"theta": 0.25, "solver": "mu"})
    assert (fit.row_labels.tolist(), fit.column_labels.tolist()) == (list("abcd"), list("uvwxyz"))
    assert (fit.n_iter, fit.converged, fit.image_shape) == (200, False, (2, 3))
    assert_close(fit.transform(fit.reconstruct()), fit.H, 1e-3)


with np.load(FIXTURES / "format_1" / "transformed.npz") as file:
    ENCODINGS = dict(file)
NEW_COLUMNS = ENCODINGS.pop("X")


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_model_opens_from_format_1_and_saves_as_format_2(name, tmp_path):
    path = FIXTURES / "format_1" / f"{name}.npz"
    header, arrays = contents(path)
    fit = fastnmf.load(path)
    assert header["version"] == 1
    assert (fit.model, fit.image_shape) == (header["model"], (2, 4))
    assert fit.params.items() >= header["params"].items()
    for key in "converged", "explained_variance":
        assert getattr(fit, key) == header[key]
    for key, array in arrays.items():
        np.testing.assert_array_equal(getattr(fit, key), array, strict=True)
    assert fit.settled is fit.explained_variation is None
    assert f"explained variance {header['explained_variance']:.2%}" in repr(fit)
    assert_close(fit.transform(NEW_COLUMNS), ENCODINGS[name], 1e-4)

    fit.save(tmp_path / "again.npz")
    assert contents(tmp_path / "again.npz")[0]["version"] == 2
    assert_same_fields(fastnmf.load(tmp_path / "again.npz"), fit)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("nsnmf", {"theta": 5}),
        ("nsnmf", {"theta": float("nan")}),
        ("nsnmf", {"theta": "0.5"}),
        ("nsnmf", {"solver": "best"}),
        ("nsnmf", {"unheard_of": 1}),
        ("nmf", {"loss": "huber"}),
        ("nmf-penalised", {"l1_h": -1}),
        ("nmf-penalised", {"scale": -1}),
        ("lnmf", {"refit": "no"}),
        ("snmf", {"alpha": -1}),
        ("nnsc", {"alpha": -1}),
        ("nmfsc", {"sparseness_h": 2}),
        ("minvol", {"delta": -1}),
        ("snpa", {"constraint": "sum=2"}),
    ],
    ids=str,
)
def test_an_edited_parameter_is_damage(name, params, tmp_path):
    path = tmp_path / "fit.npz"
    run_briefly(name, counts(), 3).save(path)
    header, arrays = contents(path)
    header["params"] |= params
    np.savez(path, header=json.dumps(header), **arrays)
    with pytest.raises(ValueError, match=f"is damaged.*{next(iter(params))}"):
        fastnmf.load(path)


EDITS = {
    "float16": lambda fit: {"W": fit.W.astype("f2"), "H": fit.H.astype("f2")},
    "two dtypes": lambda fit: {"H": fit.H.astype("f4")},
    "integers": lambda fit: {"W": fit.W.astype(int), "H": fit.H.astype(int)},
    "complex": lambda fit: {"H": fit.H.astype(complex)},
    "negative": lambda fit: {"H": fit.H - 1},
    "NaN": lambda fit: {"W": fit.W * np.nan},
    "infinite": lambda fit: {"W": fit.W + np.inf},
    "flat": lambda fit: {"W": fit.W.ravel()},
    "no components": lambda fit: {"W": fit.W[:, :0], "H": fit.H[:0]},
    "short history": lambda fit: {"history": fit.history[1:]},
    "no history": lambda fit: {"history": fit.history[:0], "history_iter": fit.history_iter[:0]},
    "short settled": lambda fit: {"settled": fit.settled[1:]},
    "outlier past the end": lambda fit: {"outliers": np.array([24])},
    "converged": lambda fit: {"converged": "yes"},
    "explained_variance": lambda fit: {"explained_variance": "high"},
    "image_shape": lambda fit: {"image_shape": [4.5, 6]},
    "no parameters": lambda fit: {"params": {}},
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_field_is_damage(edit, saved):
    header, arrays = contents(saved)
    for key, value in EDITS[edit](fastnmf.load(saved)).items():
        (header if key in header else arrays)[key] = value
    np.savez(saved, header=json.dumps(header), **arrays)
    with pytest.raises(ValueError, match="is damaged"):
        fastnmf.load(saved)


def test_damage_anywhere_is_reported_or_harmless(saved):
    whole, expected = saved.read_bytes(), fastnmf.load(saved)
    refusals = []
    for place in range(0, len(whole), 23):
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
    for edited, message in [
        (arrays | {"header": json.dumps(header | {"version": 3})}, "version 3.*upgrade"),
        ({"X": arrays["W"]}, "not a saved fit"),
        (arrays | {"W": np.array([print])}, "pickle"),
        (arrays | {"W": arrays["W"][:, :2]}, "shape"),
    ]:
        np.savez(saved, **edited)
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
