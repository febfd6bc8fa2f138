"""The commands' options. One that is not given is not passed on, so defaults have one home."""

import argparse
from functools import partial
from typing import Any, NoReturn

from fastnmf import __version__
from fastnmf._base.checks import MAX_RANK
from fastnmf._models.registry import FUNCTIONS

# Each keyword has a type or a list of choices, and a line of help.
type Options = dict[str, tuple[Any, str]]


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}")
    return text.lower() == "true"


def _ranks(text: str) -> list[int]:
    try:
        spans = [list(map(int, part.split("-", 1))) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be like 4, 2,3,5 or 2-8, not {text!r}") from None
    if max(map(max, spans)) > MAX_RANK:
        raise argparse.ArgumentTypeError(f"must be at most {MAX_RANK}, not {text!r}")
    return [rank for span in spans for rank in range(min(span), max(span) + 1)]


def _thetas(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be like 0.5 or 0,0.5, not {text!r}") from None


READING: Options = {
    "transpose": (bool, "the file's rows are the objects, and its columns the variables"),
    "delimiter": (str, "between a table's cells, such as ';' or tab"),
    "decimal": (str, "the decimal mark"),
    "encoding": (str, "of a text file (default UTF-8)"),
    "skip_rows": (int, "lines above the table"),
    "header": (_truth, "whether the first row holds names: true or false"),
    "header_rows": (int, "rows that a table's header takes up"),
    "label_columns": (int, "leading columns that hold names"),
    "empty": (["error", "missing"], "what an empty cell is (default error)"),
    "key": (str, "the variable, layer, array or 10x feature type to read"),
    "band_axis": (int, "the axis of an image cube that holds the bands (default the last)"),
}
MODEL_CHOICE: Options = {"model": (list(FUNCTIONS), "default nmf, or nsnmf if --theta is given")}
MODEL: Options = {
    "theta": (float, "nsnmf: from 0 to 1; larger is sparser (0.5 with --model nsnmf)"),
    "solver": (str, "nsnmf, nmf: accelerated (default), mu or per-factor; snmf: the first two"),
    "loss": (["kl", "frobenius"], "nmf (default kl)"),
    **dict.fromkeys(("l1_w", "l1_h", "l2_w", "l2_h"), (float, "nmf: a penalty")),
    "refit": (_truth, "lnmf: true (default) or false"),
    "alpha": (float, "snmf, nnsc: the penalty on H"),
    "sparseness_w": (float, "nmfsc: from 0 to 1"),
    "sparseness_h": (float, "nmfsc: from 0 to 1"),
    "constraint": (["sum<=1", "sum=1"], "snpa, minvol, sqrt_minvol: on each column of H"),
    "lam": (float, "minvol, sqrt_minvol: the weight of the volume"),
    "lam_tilde": (float, "minvol: the weight, by the published rule"),
    "delta": (float, "minvol, sqrt_minvol"),
    "eps": (float, "sqrt_minvol"),
    "noise": (float, "minvol, sqrt_minvol: its standard deviation; 0 for the published objective"),
    "robust": (_truth, "minvol, sqrt_minvol: set all far columns aside (true), or none (false)"),
}
ITERATION: Options = {
    "n_init": (int, "starts, of which the best is kept"),
    "max_iter": (int, "the most iterations in a run"),
    "tol": (float, "the stopping tolerance"),
    "random_state": (int, "the seed"),
}
START: Options = {"init": (["random", "nndsvd", "snpa"], "the start")}
RUNS: Options = {"n_runs": (int, "the number of runs"), "n_jobs": (int, "runs at once")}
GRID: Options = {
    "ranks": (_ranks, "such as 1-10 (default) or 2,4,8"),
    "thetas": (_thetas, "such as 0,0.3,0.5,0.7 (default)"),
    "solver": (["accelerated", "mu", "per-factor"], "default accelerated"),
    "tolerance": (float, "held-out loss to give up for sparseness (default 0.01)"),
}
THREADS: Options = {"n_threads": (int, "default all physical cores")}
RUNNING: Options = {
    "force": (bool, "overwrite files in the folder"),
    "scheduler": (str, "the address of a Dask scheduler; fit and transform need a .zarr store"),
}
FITTING = MODEL | ITERATION | START | RUNS | GRID | THREADS  # These go to the function that fits.
OPTIONS = READING | MODEL_CHOICE | FITTING | RUNNING


def flag(name: str) -> str:
    """Return the option that stands for a keyword."""
    return "--seed" if name == "random_state" else "--" + name.replace("_", "-")


def spell(name: str, value: object) -> str:
    """Return an option with its value, as it is typed in a shell."""
    return f"{flag(name)} {str(value).lower() if isinstance(value, bool) else repr(value)}"


def given(arguments: argparse.Namespace, options: Options) -> dict[str, Any]:
    """Return those of the options that were given, as keywords."""
    return {name: getattr(arguments, name) for name in options if name in arguments}


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, without the usage above it."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command."""
    parser = _Parser(prog="fastnmf", description="Sparse, interpretable matrix factorization.")
    parser.add_argument("--version", action="version", version=f"fastnmf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose, options in [
        ("fit", "factorise a matrix", MODEL_CHOICE | MODEL | START | ITERATION),
        ("select", "choose the rank and theta", GRID | START | RUNS | ITERATION),
        (
            "consensus",
            "cluster the columns over many restarts",
            MODEL_CHOICE | MODEL | RUNS | ITERATION,
        ),
        ("transform", "encode new columns with a saved fit", {}),
    ]:
        command = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        if name == "transform":
            command.add_argument("saved", help="a fit.npz")
        command.add_argument("path", help="the matrix, variables x objects: a file or a folder")
        if name in ("fit", "consensus"):
            command.add_argument("-r", "--rank", type=int, required=True, help="components")
        command.add_argument(
            "-o", "--out", default=f"fastnmf-{name}", help="the folder to write (%(default)s)"
        )
        _add(command, RUNNING | THREADS)
        _add(command.add_argument_group("the model"), options)
        _add(command.add_argument_group("reading the file"), READING)
    demo = commands.add_parser("demo", help="find the parts of generated stick figures")
    demo.add_argument("-o", "--out", default=".", help="the folder for the picture")
    return parser


def _add(group: Any, options: Options) -> None:
    for name, (kind, purpose) in options.items():
        flags = [flag(name), "--random-state"] if name == "random_state" else [flag(name)]
        add = partial(group.add_argument, *flags, dest=name, help=purpose)
        if kind is bool:
            add(action="store_true")
        elif isinstance(kind, list):
            add(choices=kind)
        else:
            add(type=kind, metavar={int: "N", float: "X"}.get(kind, "TEXT"))
