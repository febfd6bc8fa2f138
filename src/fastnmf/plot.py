"""Plots. Each takes an optional matplotlib `ax` and returns the artists that it drew."""

import math
from typing import Any

import numpy as np

from fastnmf._extras import require
from fastnmf._result import Fit

__all__ = ["basis_images"]


def basis_images(fit: Fit, shape: tuple[int, int], *, ax: Any = None) -> Any:
    """Draw each column of W as an image, in a grid. Dark is large, each on its own scale.

    Parameters
    ----------
    fit : Fit
        A fit whose rows are pixels in C order.
    shape : (int, int)
        The height and width of an image.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    height, width = shape
    across = math.ceil(math.sqrt(fit.rank))
    grid = np.full((-(-fit.rank // across) * (height + 1) - 1, across * (width + 1) - 1), np.nan)
    for k, part in enumerate(fit.W.T):
        top, left = k // across * (height + 1), k % across * (width + 1)
        grid[top : top + height, left : left + width] = part.reshape(shape) / (part.max() or 1)
    ax = ax or require("matplotlib.pyplot").subplots(layout="constrained")[1]
    ax.set_axis_off()
    colours = require("matplotlib").colormaps["gray_r"].with_extremes(bad="lightsteelblue")
    return ax.imshow(grid, cmap=colours, vmin=0, vmax=1, interpolation="nearest")
