"""Plots. Each takes an optional matplotlib `ax` and returns the artists that it drew."""

import math
from typing import Any

import numpy as np

from fastnmf._base.checks import check_shape
from fastnmf._base.extras import require
from fastnmf._base.labels import positions
from fastnmf._base.typing import Array
from fastnmf._data.containers import labelled
from fastnmf._data.inputs import read_entries
from fastnmf._kernels.threads import use_threads
from fastnmf._results.factorization import Factorization
from fastnmf._results.fit import Fit
from fastnmf._workflow import agreement
from fastnmf._workflow.consensus import Consensus
from fastnmf._workflow.select import Selection

__all__ = [
    "abundance_maps",
    "basis_images",
    "consensus_matrix",
    "convergence",
    "heatmap",
    "profiles",
    "selection_curves",
    "time_courses",
]

_MOST_TICKS = 50  # More labels than this would overlap.
_MOST_CELLS = 500  # Along a side of a heat map, more cells would be narrower than a pixel.
_MOST_COLOURS = 10  # Past so many lines, matplotlib's colours repeat and a legend would mislead.
_PIXELS_PER_GAP = 64  # The gap between images is a pixel wider for so many along their side.


def basis_images(fit: Factorization, shape: tuple[int, int], *, ax: Any = None) -> Any:
    """Draw each column of W as an image, in a grid. Dark is large, each on its own scale.

    Parameters
    ----------
    fit : Fit or Consensus
        A fit whose rows are pixels in C order.
    shape : (int, int)
        The height and width of an image.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    return _mosaic(_axes(ax), _scaled_rows(fit.W.T), shape, "gray_r")


def abundance_maps(
    fit: Factorization, shape: tuple[int, int] | None = None, *, ax: Any = None
) -> Any:
    """Draw each row of H as an image, in a grid, on one scale.

    Parameters
    ----------
    fit : Fit or Consensus
        A fit whose columns are pixels in C order.
    shape : (int, int), optional
        The height and width of the image. By default, the shape that came with X.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    shape = shape or fit.image_shape
    if shape is None:
        raise ValueError("X came without an image's shape: pass shape=(height, width)")
    image = _mosaic(_axes(ax), fit.H, shape, "viridis")
    image.figure.colorbar(image, ax=image.axes, label="abundance", shrink=0.7)
    return image


def profiles(fit: Factorization, x: Any = None, *, ax: Any = None) -> list[Any]:
    """Draw each column of W as a line: spectra, or signatures.

    Parameters
    ----------
    fit : Fit or Consensus
        The fit.
    x : array_like of shape (m,), optional
        The rows' positions, such as wavelengths. By default, their labels.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    list of matplotlib.lines.Line2D
    """
    return _lines(_axes(ax), fit.W.T, fit.row_labels if x is None else x, "W")


def time_courses(fit: Factorization, times: Any = None, *, ax: Any = None) -> list[Any]:
    """Draw each row of H as a line.

    Parameters
    ----------
    fit : Fit or Consensus
        The fit.
    times : array_like of shape (n,), optional
        The columns' positions. By default, their labels.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    list of matplotlib.lines.Line2D
    """
    return _lines(_axes(ax), fit.H, fit.column_labels if times is None else times, "H")


def heatmap(fit: Factorization, X: Any = None, *, ax: Any = None) -> Any:
    """Draw X with its rows and columns grouped by their dominant component, each row on its scale.

    Past 500 rows or columns, it draws each component's top rows and a sample of the columns.

    Parameters
    ----------
    fit : Fit or Consensus
        The fit.
    X : array_like or sparse matrix, optional
        The matrix that was fitted, matched by name where it has names. Missing entries are light
        blue. By default ``W H`` is drawn.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    row_shares, column_shares = fit._dominance()
    rows = np.arange(len(fit.W))
    if len(rows) > _MOST_CELLS:
        rows = np.unique(fit._top_rows(max(_MOST_CELLS // fit.rank, 1), "contrast"))
    rows = rows[_grouped(row_shares[:, rows])]
    columns = _grouped(column_shares)[:: math.ceil(fit.H.shape[1] / _MOST_CELLS)]
    cells = fit.W[rows] @ fit.H[:, columns] if X is None else _entries(fit, X, rows, columns)
    ax = _axes(ax)
    image = ax.imshow(_scaled_rows(cells), cmap=_palette("magma_r"), aspect="auto")
    for axis, shares, chosen, labels, draw_rule in [
        (ax.yaxis, row_shares, rows, fit.row_labels, ax.axhline),
        (ax.xaxis, column_shares, columns, fit.column_labels, ax.axvline),
    ]:
        _set_labels(axis, None if labels is None else labels[chosen])
        for edge in np.flatnonzero(np.diff(_dominant(shares[:, chosen]))):
            draw_rule(edge + 0.5, color="steelblue", linewidth=0.8)
    ax.figure.colorbar(image, ax=ax, label="share of the row's largest")
    return image


def consensus_matrix(result: Consensus, *, ax: Any = None) -> Any:
    """Draw the consensus matrix, ordered by cluster. Past 2000 columns it draws a sample.

    Columns that are in no cluster come last, in grey.

    Parameters
    ----------
    result : Consensus
        The result of `consensus`.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    columns = agreement.sample(len(result.labels))
    clusters = result.labels[columns]
    shares = agreement.support(result.votes[:, columns], clusters)
    columns = columns[np.lexsort((-shares, clusters, clusters < 0))]
    is_unclustered = result.labels[columns] < 0
    together = np.ma.MaskedArray(result.matrix(columns), is_unclustered[:, None] | is_unclustered)
    ax = _axes(ax)
    image = ax.imshow(together, cmap=_palette("Blues", missing="silver"), vmin=0, vmax=1)
    if is_unclustered.any():
        key = require("matplotlib.patches").Patch(color="silver", label="no cluster")
        ax.legend(handles=[key], loc="lower right", bbox_to_anchor=(1, 1), fontsize="small")
    labels = None if result.column_labels is None else result.column_labels[columns]
    _set_labels(ax.xaxis, labels)
    _set_labels(ax.yaxis, labels)
    ax.figure.colorbar(image, ax=ax, label="share of runs together")
    return image


