"""What each command does."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastnmf
from fastnmf import plot
from fastnmf._base.checks import EntryError
from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, is_instance
from fastnmf._base.typing import Array
from fastnmf._cli.folder import Folder
from fastnmf._cli.parser import READING
from fastnmf._models.registry import FUNCTIONS
from fastnmf._results.factorization import Factorization
from fastnmf._workflow.agreement import support

_FACTOR_FILES = ["W.csv", "H.csv", "top_features.csv", "components.png"]
_LONGEST_LINE = 2000  # columns: past this, the lines of H merge into one block of colour


def fit(path: str, rank: int, model: str = "nsnmf", **options: Any) -> None:
    """Factorise a file."""
    with _job(path, options, [*_FACTOR_FILES, "fit.npz"], is_one_fit=True) as (matrix, folder):
        result = FUNCTIONS[model](matrix, rank, **options)
        print(result)
        result.save(folder.file("fit.npz"))
        _write_factors(folder, result, matrix)


def select(path: str, **options: Any) -> None:
    """Score ranks and thetas."""
    with _job(path, options, ["selection.csv", "selection.png"]) as (matrix, folder):
        result = fastnmf.select(matrix, **options)
        print(result)
        folder.table("selection.csv", result.table.dtype.names or (), result.table.tolist())
        scores = "held_out_loss", "stability", "sparseness_w"
        folder.figure("selection.png", *(partial(plot.selection_curves, result, s) for s in scores))


def consensus(path: str, rank: int, **options: Any) -> None:
    """Cluster a file's columns."""
    names = [*_FACTOR_FILES, "fit.npz", "clusters.csv", "stability.csv", "consensus.png"]
    with _job(path, options, names) as (matrix, folder):
        result = fastnmf.consensus(matrix, rank, **options)
        print(result)
        result.best.save(folder.file("fit.npz"))
        components, columns = result.component_names, _names(matrix)[1]
        clusters = [components[label] for label in result.labels]
        shares = support(result.votes, result.labels).tolist()
        rows = zip(columns, clusters, shares, strict=True)
        folder.table("clusters.csv", ["id", "cluster", "share_of_runs"], rows)
        folder.matrix("stability.csv", result.stability[:, None], components, ["stability"])
        _write_factors(folder, result, matrix)
        folder.figure("consensus.png", partial(plot.consensus_matrix, result))


def transform(saved: str, path: str, **options: Any) -> None:
    """Encode a file's columns with a saved fit."""
    result = fastnmf.load(saved)
    with _job(path, options, ["H.csv"], is_one_fit=True) as (matrix, folder):
        H = result.transform(matrix, **options)
        folder.matrix("H.csv", H, result.component_names, _names(matrix)[1])


def demo(out: str) -> None:
    """Fit the swimmer set, and draw its parts under a name that is free."""
    names = (f"swimmer{f'-{count}' * (count > 1)}.png" for count in itertools.count(1))
    name = next(name for name in names if not Path(out, name).exists())
    folder = Folder(out, [name], force=False)
    result = fastnmf.nsnmf(fastnmf.datasets.make_swimmer().X, 17, n_init=20, random_state=0)
    print(result)
    folder.figure(name, partial(plot.basis_images, result, (32, 32)))
    folder.report()


@contextmanager
def _job(
    path: str, options: dict[str, Any], files: list[str], *, is_one_fit: bool = False
) -> Iterator[tuple[Matrix, Folder]]:
    """Claim the output, read the input and join any cluster. Those options leave `options`."""
    folder = Folder(options.pop("out"), files, options.pop("force", False))
    if any(Path(path).resolve() == (folder.path / name).resolve() for name in files):
        raise FileExistsError(f"the output would replace {path} itself: pass another --out")
    reading = {name: options.pop(name) for name in READING if name in options}
    matrix = fastnmf.read_matrix(path, **reading)
    (m, n), (rows, columns) = (
        matrix.X.shape,
        map(_preview, (matrix.row_labels, matrix.column_labels)),
    )
    image = ", an image of {} x {}".format(*matrix.image_shape) if matrix.image_shape else ""
    print(f"read {path}: {m} variables in rows{rows} x {n} objects in columns{columns}{image}")
    with ExitStack() as stack:
        if address := options.pop("scheduler", None):
            if is_one_fit and not is_instance(matrix.X, "dask.array", "Array"):
                raise ValueError(
                    "a cluster can share one fit only if it reads a .zarr store: save the matrix as"
                    " one, or leave out --scheduler"
                )
            from joblib import parallel_config

            stack.enter_context(require("distributed").Client(address))
            stack.enter_context(parallel_config(backend="dask"))
        try:
            yield matrix, folder
        except EntryError as error:  # there is no option for a mask
            remedy = ", or pass empty='missing'" * isinstance(matrix.X, np.ndarray)
            raise ValueError(re.sub(", or .*mask=", remedy, str(error))) from None
    folder.report()


def _preview(labels: Array | None) -> str:
    return "" if labels is None else f" ({', '.join(repr(str(x)) for x in labels[:2])}, ...)"


def _names(matrix: Matrix) -> tuple[list[str], ...]:
    """Return the labels of the rows and of the columns, or else numbers from 1."""
    sides = zip((matrix.row_labels, matrix.column_labels), matrix.X.shape, strict=True)
    return tuple(list(map(str, range(1, n + 1) if names is None else names)) for names, n in sides)


def _write_factors(folder: Folder, result: Factorization, matrix: Matrix) -> None:
    (rows, columns), components = _names(matrix), result.component_names
    folder.matrix("W.csv", result.W, rows, components)
    folder.matrix("H.csv", result.H, components, columns)
    top = result.top_features(20).T
    top = top + 1 if result.row_labels is None else top
    folder.table("top_features.csv", components, top.astype(str).tolist())
    if result.image_shape:
        panels = [partial(plot.profiles, result), partial(plot.abundance_maps, result)]
    else:
        panels = [partial(plot.heatmap, result, matrix)]
        if len(columns) <= _LONGEST_LINE:
            panels.append(partial(plot.time_courses, result))
    folder.figure("components.png", *panels)
