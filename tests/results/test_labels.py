"""DataFrames, AnnData, and reading a fit."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import assert_close, assert_identical, counts

import fastnmf
from fastnmf._data.containers import labelled

GENES, CELLS = [f"g{i}" for i in range(30)], [f"c{j}" for j in range(24)]


def fit_of(X, **options):
    return fastnmf.nsnmf(X, 3, random_state=0, **options)


@pytest.fixture
def frame():
    return pd.DataFrame(counts(), GENES, CELLS)


@pytest.fixture
def cells_by_genes(anndata):
    return lambda X: anndata.AnnData(X.T, pd.DataFrame(index=CELLS), pd.DataFrame(index=GENES))


def test_labels_carry_through(frame):
    fit = fit_of(frame)
    assert_identical(fit, fit_of(counts()))
    W, H = fit.to_frames()
    assert (list(W.index), list(H.columns), list(W.columns)) == (GENES, CELLS, list(H.index))
    assert np.array_equal(W, fit.W)
    assert fit.top_features(2)[1].tolist() == list(W.iloc[:, 1].nlargest(2).index)


def test_other_kinds_of_column(frame):
    expected = fit_of(frame)
    assert_identical(fit_of(frame.astype({"c0": int, "c1": "Int32", "c2": "float32"})), expected)
    assert_close(fit_of(frame.astype(pd.SparseDtype(float, 0))).W, expected.W, 1e-6)
    with pytest.raises(TypeError, match="column 'id'"):
        fit_of(frame.assign(id="007"))
    holed = frame.astype("Int64").mask(np.eye(30, 24, dtype=bool))
    assert_identical(fit_of(holed, mask=holed.notna()), fit_of(frame, mask=1 - np.eye(30, 24)))


def test_transform_matches_rows_by_name(frame):
    fit = fit_of(frame)
    shuffled = pd.concat([frame[::-1], frame[:1].set_axis(["other"])])
    assert np.array_equal(fit.transform(shuffled), fit.transform(frame))
    with pytest.raises(ValueError, match=r"lacks 1 .* 'g0'"):
        fit.transform(frame[1:])
    with pytest.raises(ValueError, match="'g0' is repeated"):
        fit.transform(pd.concat([frame, frame[:1]]))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
def test_anndata_is_cells_by_genes(form, cells_by_genes, tmp_path):
    adata = cells_by_genes(form(counts()))
    fit = fit_of(adata[:, 5:])
    assert_close(fit.W, fit_of(counts()[5:]).W, 1e-6)
    assert list(fit.column_labels) == CELLS
    adata = adata[::-1].copy()
    fit.to_anndata(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert np.array_equal(adata.obsm["X_nmf"], fit.H.T[::-1])
    assert np.array_equal(adata.varm["nmf"], np.vstack([np.zeros((5, 3)), fit.W]))
    assert adata.uns["nmf"]["params"]["theta"] == 0.5
    assert np.array_equal(fit.transform(adata), fit.transform(adata[:, 5:]))


def test_an_anndata_mask_is_cells_by_genes(cells_by_genes):
    adata = cells_by_genes(counts())
    observed = counts() > 3
    expected = fit_of(counts(), mask=observed)
    assert_identical(fit_of(adata, mask=observed.T), expected)
    assert_identical(fit_of(adata, mask=adata.to_df().iloc[::-1, ::-1] > 3), expected)
    assert_identical(fit_of(adata, missing=scipy.sparse.coo_array(~observed.T)), expected)


def test_cells_with_several_levels_of_names_are_written_back(anndata):
    cells = pd.MultiIndex.from_product([["a", "b"], CELLS[:12]])
    with anndata.settings.override(restrict_index_types=False):
        adata = anndata.AnnData(counts().T, pd.DataFrame(index=cells))
        fit = fit_of(adata)
        backwards = adata[::-1].copy()
        fit.to_anndata(backwards)
        assert np.array_equal(backwards.obsm["X_nmf"], fit.H.T[::-1])


def test_biclusters_and_contrast_find_planted_blocks(rng):
    X = rng.poisson(1, (30, 24)).astype(float)
    X[:10, :12] += 40
    X[10:20, 12:] += 20
    X[29] = 900
    fit = fastnmf.nmf(pd.DataFrame(X, GENES, CELLS), 2, random_state=0)
    first, second = fit.biclusters(0.9)
    assert (set(first.rows), set(second.row_labels)) == (set(range(10)), set(GENES[10:20]))
    assert (set(first.columns), set(second.column_labels)) == (set(range(12)), set(CELLS[12:]))
    assert fit.top_features(1).tolist() == [["g29"], ["g29"]]
    assert set(fit.top_features(10, by="contrast")[0]) == set(GENES[:10])


def test_a_mask_and_a_start_are_matched_by_name(frame):
    observed = frame > 3
    fit = fit_of(frame, mask=observed)
    assert_identical(fit_of(frame, mask=observed.iloc[::-1, ::-1]), fit)
    again = fit_of(frame.iloc[::-1, ::-1], mask=observed, init=fit)
    assert again.history[0] == pytest.approx(fit.objective, 1e-3)


def test_a_start_of_two_frames_is_matched_by_name(frame):
    W, H = fit_of(frame).to_frames()
    expected = fit_of(frame, init=(W.to_numpy(), H.to_numpy()))
    assert_identical(fit_of(frame, init=(W[::-1], H.iloc[:, ::-1])), expected)
    with pytest.raises(ValueError, match=r"init lacks 1 .* 'g0'"):
        fit_of(frame, init=(W.rename(index={"g0": "other"}), H))


def test_shuffled_default_numbers_are_not_matched_with_a_bare_array():
    shuffled = pd.DataFrame(counts()).iloc[::-1]
    fit = fit_of(counts())
    for call in (
        lambda: fit.transform(shuffled),
        lambda: fit_of(shuffled).transform(counts()),
        lambda: fit_of(counts(), mask=shuffled > 3),
    ):
        with pytest.raises(ValueError, match=r"out of order \(29, 28"):
            call()
    assert np.array_equal(fit.transform(shuffled.sort_index()), fit.transform(counts()))
    assert np.array_equal(
        fit.transform(pd.DataFrame(counts()).iloc[:, ::-1]), fit.transform(counts()[:, ::-1])
    )
    start = fit_of(shuffled)
    assert fit_of(shuffled, init=start).history[0] == pytest.approx(start.objective, 1e-3)


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(30), pd.Index(np.arange(30))], ids=["range", "plain"]
)
def test_default_numbers_are_names_beside_other_numbers(index, tmp_path):
    table = pd.DataFrame(counts(), index)
    fit_of(table[:20]).save(tmp_path / "fit.npz")
    fit = fastnmf.load(tmp_path / "fit.npz")
    for rows in table, table[::-1], table.rename(index=str)[::-1]:
        assert fit.score(rows) == fit.score(counts()[:20])
    for rows in table[5:25], table[10:], table.drop([3])[:20], table[5:25].rename(index=str):
        with pytest.raises(ValueError, match=r"X lacks .* pass a bare array"):
            fit.score(rows)
    with pytest.raises(ValueError, match="X lacks 5 "):
        fit_of(table[5:25]).score(table[:20])
    with pytest.raises(ValueError, match="mask lacks 5 "):
        fit_of(table[:20], mask=table[5:25] > 3)
    observed = table > 3
    assert_identical(fit_of(table, mask=observed[::-1]), fit_of(table, mask=observed))


@pytest.mark.parametrize("names", [GENES, np.linspace(400.5, 700, 30)], ids=["text", "floats"])
def test_default_numbers_are_no_names_beside_other_labels(names):
    plain = pd.DataFrame(counts())
    named = plain.set_axis(names)
    expected = fit_of(counts()).transform(counts())
    assert np.array_equal(fit_of(plain).transform(named), expected)
    assert np.array_equal(fit_of(named).transform(plain), expected)


DAYS = pd.date_range("2020-01-01", periods=30, unit="ns")
HOURS = pd.date_range("2020-01-01", periods=30, freq="h", tz="Europe/Paris")


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (DAYS, DAYS.as_unit("s")),
        (DAYS.date, DAYS),
        (DAYS, DAYS.strftime("%Y-%m-%d")),
        (HOURS, HOURS.tz_convert("Asia/Tokyo").as_unit("ms")),
        (DAYS - DAYS[0], (DAYS - DAYS[0]).as_unit("s")),
    ],
)
def test_equal_times_match(frame, fitted, given, tmp_path):
    fit_of(frame.set_axis(fitted)).save(tmp_path / "fit.npz")
    fit = fastnmf.load(tmp_path / "fit.npz")
    assert fit.row_labels.dtype.kind in "Mm"
    assert np.array_equal(fit.transform(frame.set_axis(given)[::-1]), fit.transform(counts()))


def test_a_frame_with_sparse_columns_stays_sparse(frame, dtype):
    frame = frame.astype(dtype)
    sparse, nan_filled = (frame.astype(pd.SparseDtype(dtype, fill)) for fill in (0, np.nan))
    for form in sparse, sparse.assign(c3=frame["c3"]), nan_filled:
        X = labelled(form).X
        assert (X.nnz, X.dtype) == (np.count_nonzero(frame), dtype)
        assert np.array_equal(X.toarray(), frame)


def test_nan_gaps_are_not_taken_for_zeros(frame):
    holed = frame.astype(float).mask(np.eye(30, 24, dtype=bool))
    sparse = holed.astype(pd.SparseDtype(float))
    with pytest.raises(ValueError, match=r"'c0' are NaN: pass X.fillna\(0\)"):
        fit_of(sparse)
    fit = fit_of(sparse.fillna(0), mask=sparse.notna())
    assert_close(fit.W, fit_of(holed, mask=holed.notna()).W, 1e-6)


@pytest.mark.parametrize("kind", ["dense", "sparse", "dense blocks", "sparse blocks"])
def test_a_bad_entry_is_named_by_its_place_before_rows_are_matched(kind, frame):
    X = counts()[::-1].copy()
    X[27, 13] = -1
    given = scipy.sparse.csr_array(X) if kind == "sparse" else X
    if "blocks" in kind:
        given = da.from_array(X, (10, 8))
        given = given.map_blocks(scipy.sparse.csr_array) if "sparse" in kind else given
    with pytest.raises(ValueError, match=r"X\[27, 13\] is negative"):
        fit_of(frame[:20]).transform(fastnmf.Matrix(given, GENES[::-1]))
