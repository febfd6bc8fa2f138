import gzip
import io
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastnmf
from fastnmf._files import read_matrix

CLEAN = "gene,a,b,c\nx,1.5,2,30\ny,4,0.25,6\nz,7,8,1\n"
VALUES = [[1.5, 2, 30], [4, 0.25, 6], [7, 8, 1]]
GCT = "#1.2\n2\t2\nName\tDescription\ta\tb\n007\tna\t1\t2\nNA\t\t3\t4\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="m.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "shape", "first_row"),
    [
        ("files/Samples_SBS.txt", (96, 21), "A[C>A]A"),
        ("files/csv_example.csv", (96, 9), "C>A ACA"),
        ("files/21_breast_WGS_substitutions.mat", (96, 21), None),
        ("files/all_aml_train.gct", (5857, 38), "AFFX-BioB-3_at"),
        ("files/pbmc_raw.txt", (230, 80), "MS4A1"),
        ("files/10x_v2", (240, 80), "MS4A1"),
        ("files/10x_v3", (3, 5), "RP11-34P13.3"),
        ("cbcl.npz", (361, 2429), None),
        ("brain.npz", (2394, 256), None),
        ("golub.npz", (5000, 38), None),
        ("samson.npz", (156, 9025), None),
        ("pbmc3k.npz", (13714, 2700), None),
        ("reuters.npz", (18933, 8293), None),
    ],
)
def test_real_files(data_folder, name, shape, first_row):
    matrix = read_matrix(data_folder / name)
    assert matrix.X.shape == shape
    if first_row:
        assert matrix.row_labels[0] == first_row
        assert (len(matrix.row_labels), len(matrix.column_labels)) == shape


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        *(CLEAN.replace(",", delimiter) for delimiter in ["\t", ";", "|", " ", "  ", " , "]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", ",\n", "\n,,,\n"]),
        *(title + CLEAN for title in ["Counts\n\n", "Counts,,,\n", "Run 3, 2024\n", "# a\n# b\n"]),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
        CLEAN.replace("30", '"30"'),
        CLEAN.removeprefix("gene"),
        CLEAN.removeprefix("gene,"),
    ],
)
def test_dialects_give_the_clean_result(read, text):
    for matrix in read(text), read(gzip.compress(text.encode()), "m.tsv.gz"):
        assert_array_equal(matrix.X, VALUES)
        assert matrix.row_labels.tolist() == ["x", "y", "z"]
        assert matrix.column_labels.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("end", ["\n", "\n,,\n"])
def test_labels_stay_as_written(read, end):
    names = ["NA", "007", "=A1", "$x$", "#1", "'-a", "a,b", "NA", "1e3", "é"]
    lines = [",".join(["", *(f'"{name}"' for name in names)])]
    lines += [f'"{name}"' + ",1" * len(names) for name in names]
    matrix = read(end.join(lines))
    assert matrix.row_labels.tolist() == matrix.column_labels.tolist() == names
    assert matrix.row_labels.dtype.kind == matrix.column_labels.dtype.kind == "U"


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("gene_id,a,b\n7157,1,2\n672,3,4", ["7157", "672"], ["a", "b"]),
        (",2001,2002\n0,1,2\n1,3,4", ["0", "1"], ["2001", "2002"]),
        ("time (min),a,b\n0.5,1,2\n2,3,4", ["0.5", "2"], ["a", "b"]),
        ("scan_index,a,b\n1,1,2\n2,3,4", ["1", "2"], ["a", "b"]),
        ("a,b\n1,1,2\n2,3,4", ["1", "2"], ["a", "b"]),
        ("gene,5,3\nx,1,2\ny,3,4", ["x", "y"], ["5", "3"]),
        ("n,s,a,b\n9,x,1,2\n5,y,3,4", ["9 x", "5 y"], ["a", "b"]),
        ("n,a,b\n007,1,2\n008,3,4", ["007", "008"], ["a", "b"]),
    ],
)
def test_numeric_names(read, text, rows, columns):
    matrix = read(text)
    assert_array_equal(matrix.X, [[1, 2], [3, 4]])
    assert (matrix.row_labels.tolist(), matrix.column_labels.tolist()) == (rows, columns)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_plain_numbers_need_no_options(tmp_path, rng, delimiter):
    for X in rng.random((70, 9)), rng.poisson(3, (30, 50)), np.arange(12).reshape(3, 4):
        np.savetxt(tmp_path / "m.txt", X, "%.17g", delimiter)
        matrix = read_matrix(tmp_path / "m.txt")
        assert_allclose(matrix.X, X, atol=1e-15)
        assert matrix.row_labels is matrix.column_labels is None


