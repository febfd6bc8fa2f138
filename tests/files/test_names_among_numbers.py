"""Coordinates, axes and replicate numbers are never read as data, nor counts as names."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf import read_matrix

M = 30
RNG = np.random.default_rng(17)
COUNTS = RNG.poisson(20, (M, 4))
START = RNG.integers(10**4, 10**7, M)
COLUMNS = {
    "names": [f"g{i}" for i in range(M)],
    "chromosomes": [f"chr{i % 3 + 1}" for i in range(M)],
    "strands": RNG.choice(["+", "-"], M),
    "starts": START,
    "ends": START + 500,
    "small": RNG.integers(1, 23, M),
    "masses": RNG.uniform(80, 900, M).round(4),
    "minutes": RNG.uniform(1, 30, M).round(2),
    "index": np.arange(M),
    "axis": 400 + 2 * np.arange(M),
}


def first_option(path, **options):
    """Return the first option that the error names."""
    with pytest.raises(ValueError, match=path.name) as error:
        read_matrix(path, **options)
    name, value = re.search(r"\b(\w+)=(\w+)", str(error.value)).groups()
    return {name: ast.literal_eval(value)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.csv"


@pytest.mark.parametrize(
    ("header", "kinds"),
    [
        ("chr,start,end", "chromosomes starts ends"),
        ("#CHROM,POS", "small starts"),
        ("chrom,chromStart,chromEnd,name", "chromosomes starts ends names"),
        ("seqnames,start,end,width,strand", "chromosomes starts ends small strands"),
        ("PeakID,Chr,Start,End,Strand,Peak Score", "index chromosomes starts ends strands small"),
        ("feature,mz,rt", "names masses minutes"),
        ("mz,rt", "masses minutes"),
        ("feature,quality,mz", "names small masses"),
        ("row ID,row m/z,row retention time", "index masses minutes"),
        ("name,mzmed,mzmin,rtmed,npeaks", "names masses masses minutes small"),
        ("Compound,Mass,RT [min]", "names masses minutes"),
        ("barcode,x,y", "names small small"),
        ("sample,batch,replicate", "names small small"),
        ("transcript,length", "names starts"),
        (",nm", "index axis"),
        (",Wavelength (nm)", "index axis"),
        (",gene_id", "index starts"),
        (",Wellenlänge", "index axis"),
    ],
)
def test_columns_that_describe_the_rows(path, header, kinds):
    table = pd.DataFrame(dict(enumerate([*(COLUMNS[kind] for kind in kinds.split()), *COUNTS.T])))
    table.to_csv(path, header=[*header.split(","), *"ABCD"], index=False)
    matrix = read_matrix(path, **first_option(path))
    assert_array_equal(matrix.X, COUNTS)
    assert matrix.column_labels.tolist() == [*"ABCD"]


def test_columns_of_another_kind_before_a_numbered_series(path):
    table = pd.DataFrame(COUNTS, COLUMNS["names"]).add_prefix("S")
    table.insert(0, "Masse", COLUMNS["masses"])
    table.to_csv(path)
    assert first_option(path) == {"label_columns": 2}


def test_coordinates_without_a_header(path):
    table = pd.DataFrame(COUNTS, [COLUMNS[kind] for kind in ["chromosomes", "starts", "ends"]])
    table.to_csv(path, header=False)
    assert first_option(path, header=False) == {"label_columns": 3}


@pytest.mark.parametrize("width", [2, 60])
def test_coordinates_after_the_data(path, rng, width):
    table = pd.DataFrame(rng.poisson(9, (M, width)), COLUMNS["names"]).add_prefix("S")
    table.assign(mz=COLUMNS["masses"]).to_csv(path)
    with pytest.raises(ValueError, match=r"'mz' .* move it to the front.* label_columns=1"):
        read_matrix(path)
    assert read_matrix(path, label_columns=1).X.shape == (M, width + 1)


@pytest.mark.parametrize("index_name", [None, "gene"])
@pytest.mark.parametrize("level_names", [None, ["group", "rep"], ["Gruppe", "Tier"]])
@pytest.mark.parametrize("second", [[1, 2, 1, 2], [1, 2, 3, 4], [*"abab"]])
def test_a_header_of_two_rows(path, second, level_names, index_name):
    columns = pd.MultiIndex.from_arrays([[*"AABB"], second], names=level_names)
    pd.DataFrame(COUNTS, pd.Index(COLUMNS["names"], name=index_name), columns).to_csv(path)
    matrix = read_matrix(path, **first_option(path))
    assert_array_equal(matrix.X, COUNTS)
    assert matrix.column_labels.tolist() == [f"{group} {rep}" for group, rep in columns]
    assert matrix.row_labels.tolist() == COLUMNS["names"]


@pytest.mark.parametrize(
    ("text", "n_rows"),
    [
        ("A,A,B,B\n1,2,1,2\n5,9,3,7\n8,2,6,1", 2),
        ("gene,a,b,c,d\ntime (h),0,2,8,24\nx,5,9,3,7\ny,8,2,6,1", 2),
        (",A,,B,\n,1,2,1,2\nx,5,9,3,7\ny,8,2,6,1", 2),
        ("kind,A,A,B,B\nmouse,17,4,9,32\ngene,,,,\nx,5,9,3,7\ny,8,2,6,1", 3),
        ("kind,A,A,B,B\ndose,0,5,0,5\nrep,1,1,1,1\nx,5,9,3,7\ny,8,2,6,1", 3),
    ],
)
def test_other_rows_that_describe_the_columns(path, text, n_rows):
    path.write_text(text)
    assert first_option(path) == {"header_rows": n_rows}
    assert read_matrix(path, header_rows=n_rows).X.tolist() == [[5, 9, 3, 7], [8, 2, 6, 1]]


def test_a_header_of_two_rows_of_numbers(path):
    pd.DataFrame(COUNTS, columns=pd.MultiIndex.from_product([[0, 5], [1, 2]])).to_csv(path)
    assert first_option(path) == {"header": True}
    assert first_option(path, header=True) == {"header_rows": 2}
    assert_array_equal(read_matrix(path, header_rows=2).X, COUNTS)


def test_a_second_row_can_be_declared_data(path):
    path.write_text("gene,A,A,B,B\nx,1,2,1,2\ny,5,9,3,7")
    assert first_option(path) == {"header_rows": 2}
    assert read_matrix(path, header_rows=1).X.tolist() == [[1, 2, 1, 2], [5, 9, 3, 7]]
    with pytest.raises(ValueError, match="contradicts"):
        read_matrix(path, header_rows=2, header=False)


@pytest.mark.parametrize("heading", ["cell", "sample", "label", "Name", "object"])
@pytest.mark.parametrize("counts", [[3, 0, 3, 1], [900, 900, 950, 990], [7, 2, 9, 4]])
def test_counts_under_a_noun_are_not_taken_for_names(path, heading, counts):
    table = pd.DataFrame({heading: counts, "wall": [1, 0, 4, 2], "sap": [5, 5, 0, 1]})
    table.to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"label_columns=1 .* label_columns=0"):
        read_matrix(path)
    assert_array_equal(read_matrix(path, label_columns=0).X, table)


@pytest.mark.parametrize("names", [[1, 2, 5], [7157, 672, 1956]])
def test_ids_under_a_noun_are_names(path, names):
    pd.DataFrame({"sample": names, "wall": [1, 0, 4], "sap": [5, 5, 0]}).to_csv(path, index=False)
    assert read_matrix(path).row_labels.tolist() == list(map(str, names))


@pytest.mark.parametrize(
    "header", ["A A B B", "control t1 t2 t3", "Sepal.Length Sepal.Width mass_g b", "TP53 LAT X NM"]
)
def test_plain_tables_raise_no_question(path, header):
    by_first_column = COUNTS[np.argsort(-COUNTS[:, 0])]
    pd.DataFrame(by_first_column, COLUMNS["names"], header.split()).to_csv(path)
    assert_array_equal(read_matrix(path).X, by_first_column)


SAVE = {
    "m.npy": np.save,
    "m.npz": lambda path, X: np.savez(path, X=X),
    "m.mat": lambda path, X: scipy.io.savemat(path, {"spectra": X}),
}


@pytest.mark.parametrize("name", SAVE)
@pytest.mark.parametrize("axis", [COLUMNS["axis"], 1e7 / COLUMNS["axis"], np.geomspace(0.01, 1, M)])
def test_an_axis_inside_an_array(tmp_path, rng, name, axis):
    path = tmp_path / name
    X = rng.random((M, 12))
    SAVE[name](path, np.column_stack([axis, X]))
    assert first_option(path) == {"label_columns": 1}
    matrix = read_matrix(path, label_columns=1)
    assert_array_equal(matrix.X, X)
    assert_allclose(matrix.row_labels.astype(float), axis)
    assert read_matrix(path, label_columns=0).X.shape == (M, 13)

    SAVE[name](path, np.vstack([axis, X.T]))
    assert first_option(path) == {"header": True}
    assert_array_equal(read_matrix(path, header=True).X, X.T)
    assert read_matrix(path, header=False).X.shape == (13, M)


def test_two_axes_inside_an_array(tmp_path, rng):
    path = tmp_path / "m.npy"
    X = rng.random((M, 12))
    np.save(path, np.block([[np.nan, 5.0 * np.arange(12)], [COLUMNS["axis"][:, None], X]]))
    assert first_option(path) == {"label_columns": 1}
    assert first_option(path, label_columns=1) == {"header": True}
    matrix = read_matrix(path, label_columns=1, header=True)
    assert_array_equal(matrix.X, X)
    assert (matrix.row_labels[0], matrix.column_labels[1]) == ("400", "5")


def test_smooth_arrays_raise_no_question(tmp_path):
    time = np.linspace(0, 3, 40)
    peak = np.exp(-(np.linspace(-2, 2, 25) ** 2))
    for X in np.outer(peak, np.exp(-time)), np.outer(time, peak), np.arange(400).reshape(20, 20):
        np.save(tmp_path / "m.npy", X)
        assert_array_equal(read_matrix(tmp_path / "m.npy").X, X)


def test_the_wavelengths_in_a_real_matlab_file(data_folder):
    path = data_folder / "files/METING9.MAT"
    matrix = read_matrix(path, **first_option(path))
    assert matrix.X.shape == (401, 271)
    assert matrix.row_labels[[0, -1]].tolist() == ["200", "600"]
