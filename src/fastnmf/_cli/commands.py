"""What each command does."""

import inspect
import itertools
import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import fastnmf
from fastnmf import plot
from fastnmf._base.checks import EntryError
from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, is_instance
from fastnmf._base.typing import Array
from fastnmf._cli.folder import Folder
from fastnmf._cli.parser import FITTING, MODEL, READING, flag, given, spell
from fastnmf._files import is_dense
from fastnmf._models.registry import FUNCTIONS
from fastnmf._results.factorization import Factorization
from fastnmf._workflow.agreement import support

_FIT_FILES = ["fit.npz", "W.csv", "H.csv", "top_features.csv", "components.png"]
_TOP_FEATURES = 20
_LONGEST_LINE = 2000  # Past so many columns, the lines of H merge into one block of colour.


def fit(arguments: Namespace) -> None:
    """Factorise a file."""
    model = _choose_model(arguments)
    with _job(arguments, _FIT_FILES, is_one_fit=True) as (matrix, folder):
        result = FUNCTIONS[model](matrix, arguments.rank, **given(arguments, FITTING))
        print(result)
        folder.add("fit.npz", result.save)
        _add_factors(folder, result, matrix)


def select(arguments: Namespace) -> None:
    """Score ranks and thetas."""
    with _job(arguments, ["selection.csv", "selection.png"]) as (matrix, folder):
        result = fastnmf.select(matrix, **given(arguments, FITTING))
        print(result)
        folder.add_table("selection.csv", result.table.dtype.names or (), result.table.tolist())
        scores = ["held_out_loss", "stability", "sparseness_w"]
        panels = [partial(plot.selection_curves, result, score) for score in scores]
        folder.add_figure("selection.png", *panels)


def consensus(arguments: Namespace) -> None:
    """Cluster a file's columns."""
    model = _choose_model(arguments)
    files = [*_FIT_FILES, "clusters.csv", "stability.csv", "consensus.png"]
    with _job(arguments, files) as (matrix, folder):
        result = fastnmf.consensus(matrix, arguments.rank, model=model, **given(arguments, FITTING))
        print(result)
        folder.add("fit.npz", result.best.save)
        components = result.component_names
        shares = support(result.votes, result.labels).tolist()
        clusters = [
            (column, components[label], share) if label >= 0 else (column, "no cluster", "")
            for column, label, share in zip(
                _column_names(matrix), result.labels, shares, strict=True
            )
        ]
        folder.add_table("clusters.csv", ["id", "cluster", "share_of_runs"], clusters)
        folder.add_matrix("stability.csv", result.stability[:, None], components, ["stability"])
        _add_factors(folder, result, matrix)
        folder.add_figure("consensus.png", partial(plot.consensus_matrix, result))


def transform(arguments: Namespace) -> None:
    """Encode a file's columns with a saved fit."""
    result = fastnmf.load(arguments.saved)
    with _job(arguments, ["H.csv"], is_one_fit=True) as (matrix, folder):
        H = result.transform(matrix, **given(arguments, FITTING))
        folder.add_matrix("H.csv", H, result.component_names, _column_names(matrix))


def demo(arguments: Namespace) -> None:
    """Fit the swimmer set, and draw its parts under a name that is free."""
    names = itertools.chain(["swimmer.png"], (f"swimmer-{k}.png" for k in itertools.count(2)))
    name = next(name for name in names if not Path(arguments.out, name).exists())
    folder = Folder(arguments.out, [name], force=False)
    result = fastnmf.nsnmf(fastnmf.datasets.make_swimmer().X, 17, random_state=0)
    print(result)
    folder.add_figure(name, partial(plot.basis_images, result, (32, 32)))
    folder.write()