@pytest.mark.parametrize(
    ("text", "options", "first_row"),
    [
        ("400,410,420\n5,1,3\n2,9,4", {"header": True}, [5, 1, 3]),
        ("x,5,1\ny,2,9", {"header": False}, [5, 1]),
        ("1,5,2\n2,1,9\n3,7,4\n4,2,2", {"label_columns": 1}, [5, 2]),
        ("7157,.5,.2\n672,.1,.9\n1956,.7,.4", {"label_columns": 1}, [0.5, 0.2]),
        ("thing,S1,S2\n9,5,2\n4,1,9", {"label_columns": 1}, [5, 2]),
        ("name,entrez,a\nx,7157,2\ny,672,9", {"label_columns": 2}, [2]),
        ("time (min),age,mass\n23,4,9\n31,5,1\n27,3,8", {"label_columns": 0}, [23, 4, 9]),
        ("uv_index,wind,rain\n3,4,9\n7,5,1\n5,3,8", {"label_columns": 0}, [3, 4, 9]),
        ("cell,wall,sap\n2.5,4,9\n1.5,5,1", {"label_columns": 0}, [2.5, 4, 9]),
        ("Counts\n5,1,3\n2,9,4", {"skip_rows": 1}, [5, 1, 3]),
        ("g\ta\tb\nx\t1,234\t5", {"decimal": ","}, [1.234, 5]),
        ("g\ta\tb\nx\t1,234\t5", {"decimal": "."}, [1234, 5]),
        ("g;a;b\nx;1.234;5", {"decimal": ","}, [1234, 5]),
        ("g,a,b\né,1,2".encode("cp1252"), {"encoding": "cp1252"}, [1, 2]),
        ("g,a,b\né,1,2".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
    ],
)
def test_the_error_names_the_option_that_settles_it(read, text, options, first_row):
    ((name, value),) = options.items()
    with pytest.raises(ValueError, match=r"m\.csv") as error:
        read(text)
    assert f"{name}={value!r}" in str(error.value)
    assert read(text, **options).X[0].tolist() == first_row


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", ""), r"line 3, column 3 \('y', 'b'\) is empty.*empty='missing'"),
        (CLEAN.replace("0.25", "low"), "line 3, column 3 .* 'low'"),
        (CLEAN.replace("4", "low"), "line 3, column 2 .* 'low'"),
        (CLEAN.replace(",6", ""), "line 3 has 3 cells"),
        (CLEAN.replace("30", "30,9"), "line 2 has 5 cells"),
        (CLEAN.replace("x", '"x').replace("y", '"y'), "quote"),
        ("g,a,b\nx,5%,1\ny,6%,2", "'5%'"),
        ("g,a,b\nx,1,True\ny,6,False", "'True'"),
        ("5,1\nNA,NA\n2,9", "line 2, column 1 is empty"),
        ("g,a,b,note\nx,1,2,ok\ny,6,3,ok", "column 4 .* move it to the front"),
        ("", "no rows"),
    ],
)
def test_bad_tables(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_long_row_where_pandas_starts_a_block(read):
    lines = ["1" + ",1" * 1023] * 1100
    lines[512] += ",7"
    with pytest.raises(ValueError, match="line 513 has 1025 cells"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN + f"{name},12.5,10.25,37" for name in ["Total", "All", "total_reads"]),
        CLEAN + "Grand Total,12.5,10.3,37",
        CLEAN.replace("\nx", "\nSUM,12.5,10.25,37\nx"),
        CLEAN + "__no_feature,90,80,70\n__ambiguous,1,2,3",
        CLEAN + "__no_feature,90,80,70\nTotal,102.5,90.25,107",
        "g,a,b,c,Total\nx,1.5,2,30,33.5\ny,4,0.25,6,10.25\nz,7,8,1,16\nTotal,12.5,10.25,37,59.75",
        "g,a,b,c,All\nx,1.5,2,30,11.2\ny,4,0.25,6,3.4\nz,7,8,1,5.3\nAll,4.2,3.4,12.3,6.6",
    ],
)
def test_sums_are_left_out(read, text):
    with pytest.warns(UserWarning, match="left out"):
        matrix = read(text)
    assert_array_equal(matrix.X, VALUES)
    assert (matrix.row_labels.tolist(), matrix.column_labels.tolist()) == ([*"xyz"], [*"abc"])


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (",A,B,All\nA,1,9,2\nB,7,3,1\nAll,0,2,1\n", (3, 3)),
        ("gene,ALL,AML\nx,10.01,10.05\ny,7.02,7.01\n", (2, 2)),
        ('a,b,"c\n"\n5,2,3\n1,4,2\n', (2, 3)),
    ],
)
def test_data_that_resembles_a_margin_or_a_gap_is_kept(read, text, shape):
    assert read(text).X.shape == shape


