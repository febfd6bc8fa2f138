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
    rank = len(B)
    sums = B.sum(axis=0, dtype=np.float64)
    bound = (theta / rank * sums).astype(B.dtype)
    rounding = 4 * rank**0.5 * np.finfo(B.dtype).eps * bound
    H: Array = B - bound
    H[rounding >= H] = 0
    H[:, ~H.any(axis=0)] = 1  # At theta = 1 only the column sums matter.
    H *= (sums / H.sum(axis=0, dtype=np.float64)).astype(B.dtype)
    return H