def selection_curves(
    result: Selection, score: str = "held_out_loss", *, ax: Any = None
) -> list[Any]:
    """Draw a score against the rank, with a line for each theta and a ring at the recommendation.

    Parameters
    ----------
    result : Selection
        The result of `select`.
    score : str, default "held_out_loss"
        A field of its table.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    list of matplotlib.lines.Line2D
    """
    ax = _axes(ax)
    table = result.table
    lines = []
    for theta in np.unique(table["theta"]):
        rows = table[table["theta"] == theta]
        lines += ax.plot(rows["rank"], rows[score], ".-", label=f"theta {theta:g}")
    best = table[(table["rank"] == result.rank) & (table["theta"] == result.theta)]
    lines += ax.plot(best["rank"], best[score], "ko", fillstyle="none", markersize=12)
    ax.set(xlabel="rank", ylabel=score.replace("_", " "))
    ax.locator_params("x", integer=True)
    ax.legend(fontsize="small")
    return lines


def convergence(fit: Fit, *, ax: Any = None) -> Any:
    """Draw the objective against the iteration.

    Parameters
    ----------
    fit : Fit
        The fit.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.lines.Line2D
    """
    ax = _axes(ax)
    scale = "log" if fit.history.min() > 0 else "linear"
    ax.set(xlabel="iteration", ylabel="objective", yscale=scale)
    return ax.plot(fit.history_iter, fit.history, label=fit.model)[0]


def _axes(ax: Any) -> Any:
    return require("matplotlib.pyplot").subplots(layout="constrained")[1] if ax is None else ax


def _palette(name: str, missing: str = "lightsteelblue") -> Any:
    return require("matplotlib").colormaps[name].with_extremes(bad=missing)


def _scaled_rows(A: Array) -> Array:
    """Divide each row by its largest entry."""
    peaks = np.nanmax(A, axis=1, keepdims=True, initial=0)
    return np.asarray(A / np.where(peaks > 0, peaks, 1))


def _entries(fit: Factorization, X: Any, rows: Array, columns: Array) -> Array:
    """Return X's entries at these rows and columns of the fit."""
    matrix = labelled(X)
    row_in_X = positions(fit.row_labels, matrix.row_labels, "X", "rows")
    column_in_X = positions(fit.column_labels, matrix.column_labels, "X", "columns")
    # A side that is matched by name may be longer than the fit's.
    m = len(fit.W) if row_in_X is None else matrix.X.shape[0]
    n = fit.H.shape[1] if column_in_X is None else matrix.X.shape[1]
    check_shape("X", np.shape(matrix.X), (m, n))
    if row_in_X is not None:
        rows = row_in_X[rows]
    if column_in_X is not None:
        columns = column_in_X[columns]
    with use_threads(1):
        return read_entries(matrix.X, rows, columns)


def _mosaic(ax: Any, images: Array, shape: tuple[int, int], colours: str) -> Any:
    """Draw each row of `images` as an image, in a grid that is about square."""
    height, width = shape
    if height * width != images.shape[1]:
        raise ValueError(f"shape {shape} does not hold {images.shape[1]} pixels")
    gap = 1 + max(shape) // _PIXELS_PER_GAP
    across = math.ceil(math.sqrt(len(images)))
    down = math.ceil(len(images) / across)
    grid = np.full((down * (height + gap) - gap, across * (width + gap) - gap), np.nan)
    for k, image in enumerate(images):
        row, column = divmod(k, across)
        top = row * (height + gap)
        left = column * (width + gap)
        grid[top : top + height, left : left + width] = image.reshape(shape)
    ax.set_axis_off()
    return ax.imshow(grid, cmap=_palette(colours), vmin=0, interpolation="nearest")


def _lines(ax: Any, curves: Array, x: Any, name: str) -> list[Any]:
    """Draw curves against x if it holds numbers or dates, and else write x under them."""
    if x is None or np.asarray(x).dtype.kind not in "iufM":
        if x is not None:
            _set_labels(ax.xaxis, np.asarray(x), thin=True)
        x = np.arange(curves.shape[1])
    lines: list[Any] = ax.plot(x, curves.T, label=[str(k + 1) for k in range(len(curves))])
    ax.set_ylabel(name)
    if len(lines) <= _MOST_COLOURS:
        ax.legend(title="component", fontsize="small")
    return lines


def _set_labels(axis: Any, labels: Array | None, *, thin: bool = False) -> None:
    """Write labels as they are. If they are too many, write some of them (`thin`) or none."""
    if labels is None or (len(labels) > _MOST_TICKS and not thin):
        axis.set_ticks([])
        return
    step = math.ceil(len(labels) / _MOST_TICKS)
    axis.set_ticks(
        range(0, len(labels), step),
        list(map(str, labels[::step])),
        parse_math=False,
        fontsize=6,
        rotation=90 if axis.axis_name == "x" else 0,
    )


def _dominant(shares: Array) -> Array:
    """Return each column's largest component. Empty columns form a group of their own, the last."""
    return np.where(shares.any(axis=0), shares.argmax(axis=0), len(shares))


def _grouped(shares: Array) -> Array:
    """Order the columns by their dominant component, the purest first."""
    return np.lexsort((-shares.max(axis=0), _dominant(shares)))