def test_a_total_that_is_no_sum(read):
    assert read(CLEAN + "total,1,0,2\nALL,50,50,50").X.shape == (5, 3)
    with pytest.raises(ValueError, match="'Total' looks like a total"):
        read(CLEAN + "Total,90,80,70")


@pytest.mark.parametrize(
    "text",
    [
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "a.gtf"\n'
        "Geneid,Chr,Start,End,Strand,Length,a,b\n"
        "x,1;1,11;52,40;90,+;+,69,1,2\ny,2,7,906,-,900,3,4\n",
        "Geneid,Length,a,b\nx,69,1,2\ny,900,3,4\n",
    ],
)
def test_feature_counts(read, text):
    matrix = read(text.replace(",", "\t"), "m.txt")
    assert (matrix.X.tolist(), matrix.row_labels.tolist()) == ([[1, 2], [3, 4]], ["x", "y"])
    assert read("genus,Length,Width\nx,69,1\ny,90,3").X.shape == (2, 2)


def test_missing(read):
    X = read(CLEAN.replace("0.25", "").replace("30", "NA"), empty="missing").X
    assert X.tolist() == [[1.5, 2, None], [4, None, 6], [7, 8, 1]]
    with pytest.raises(ValueError, match="line 3 has 3 cells"):
        read(CLEAN.replace(",6", ""), empty="missing")


def test_gct(read):
    newer = "#1.3\n2\t2\t0\t1\nid\ta\tb\ntype\tT\tB\n007\t1\t2\nNA\t3\t4\n"
    for text in GCT, newer:
        matrix = read(text, "m.gct", transpose=True)
        assert_array_equal(matrix.X, [[1, 3], [2, 4]])
        assert matrix.column_labels.tolist() == ["007", "NA"]
    for sizes, message in [("3\t2", "3 rows"), ("2\t3", "3 columns"), ("9999999999\t2", "large")]:
        with pytest.raises(ValueError, match=message):
            read(GCT.replace("2\t2", sizes), "m.gct")


@pytest.mark.parametrize("ending", ["features.tsv", "genes.tsv"])
def test_10x(tmp_path, ending):
    scipy.io.mmwrite(tmp_path / "s1_matrix.mtx", scipy.sparse.coo_array([[1, 0, 2], [0, 3, 0]]))
    (tmp_path / f"s1_{ending}").write_text("E1\tNA\tGene Expression\nE2\tCD3\tAntibody Capture\n")
    (tmp_path / "s1_barcodes.tsv").write_text("A\nC\nG\n")
    for key, name, row in (None, "NA", [1, 0, 2]), ("Antibody Capture", "CD3", [0, 3, 0]):
        matrix = read_matrix(tmp_path, key=key)
        assert (matrix.X.toarray().tolist(), matrix.row_labels.tolist()) == ([row], [name])
    with pytest.raises(ValueError, match="key='Gene Expression' or key='Antibody Capture'"):
        read_matrix(tmp_path, key="Peaks")
    (tmp_path / f"s1_{ending}").write_text("E1\tA\tprotein_coding\nE2\tB\tlncRNA\n")
    assert read_matrix(tmp_path).X.shape == (2, 3)
    (tmp_path / "s1_barcodes.tsv").write_text("A\nC\n")
    with pytest.raises(ValueError, match="has 2 lines"):
        read_matrix(tmp_path)


def test_cube(tmp_path, rng):
    cube = rng.random((3, 4, 5))
    np.save(tmp_path / "a.npy", cube)
    np.savez(tmp_path / "b.npz", cube=cube.transpose(2, 0, 1), bands=np.arange(5))
    scipy.io.savemat(tmp_path / "c.mat", {"cube": cube, "n": 5})
    for name, axis in [("a.npy", None), ("b.npz", 0), ("c.mat", None)]:
        matrix = read_matrix(tmp_path / name, band_axis=axis)
        assert matrix.image_shape == (3, 4)
        assert_array_equal(matrix.X, cube.reshape(12, 5).T)
    assert isinstance(read_matrix(tmp_path / "a.npy").X, np.memmap)