def _choose_model(arguments: Namespace) -> str:
    """Return the model's name, and refuse any option that it does not take."""
    model: str = getattr(arguments, "model", "nsnmf" if "theta" in arguments else "nmf")
    parameters = inspect.signature(FUNCTIONS[model]).parameters
    # The keywords that iterative models share reach them as **options.
    is_iterative = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name in given(arguments, MODEL if is_iterative else FITTING):
        if name not in parameters:
            raise ValueError(f"{flag(name)} does not apply to --model {model}")
    return model


@contextmanager
def _job(
    arguments: Namespace, files: list[str], *, is_one_fit: bool = False
) -> Iterator[tuple[Matrix, Folder]]:
    """Claim the output, read the input and join any cluster. Afterwards, write the output."""
    path = arguments.path
    folder = Folder(arguments.out, files, force="force" in arguments)
    if any(Path(path).resolve() == (folder.path / name).resolve() for name in files):
        raise FileExistsError(f"the output would replace {path} itself: pass another --out")
    matrix = fastnmf.read_matrix(path, **given(arguments, READING))
    print(f"read {path}: {_describe_matrix(matrix)}")
    has_cluster = "scheduler" in arguments
    if has_cluster and is_one_fit and not is_instance(matrix.X, "dask.array", "Array"):
        raise ValueError(
            "a cluster can share one fit only if it reads a .zarr store: save the matrix as one,"
            " or leave out --scheduler"
        )
    with _cluster(arguments.scheduler) if has_cluster else nullcontext():
        try:
            yield matrix, folder
        except EntryError as error:
            raise ValueError(_describe_entry(error, matrix)) from None
    folder.write()


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    """Send Dask's tasks and joblib's to a scheduler."""
    with require("distributed").Client(address), require("joblib").parallel_config(backend="dask"):
        yield


def _describe_matrix(matrix: Matrix) -> str:
    m, n = matrix.X.shape
    rows = f"{m} variables in rows{_preview(matrix.row_labels)}"
    columns = f"{n} objects in columns{_preview(matrix.column_labels)}"
    image = ", an image of {} x {}".format(*matrix.image_shape) if matrix.image_shape else ""
    return f"{rows} x {columns}{image}"


def _preview(labels: Array | None) -> str:
    return "" if labels is None else f" ({', '.join(repr(str(x)) for x in labels[:2])}, ...)"


def _describe_entry(error: EntryError, matrix: Matrix) -> str:
    """Word the error for a reader who has a file, and no way to pass a mask."""
    message = error.describe(mark_missing_with=None)
    if math.isnan(error.value) and is_dense(matrix.X):
        message += f", or pass {spell('empty', 'missing')}"
    row = _row_names(matrix)[error.row]
    column = _column_names(matrix)[error.column]
    return f"{message} (row {row!r}, column {column!r})"


def _row_names(matrix: Matrix) -> list[str]:
    return _names(matrix.row_labels, matrix.X.shape[0])


def _column_names(matrix: Matrix) -> list[str]:
    return _names(matrix.column_labels, matrix.X.shape[1])


def _names(labels: Array | None, count: int) -> list[str]:
    """Return the labels, or else numbers from 1."""
    return list(map(str, range(1, count + 1) if labels is None else labels))


def _add_factors(folder: Folder, result: Factorization, matrix: Matrix) -> None:
    components = result.component_names
    columns = _column_names(matrix)
    folder.add_matrix("W.csv", result.W, _row_names(matrix), components)
    folder.add_matrix("H.csv", result.H, components, columns)
    top = result.top_features(_TOP_FEATURES).T
    if result.row_labels is None:
        top = top + 1  # W.csv numbers its rows from 1.
    folder.add_table("top_features.csv", components, top.astype(str).tolist())
    if result.image_shape:
        panels = [partial(plot.profiles, result), partial(plot.abundance_maps, result)]
    else:
        panels = [partial(plot.heatmap, result, matrix)]
        if len(columns) <= _LONGEST_LINE:
            panels.append(partial(plot.time_courses, result))
    folder.add_figure("components.png", *panels)
