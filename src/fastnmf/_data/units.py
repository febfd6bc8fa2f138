"""Between the caller's units and the internal ones, in which X's largest entry is near 1."""

import math
from typing import Literal, NamedTuple

import numpy as np

from fastnmf._base.typing import Array, DType, Factors

type Carrier = Literal["W", "H"]

# A given start could overflow if it were far from the scale of X. Past this factor, a component's
# scale is moved into the carrier.
_WIDEST_UNITLESS = 1e6
_WIDEST_PRODUCT = 1e9  # Past this one, only the direction of the whole start is kept.
_SAFE_UNIT = 1e12  # No internal factor is so large that this unit could make it overflow.


def exact_unit(largest: float, dtype: DType) -> float:
    """Return the power of two that brings `largest` into [1, 2). Dividing by it loses nothing."""
    exponent = math.frexp(largest)[1] - 1 if largest else 0
    return math.ldexp(1, max(exponent, np.finfo(dtype).minexp))


def rounding_unit(largest: float) -> float:
    """Return the unit of a rounded copy. Dividing by `largest` makes X and c X round alike."""
    return max(largest, 1e-300) if largest > 0 else 1.0


class Units(NamedTuple):
    """The stored X is the caller's divided by `unit`, and so is the factor that is the carrier."""

    unit: float
    carrier: Carrier

    def inward(self, value: float, degree: int = 1) -> float:
        """Convert a quantity that grows as this power of X to internal units."""
        for _ in range(degree):  # The power alone could overflow.
            value /= self.unit
        return value

    def outward(self, value: float, degree: int = 1) -> float:
        """Convert a quantity that grows as this power of X to the caller's units."""
        for _ in range(degree):
            value *= self.unit
        return value

    def basis_inward(self, W: Array, dtype: DType) -> Array:
        """Return the internal Wt for the caller's W."""
        return np.ascontiguousarray(W.T / self.unit if self.carrier == "W" else W.T, dtype)

    def basis_outward(self, Wt: Array, dtype: DType) -> Array:
        """Return the caller's W for the internal Wt."""
        W = np.array(Wt.T, dtype, order="C")
        return self._scale_up(W) if self.carrier == "W" else W

    def encoding_inward(self, H: Array) -> Array:
        """Return the internal H, in float64, for the caller's."""
        return np.divide(H, self.unit if self.carrier == "H" else 1, dtype=np.float64, order="C")

    def encoding_outward(self, H: Array, dtype: DType) -> Array:
        """Return the caller's H. It may take over the internal one."""
        H = np.asarray(H, dtype)
        return self._scale_up(H) if self.carrier == "H" else H

    def start_inward(self, Wt: Array, H: Array, dtype: DType) -> Factors:
        """Convert a start from the caller's units. Both factors, in float64, are overwritten."""
        unitless, carrier = (Wt, H) if self.carrier == "H" else (H, Wt)
        peaks = unitless.max(axis=1)
        is_extreme = (peaks > _WIDEST_UNITLESS) | (peaks < 1 / _WIDEST_UNITLESS)
        for k in np.flatnonzero(is_extreme & (peaks > 0)):
            unitless[k] /= peaks[k]
            carrier[k] *= peaks[k]
            peaks[k] = 1
        largest = float(peaks @ carrier.max(axis=1))  # about the largest entry of the product
        is_near = 1 / _WIDEST_PRODUCT < self.inward(largest) < _WIDEST_PRODUCT
        carrier /= self.unit if is_near else carrier.max() or 1
        return Wt.astype(dtype, copy=False), H.astype(dtype, copy=False)

    def adopt(self, factors: Factors, other: Units, dtype: DType) -> Factors:
        """Return copies, in these units, of factors that are in those of another stored X."""
        Wt, H = (factor.astype(dtype) for factor in factors)
        carrier = H if self.carrier == "H" else Wt
        carrier *= other.unit / self.unit
        return Wt, H

    def _scale_up(self, factor: Array) -> Array:
        is_large = self.unit > _SAFE_UNIT
        if is_large and self.outward(float(factor.max())) > float(np.finfo(factor.dtype).max):
            raise ValueError(f"the factors of X overflow {factor.dtype}: scale X down")
        factor *= self.unit
        return factor