def test_key(tmp_path):
    variables = {"A": np.eye(2), "B": np.eye(3)}
    np.savez(tmp_path / "m.npz", **variables)
    scipy.io.savemat(tmp_path / "m.mat", {**variables, "B": scipy.sparse.csc_array(np.eye(3))})
    for path in tmp_path / "m.npz", tmp_path / "m.mat":
        assert read_matrix(path, key="B").X.shape == (3, 3)
        with pytest.raises(ValueError, match="key='A' or key='B'"):
            read_matrix(path)


def test_h5ad(tmp_path, rng, anndata):
    X = rng.random((3, 2))
    adata = anndata.AnnData(X, layers={"counts": scipy.sparse.csr_matrix(2 * X)})
    adata.var_names = ["NA", "007"]
    adata.write_h5ad(tmp_path / "m.h5ad")
    matrix = read_matrix(tmp_path / "m.h5ad")
    assert_array_equal(matrix.X, X.T)
    assert matrix.row_labels.tolist() == ["NA", "007"]
    assert_array_equal(read_matrix(tmp_path / "m.h5ad", key="counts").X.toarray(), 2 * X.T)
    with pytest.raises(ValueError, match="key='counts'"):
        read_matrix(tmp_path / "m.h5ad", key="raw")


def test_no_pickles(tmp_path, read):
    np.save(tmp_path / "m.npy", np.eye(2, dtype=object))
    np.savez(tmp_path / "m.npz", X=np.eye(2, dtype=object))
    for name in "m.npy", "m.npz":
        with pytest.raises(ValueError, match="pickled"):
            read_matrix(tmp_path / name)
        with pytest.raises(ValueError, match=name):
            read(pickle.dumps(np.eye(2)), name)


def test_absurd_sizes(read):
    npy, npz = io.BytesIO(), io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(npy, header)
    with zipfile.ZipFile(npz, "w") as archive:
        archive.writestr("X.npy", npy.getvalue())
    market = "%%MatrixMarket matrix coordinate real general\n"
    for content, name in [
        (npy.getvalue(), "m.npy"),
        (npz.getvalue(), "m.npz"),
        (market + "9 9 99999999999\n1 1 1\n", "m.mtx"),
        (market + "2000000000 2000000000 1\n1 1 1\n", "m.mtx"),
    ]:
        with pytest.raises(ValueError, match="too large"):
            read(content, name)


def test_damaged_files_and_wrong_options(tmp_path, read):
    with pytest.raises(ValueError, match=r"m\.csv\.gz: .*ended before"):
        read(gzip.compress((CLEAN + "x,1,2,3\n" * 9999).encode())[:-9], "m.csv.gz")
    np.savez(tmp_path / "m.npz", format="csr", shape=[1, 2], data=[1], indices=[5], indptr=[0, 1])
    with pytest.raises(ValueError, match="ind"):
        read_matrix(tmp_path / "m.npz")
    with pytest.raises(ValueError, match="key='X' does not apply"):
        read(CLEAN, key="X")
    with pytest.raises(ValueError, match="format is unknown"):
        read(CLEAN, "m.xlsx")
    with pytest.raises(FileNotFoundError, match="absent"):
        read_matrix(tmp_path / "absent.csv")


def test_import_is_light():
    code = "import sys, fastnmf._files; print({'scipy', 'pandas', 'anndata'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_no_matrix_market_value_is_cut_short(tmp_path):
    path, head = tmp_path / "x.mtx", "%%MatrixMarket matrix coordinate integer general\n% a, b.\n"
    path.write_text(head + "2 2 2\n1 1 1.5\n2 2 1e3\n")
    assert read_matrix(path).X.toarray().tolist() == [[1.5, 0], [0, 1000]]
    for line in "2 2 1,5", "2 2 2.7D+03", "2 2 1 234", "2 2 1.0-100", "2 2 1d3", "2 2.5":
        path.write_text(f"{head}2 2 2\n1 1 1\n{line}\n")
        with pytest.raises(ValueError, match=re.escape(f"line 5 holds {line!r}")):
            read_matrix(path)
    path.write_bytes(b"%%MatrixMarket matrix array real symmetric\r\n2 2\r\n1E-1\r\n 2\r\n3.\r\n")
    assert read_matrix(path).X.tolist() == [[0.1, 2], [2, 3]]


@pytest.mark.parametrize("name", ["\t", r"\t", "tab"])
def test_the_names_of_a_tab(read, name):
    assert_array_equal(read(CLEAN.replace(",", "\t"), delimiter=name).X, VALUES)


