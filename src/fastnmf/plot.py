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

_MOST_TICKS = 50
_MOST_CELLS = 500  # along each side of a heat map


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
    peaks = fit.W.max(axis=0)
    return _mosaic(_axes(ax), (fit.W / np.where(peaks > 0, peaks, 1)).T, shape, "gray_r")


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
    if (shape := shape or fit.image_shape) is None:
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
    in_rows, in_columns = fit._dominance()
    marked = fit._top_rows(max(_MOST_CELLS // fit.rank, 1), "contrast")
    rows = np.unique(marked) if len(fit.W) > _MOST_CELLS else np.arange(len(fit.W))
    rows = rows[_grouped(in_rows[:, rows])]
    columns = _grouped(in_columns)[:: math.ceil(fit.H.shape[1] / _MOST_CELLS)]
    cells = fit.W[rows] @ fit.H[:, columns] if X is None else _entries(fit, X, rows, columns)
    ax, peaks = _axes(ax), np.nanmax(cells, axis=1, keepdims=True, initial=0)
    scaled = cells / np.where(peaks > 0, peaks, 1)
    image = ax.imshow(scaled, cmap=_palette("magma_r"), aspect="auto")
    for axis, shares, chosen, labels, rule in [
        (ax.yaxis, in_rows, rows, fit.row_labels, ax.axhline),
        (ax.xaxis, in_columns, columns, fit.column_labels, ax.axvline),
    ]:
        _label(axis, None if labels is None else labels[chosen])
        for edge in np.flatnonzero(np.diff(shares[:, chosen].argmax(axis=0))):
            rule(edge + 0.5, color="steelblue", linewidth=0.8)
    ax.figure.colorbar(image, ax=ax, label="share of the row's largest")
    return image


def consensus_matrix(result: Consensus, *, ax: Any = None) -> Any:
    """Draw the consensus matrix, ordered by cluster. Past 2000 columns it draws a sample.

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
    ax, chosen = _axes(ax), agreement.sample(len(result.labels))
    shares = agreement.support(result.votes[:, chosen], result.labels[chosen])
    chosen = chosen[np.lexsort((-shares, result.labels[chosen]))]
    image = ax.imshow(result.matrix(chosen), cmap="Blues", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        _label(axis, None if result.column_labels is None else result.column_labels[chosen])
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
    ax, table, lines = _axes(ax), result.table, []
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
    ax, scale = _axes(ax), "log" if fit.history.min() > 0 else "linear"
    ax.set(xlabel="iteration", ylabel="objective", yscale=scale)
    return ax.plot(fit.history_iter, fit.history, label=fit.model)[0]


def _axes(ax: Any) -> Any:
    return require("matplotlib.pyplot").subplots(layout="constrained")[1] if ax is None else ax


def _palette(name: str) -> Any:
    return require("matplotlib").colormaps[name].with_extremes(bad="lightsteelblue")


def _entries(fit: Factorization, X: Any, rows: Array, columns: Array) -> Array:
    """Return X's entries at these rows and columns of the fit."""
    matrix = labelled(X)
    down = positions(fit.row_labels, matrix.row_labels, "X", "rows")
    across = positions(fit.column_labels, matrix.column_labels, "X", "columns")
    m = len(fit.W) if down is None else matrix.X.shape[0]
    n = fit.H.shape[1] if across is None else matrix.X.shape[1]
    check_shape("X", np.shape(matrix.X), (m, n))
    with use_threads(1):
        return read_entries(
            matrix.X,
            rows if down is None else down[rows],
            columns if across is None else across[columns],
        )


def _mosaic(ax: Any, images: Array, shape: tuple[int, int], colours: str) -> Any:
    height, width = shape
    if height * width != images.shape[1]:
        raise ValueError(f"shape {shape} does not hold {images.shape[1]} pixels")
    across, gap = math.ceil(math.sqrt(len(images))), 1 + max(shape) // 64
    down = math.ceil(len(images) / across)
    grid = np.full((down * (height + gap) - gap, across * (width + gap) - gap), np.nan)
    for k, image in enumerate(images):
        top, left = k // across * (height + gap), k % across * (width + gap)
        grid[top : top + height, left : left + width] = image.reshape(shape)
    ax.set_axis_off()
    return ax.imshow(grid, cmap=_palette(colours), vmin=0, interpolation="nearest")


def _lines(ax: Any, curves: Array, x: Any, name: str) -> list[Any]:
    if x is None or np.asarray(x).dtype.kind not in "iufM":
        if x is not None:
            _label(ax.xaxis, np.asarray(x), thin=True)
        x = np.arange(curves.shape[1])
    lines: list[Any] = ax.plot(x, curves.T, label=[str(k + 1) for k in range(len(curves))])
    ax.set_ylabel(name)
    if len(lines) <= 10:  # past that, the colours repeat
        ax.legend(title="component", fontsize="small")
    return lines


def _label(axis: Any, labels: Array | None, *, thin: bool = False) -> None:
    """Write labels as they are. If they are too many, write some of them (`thin`) or none."""
    step = 0 if labels is None else math.ceil(len(labels) / _MOST_TICKS)
    if labels is None or (step > 1 and not thin):
        axis.set_ticks([])
        return
    style = {"parse_math": False, "fontsize": 6, "rotation": 90 * (axis.axis_name == "x")}
    axis.set_ticks(range(0, len(labels), step), list(map(str, labels[::step])), **style)


def _grouped(shares: Array) -> Array:
    return np.lexsort((-shares.max(axis=0), shares.argmax(axis=0)))
