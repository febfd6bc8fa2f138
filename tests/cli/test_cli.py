import csv
import errno
import itertools
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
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


@pytest.fixture
def no_figures(monkeypatch):
    """Run as if matplotlib were not installed, since drawing takes most of the time."""
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)


def run(line):
    return main(shlex.split(line))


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
        ("fit x.csv -r 2 --model nnsc --theta 0.5", "--theta does not apply to --model nnsc"),
        ("consensus x.csv -r 2 --alpha 1", "--alpha does not apply to --model nmf"),
        ("fit x.csv -r 2 --model snpa --seed 1", "--seed does not apply to --model snpa"),
        ("fit x.csv -r 2 --max-iter 0", "--max-iter must be at least 1"),
        ("fit x.csv -r 2 --key a", "--key 'a' does not apply to .csv"),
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
    folder = Folder(".", ["ours.png"], force=False)
    folder.add_figure("ours.png", draw)
    folder.write()
    figure = Figure((6, 5), layout="constrained")
    draw(ax=figure.subplots())
    figure.savefig("expected.png", dpi=130)
    assert np.array_equal(imread("ours.png"), imread("expected.png"))


@pytest.mark.parametrize("command", ["fit", "consensus --n-runs 2"])
@pytest.mark.parametrize(
    ("options", "model", "theta"),
    [("", "nmf", None), ("--theta 0.2", "nsnmf", 0.2), ("--model nsnmf", "nsnmf", 0.5)],
)
def test_plain_nmf_unless_theta_or_a_model_is_given(no_figures, command, options, model, theta):
    assert run(f"{command} x.csv -r 2 --seed 0 -o out {options}") == 0
    fit = fastnmf.load("out/fit.npz")
    assert (fit.model, fit.params.get("theta")) == (model, theta)


def test_a_column_without_a_cluster_is_shown_so(no_figures, table, monkeypatch):
    result = fastnmf.consensus(table, 3, 2, random_state=0)
    result = replace(result, labels=np.array([-1, 2, *result.labels[2:]]))
    monkeypatch.setattr(fastnmf, "consensus", lambda *_, **__: result)
    assert run("consensus x.csv -r 3 -o out") == 0
    _, first, second, *_ = rows_of("out/clusters.csv")
    assert (first, second[:2]) == (["s0", "no cluster", ""], ["s1", "component_3"])


@pytest.mark.parametrize(
    "name", ["peaks.csv", "replicates.csv", "headless.csv", "spectra.npy", "holes.zarr"]
)
def test_the_option_that_an_error_names_works(no_figures, name, capsys, rng):
    Path("peaks.csv").write_text("id,mz,rt,A,B\nf,81.5,2.5,5,1\ng,99.1,3.1,2,9\n")
    Path("replicates.csv").write_text(",A,A\n,1,2\nf,5,1\ng,2,9\n")
    Path("headless.csv").write_text("f,5,1\ng,2,9\n")
    np.save("spectra.npy", np.column_stack([np.arange(400, 420), rng.random((20, 2))]))
    zarr.create_array(
        "holes.zarr", data=np.array([[5, 1], [2, 255]]), attributes={"_FillValue": 255}
    )
    assert run(f"fit {name} -r 1") == 1
    option = re.search(r"--[\w-]+ \S+", capsys.readouterr().err)[0]
    assert run(f"fit {name} -r 1 {option}") == 0
    assert " x 2 objects" in capsys.readouterr().out


def test_text_that_looks_like_a_keyword_is_left_alone(capsys):
    Path("tol=1.csv").write_text("id,a,key=b\nseed,1,\ny,2,3\n")
    assert run("fit tol=1.csv -r 1") == 1
    assert "tol=1.csv: line 2, column 3 ('seed', 'key=b')" in capsys.readouterr().err


def test_a_bad_entry_is_named_by_its_labels(capsys):
    Path("bad.csv").write_text("id,a,b\nx,1,2\ny,inf,3\n")
    assert run("fit bad.csv -r 1") == 1
    assert "(row 'y', column 'a')" in capsys.readouterr().err


@pytest.mark.filterwarnings("always::fastnmf.ConvergenceWarning")
def test_a_warning_names_the_option(no_figures, capsys):
    assert run("fit x.csv -r 3 --max-iter 1 --seed 0") == 0
    assert "did not converge: raise --max-iter" in capsys.readouterr().err


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def old_folder():
    Path("out").mkdir()
    for name in "fit.npz", "W.csv", "components.png", "notes.txt":
        Path("out", name).write_text(f"the old {name}")
    return contents("out")


FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        ("csv.writer", KeyboardInterrupt(), "fastnmf: interrupted"),
        ("csv.writer", FULL_DISK, f"{Path('out/W.csv')}: No space left on device"),
        ("numpy.savez", FULL_DISK, f"{Path('out/fit.npz')}: No space left on device"),
    ],
)
def test_a_failed_write_leaves_the_old_folder(
    no_figures, old_folder, monkeypatch, capsys, step, error, message
):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(step, fail)
    assert run("fit x.csv -r 2 -o out --force") != 0
    assert message in capsys.readouterr().err
    assert contents("out") == old_folder
    assert run("fit x.csv -r 2 -o new/folder") != 0
    assert contents(".").keys() == {"x.csv", "out"}


@pytest.mark.parametrize("last_move", range(5))
def test_an_interrupted_exchange_is_undone(old_folder, monkeypatch, last_move):
    folder = Folder("out", ["fit.npz", "W.csv", "H.csv", "components.png"], force=True)
    folder.add_table("W.csv", ["new"], [])
    folder.add_table("H.csv", ["new"], [])
    moves = itertools.count()
    move = Path.replace

    def move_then_interrupt(source, target):
        move(source, target)
        if next(moves) == last_move:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", move_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        folder.write()
    assert contents("out") == old_folder


def test_a_new_fit_leaves_nothing_of_the_old_one(no_figures, old_folder):
    Path("out/W.csv").chmod(0o600)
    mode = Path("out/W.csv").stat().st_mode
    assert run("fit x.csv -r 2 -o out --force") == 0
    new = contents("out")
    assert new.keys() == {"fit.npz", "W.csv", "H.csv", "top_features.csv", "notes.txt"}
    assert [name for name in new if new[name] == old_folder.get(name)] == ["notes.txt"]
    assert Path("out/W.csv").stat().st_mode == mode


def test_a_folder_is_never_replaced_by_a_file(capsys):
    Path("out/H.csv/mine").mkdir(parents=True)
    assert run("fit x.csv -r 2 -o out --force") == 1
    assert "not a plain file" in capsys.readouterr().err
    assert Path("out/H.csv/mine").is_dir()