def test_missing_in_a_binary_file(tmp_path):
    np.save(tmp_path / "m.npy", [[1, np.nan], [3, 4]])
    assert read_matrix(tmp_path / "m.npy", empty="missing").X.tolist() == [[1, None], [3, 4]]
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array(np.eye(2)))
    with pytest.raises(ValueError, match="does not apply to a sparse"):
        read_matrix(tmp_path / "m.npz", empty="missing")


def test_a_large_npy_takes_a_mask(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("fastnmf._data.inputs._LARGE_MAP", 10)
    np.save(tmp_path / "m.npy", X := rng.random((9, 8)))
    holes = scipy.sparse.eye_array(9, 8)
    for marks in {"mask": holes.toarray() == 0}, {"missing": holes}:
        ours, expected = (
            fastnmf.nsnmf(A, 2, random_state=0, **marks)
            for A in (read_matrix(tmp_path / "m.npy"), X)
        )
        assert_array_equal(ours.W, expected.W)


def test_a_measured_index_is_data(read):
    matrix = read("body_mass_index,age,glucose\n23.5,40,90\n31.2,52,110\n27.0,33,85")
    assert (matrix.X[:, 0].tolist(), matrix.row_labels) == ([23.5, 31.2, 27], None)


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_an_empty_row_without_a_name_keeps_its_place(read, delimiter, header):
    text = (header + ",\n5,1\n\n,\n2,9\n,\n").replace(",", delimiter)
    assert read(text, empty="missing").X.tolist() == [[None, None], [5, 1], [None, None], [2, 9]]
    with pytest.raises(ValueError, match=r"column 1 .*is empty"):
        read(text)


@pytest.mark.parametrize("end", ["\n", "\n,,\n"])
def test_leading_zeros_cost_no_digits(read, end):
    X = read("g,a,b\nx,0.00000000000000001234,0.000000000000012345" + end).X
    assert_allclose(X, [[1.234e-17, 1.2345e-14]], rtol=1e-15)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_an_anndata_store_is_read_like_its_h5ad(tmp_path, rng, anndata, form):
    X = rng.random((7, 4))
    adata = anndata.AnnData(form(X), layers={"counts": form(2 * X)})
    adata.var_names = ["NA", "007", "a", "b"]
    adata.write_h5ad(tmp_path / "m.h5ad")
    adata.write_zarr(tmp_path / "m.zarr")
    for key in None, "X", "counts":
        ours, expected = (
            fastnmf.nsnmf(
                read_matrix(tmp_path / name, key=key), 2, max_iter=3, tol=0, random_state=0
            )
            for name in ("m.zarr", "m.h5ad")
        )
        assert_allclose(ours.H, expected.H)
        assert ours.row_labels.tolist() == ["NA", "007", "a", "b"]
        assert ours.column_labels.tolist() == list(adata.obs_names)


@pytest.mark.parametrize("quote", ["", '"'])
def test_antibodies_are_left_out_of_a_file_named_genes(tmp_path, quote):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", scipy.sparse.coo_array([[1, 0, 2], [0, 3, 0]]))
    text = "'E1'\t'TP53'\t'Gene Expression'\n'E2'\t'CD3'\t'Antibody Capture'\n".replace("'", quote)
    (tmp_path / "genes.tsv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "barcodes.tsv").write_text("A\nC\nG\n")
    matrix = read_matrix(tmp_path)
    assert (matrix.X.toarray().tolist(), matrix.row_labels.tolist()) == ([[1, 0, 2]], ["TP53"])


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("array real symmetric", ["2 2", "1", "nan", "3"]),
        ("array integer symmetric", ["3 3", *"123456"]),
        ("array real hermitian", ["2 2", *"123"]),
        ("array real skew-symmetric", ["3 3", *"123"]),
        ("array real general", ["2 2", *"1234"]),
        ("coordinate real symmetric", ["2 2 2", "1 1 5", "2 1 7"]),
        ("coordinate pattern general", ["2 2 2", "1 1", "2 1"]),
    ],
)
def test_a_matrix_market_file_that_is_cut_short_is_refused(read, kind, lines):
    lines = [f"%%MatrixMarket matrix {kind}", *lines]
    assert read("\n".join(lines) + "\n\n", "m.mtx").X.shape[0] == int(lines[1][0])
    for length in range(2, len(lines)):
        with pytest.raises(ValueError, match=f"but holds {length - 2}: is the file cut short"):
            read("\n".join(lines[:length]) + "\n", "m.mtx")


def test_an_error_that_names_an_option_can_cross_processes(read):
    with pytest.raises(ValueError, match="header=True or header=False") as error:
        read("x,5,1\ny,2,9")
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
