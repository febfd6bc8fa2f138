import csv
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, counts
from matplotlib.figure import Figure
from matplotlib.image import imread

import fastnmf
from fastnmf._cli import main
from fastnmf._cli.folder import Folder

GENES = ["NA", "007", "=A1", "$x^$", 'a,"b"', "gène", *(f"g{i}" for i in range(24))]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(counts(), GENES, [f"s{j}" for j in range(24)])
    frame.to_csv("x.csv")
    return frame


def run(line):
    return main(line.split())


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_fit_then_transform(table, tmp_path, capsys):
    assert run("fit x.csv --rank 3 --theta 0.3 --seed 0 --out a/b") == 0
    assert "30 variables in rows ('NA', '007', ...) x 24 objects" in capsys.readouterr().out
    fit = fastnmf.load("a/b/fit.npz")
    assert np.array_equal(fit.W, fastnmf.nsnmf(table, 3, 0.3, random_state=0).W)
    assert [row[0] for row in rows_of("a/b/W.csv")[1:]] == [g.replace("=", "'=") for g in GENES]
    assert np.array_equal(np.array([row[1:] for row in rows_of("a/b/W.csv")[1:]], float), fit.W)
    assert (tmp_path / "a/b/components.png").stat().st_size > 5000
    table[::-1].T.to_csv("new.tsv", sep="\t")
    assert run("transform a/b/fit.npz new.tsv --transpose -o c") == 0
    assert_close(fastnmf.read_matrix("c/H.csv").X, fit.transform(table), 1e-12)


def test_select_and_consensus(capsys):
    assert run("select x.csv --ranks 2-4 --thetas 0,0.5 --seed 0") == 0
    assert "rank 3" in capsys.readouterr().out
    assert len(rows_of("fastnmf-select/selection.csv")) == 7
    assert run("consensus x.csv -r 3 --n-runs 3 --model nmf --loss frobenius") == 0
    assert [row[0] for row in rows_of("fastnmf-consensus/clusters.csv")[1:3]] == ["s0", "s1"]


def test_a_cube_is_unmixed(capsys):
    np.save(
        "cube.npy", fastnmf.datasets.make_scene(3, (8, 9), random_state=0).X.T.reshape(8, 9, -1)
    )
    assert run("fit cube.npy -r 3 --model sqrt_minvol") == 0
    assert "an image of 8 x 9" in capsys.readouterr().out


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "H.csv").write_text("mine")
    assert run("fit x.csv -r 2 -o .") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["H.csv", "x.csv"]
    assert run("fit x.csv -r 2 -o . --force") == 0
    assert run("fit W.csv -r 2 -o . --force") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit none.csv -r 2", "none.csv"),
        ("fit x.csv -r 0", "rank"),
        ("fit x.csv -r 2 --model nnsc --theta 0.5", "--theta"),
        ("fit x.csv -r 2 -o x.csv/sub", "not a folder"),
        ("fit holes.csv -r 1", "--empty"),
        ("fit holes.npy -r 1", "X[0, 1] is NaN: fill it in, or pass --empty 'missing'"),
        ("transform x.csv x.csv", "not a saved fit"),
    ],
)
def test_an_error_is_one_line(line, message, capsys, tmp_path):
    (tmp_path / "holes.csv").write_text("id,a,b\nx,1,\ny,2,3\n")
    np.save("holes.npy", [[1, np.nan], [2, 3]])
    assert run(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_a_usage_error_is_one_line():
    done = subprocess.run([sys.executable, "-m", "fastnmf", "fit"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_the_demo_keeps_an_earlier_picture(tmp_path, capsys):
    (tmp_path / "swimmer.png").write_text("mine")
    assert run("demo") == 0
    assert "rank=17" in capsys.readouterr().out
    assert (tmp_path / "swimmer.png").read_text() == "mine"
    assert (tmp_path / "swimmer-2.png").read_bytes().startswith(b"\x89PNG")


def test_select_takes_the_options_of_its_fits(table):
    options = "--solver mu --init nndsvd --tol 0 --max-iter 5 --seed 0"
    assert run(f"select x.csv --ranks 2 --thetas 0 {options}") == 0
    expected = fastnmf.select(
        table, 2, 0, solver="mu", init="nndsvd", tol=0, max_iter=5, random_state=0
    )
    assert float(rows_of("fastnmf-select/selection.csv")[1][2]) == expected.table["held_out_loss"]


def test_a_picture_is_what_savefig_would_write(table):
    draw = partial(fastnmf.plot.heatmap, fastnmf.nsnmf(table, 3), table)
    Folder(".", ["ours.png"], force=False).figure("ours.png", draw)
    figure = Figure((6, 5), layout="constrained")
    draw(ax=figure.subplots())
    figure.savefig("expected.png", dpi=130)
    assert np.array_equal(imread("ours.png"), imread("expected.png"))
