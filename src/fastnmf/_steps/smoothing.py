"""nsNMF's smoothing matrix S = (1 - theta) I + (theta / rank) 11', which is never formed."""

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array


def smooth(H: Array, theta: float) -> Array:
    """Return B = S H."""
    B = np.empty(H.shape, H.dtype)
    _kernels.smooth(np.ascontiguousarray(H), theta, B)
    return B


def unsmooth(B: Array, theta: float) -> Array:
    """Return the H >= 0 with S H = B. Where B is on its bound, H is exactly 0."""
    if theta == 0:
        return B.copy()
    H = np.empty(B.shape, B.dtype)
    _kernels.unsmooth(B, theta, H)
    return H
