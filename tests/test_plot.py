import io
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close, counts
from matplotlib.figure import Figure

import fastnmf
from fastnmf import plot

NAMES = np.array([r"$\bad$", "NA", "007", "=A1", *map(str, range(26))])
X = fastnmf.Matrix(counts(), NAMES, NAMES[:24], (4, 6))


@pytest.fixture(scope="module")
def fit():
    return fastnmf.nsnmf(X, 3, random_state=0)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())  # a label read as mathematics would fail here


def test_basis_images(fit, ax):
    grid = plot.basis_images(fit, (5, 6), ax=ax).get_array()
    assert_close(grid[:5, 7:], (fit.W[:, 1] / fit.W[:, 1].max()).reshape(5, 6), 1e-12)
    with pytest.raises(ValueError, match="30 pixels"):
        plot.basis_images(fit, (5, 5), ax=ax)


def test_abundance_maps(fit, ax):
    assert np.array_equal(plot.abundance_maps(fit, ax=ax).get_array()[5:, :6].ravel(), fit.H[2])


def test_profiles(fit, ax):
    assert np.array_equal(plot.profiles(fit, ax=ax)[1].get_ydata(), fit.W[:, 1])
    assert [label.get_text() for label in ax.get_xticklabels()] == list(NAMES)


def test_time_courses(fit, ax):
    line = plot.time_courses(fit, np.arange(24) * 5, ax=ax)[2]
    assert np.array_equal(line.get_xydata().T, [np.arange(24) * 5, fit.H[2]])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array, da.from_array])
def test_heatmap_cells_match_their_labels(fit, ax, form):
    cells = plot.heatmap(fit, form(X.X), ax=ax).get_array()
    rows, columns = (
        [list(NAMES).index(label.get_text()) for label in axis.get_ticklabels()]
        for axis in (ax.yaxis, ax.xaxis)
    )
    assert_close(cells, (X.X / X.X.max(axis=1, keepdims=True))[np.ix_(rows, columns)], 1e-12)
    assert np.all(np.diff(fit.H.argmax(axis=0)[columns]) >= 0)


def test_consensus_matrix(ax):
    result = fastnmf.consensus(X, 3, 3, random_state=0)
    assert plot.consensus_matrix(result, ax=ax).get_array().sum() == pytest.approx(
        result.matrix().sum()
    )


def test_selection_curves(ax):
    result = fastnmf.select(X, [2, 3], [0, 0.5], random_state=0)
    plain, _, ring = plot.selection_curves(result, ax=ax)
    assert np.array_equal(plain.get_ydata(), result.table["held_out_loss"][::2])
    assert ring.get_xdata() == [result.rank]


def test_convergence(fit, ax):
    assert np.array_equal(plot.convergence(fit, ax=ax).get_ydata(), fit.history)


def test_heatmap_matches_by_name(fit, ax):
    names = np.array([f"n{i}" for i in range(30)])
    fit = replace(fit, row_labels=names, column_labels=names[:24])
    backwards = fastnmf.Matrix(X.X[::-1, ::-1], names[::-1], names[23::-1])
    cells, expected = (plot.heatmap(fit, A, ax=ax).get_array() for A in (backwards, X.X))
    assert np.array_equal(cells, expected)


@pytest.mark.parametrize("form", [np.asarray, np.ma.masked_invalid, scipy.sparse.csr_array])
def test_heatmap_leaves_missing_entries_blank(fit, ax, form):
    holed = X.X.astype(float)
    holed[1, 2] = np.nan
    ((row, column),) = np.argwhere(plot.heatmap(fit, form(holed), ax=ax).get_array().mask)
    assert ax.get_yticklabels()[row].get_text() == NAMES[1]
    assert ax.get_xticklabels()[column].get_text() == NAMES[2]


def test_columns_without_a_cluster_come_last_and_blank(ax):
    result = fastnmf.consensus(X, 3, 3, random_state=0)
    result = replace(result, labels=np.where(np.arange(24) == 1, -1, result.labels))
    blank = plot.consensus_matrix(result, ax=ax).get_array().mask
    assert blank[-1].all()
    assert blank[:, -1].all()
    assert not blank[:-1, :-1].any()
    assert ax.get_xticklabels()[-1].get_text() == NAMES[1]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no cluster"]


def test_heatmap_puts_an_empty_column_in_no_group(fit, ax):
    plot.heatmap(replace(fit, H=fit.H * (np.arange(24) != 1)), ax=ax)
    assert ax.get_xticklabels()[-1].get_text() == NAMES[1]
