"""The compiled kernels, behind typed functions.

Each function runs the kernel that was compiled for the dtype of its arrays. The .pyx file that
heads its group gives the formula. Factors have a row for each component.
"""

import importlib
import os
from functools import cache
from typing import Any, Literal, NamedTuple

from fastnmf._base.typing import Array, DType

type Entry = Literal["value", "ratio"]  # x, or x / y
type EntryLoss = Literal["kl", "squared"]

runtime: Any = importlib.import_module(f"{__name__}.runtime")

USABLE_BUILDS: tuple[str, ...] = runtime.usable_builds()
_VECTOR_BYTES = {"baseline": 16, "avx2": 32}


def _choose_build() -> str:
    if not USABLE_BUILDS:
        raise ImportError("fastnmf was compiled only for instruction sets that this CPU lacks")
    name = os.environ.get("FASTNMF_SIMD") or USABLE_BUILDS[-1]
    if name not in USABLE_BUILDS:
        raise ImportError(f"FASTNMF_SIMD is {name!r}, but the builds here are {USABLE_BUILDS}")
    return name


build = _choose_build()


def use(name: str) -> None:
    """Switch to another of the usable builds. Data that is stored already does not follow."""
    global build
    build = name
    _module.cache_clear()
    panel_layout.cache_clear()


@cache
def _module(name: str, dtype: DType, lanes: int = 64) -> Any:
    """Return the kernels of `name`.pyx for `dtype`, in the chosen instruction set.

    If a narrower set has vectors of `lanes` values, that one is taken.
    """
    narrower = USABLE_BUILDS[: USABLE_BUILDS.index(build)]
    wide_enough = (b for b in narrower if _VECTOR_BYTES[b] >= lanes * dtype.itemsize)
    chosen = next(wide_enough, build)
    return importlib.import_module(f"{__name__}.{name}_{chosen}_{dtype.name}")


# Dense storage: packing.pyx and dense.pyx.


class PanelLayout(NamedTuple):
    """How this build packs a dense matrix."""

    width: int
    spare_rows: int
    readable_dtypes: tuple[DType, ...]


class DenseView(NamedTuple):
    """Packed panels, and how a pass is to read them."""

    panels: Array
    masked: bool
    offset: Array | None
    is_wide: bool


@cache
def panel_layout(dtype: DType) -> PanelLayout:
    """Return the layout of panels of `dtype`."""
    packing = _module("packing", dtype)
    return PanelLayout(packing.PANEL_WIDTH, packing.SPARE_ROWS, packing.DTYPES)


def pack(X: Array, factor: float, panels: Array) -> bool:
    """Copy `factor` times a wide X into panels, and say whether any entry is negative."""
    return _module("packing", panels.dtype).pack(X, factor, panels)


def dense_product(entry: Entry, X: DenseView, Wt: Array, H: Array, weights: Array) -> Array:
    """Return `weights` times the entries of X, given the model Wt' H."""
    return _module("dense", X.panels.dtype).product(entry, tuple(X), Wt, H, weights)


def dense_losses(loss: EntryLoss, X: DenseView, Wt: Array, H: Array) -> Array:
    """Return each column's loss, in float64."""
    return _module("dense", X.panels.dtype).column_sums(loss, tuple(X), Wt, H)


def add_to_offset(X: DenseView, Wt: Array, H: Array) -> None:
    """Add Wt' H to the view's offset."""
    _module("dense", X.panels.dtype).add_to_offset(tuple(X), Wt, H)


# Sparse storage: compressed.pyx and sparse.pyx.


class Compressed(NamedTuple):
    """A matrix that is compressed by columns."""

    n_rows: int
    starts: Array
    rows: Array
    values: Array


class SparseView(NamedTuple):
    """A compressed matrix times `scale`. Its passes take vectors of at least `lanes` values."""

    matrix: Compressed
    scale: float
    masked: bool
    lanes: int


def survey(X: Compressed) -> tuple[bool, bool, float]:
    """Say whether the rows are in range and sorted, and return the largest value or NaN."""
    return _module("compressed", X.values.dtype).survey(*X)


def transposed(X: Compressed) -> Compressed:
    """Return the transpose, also compressed by columns."""
    return Compressed(len(X.starts) - 1, *_module("compressed", X.values.dtype).transposed(*X))


def sparse_product(entry: Entry, X: SparseView, Wt: Array, H: Array, weights: Array) -> Array:
    """Return `weights` times the entries of X, given the model Wt' H."""
    passes = _module("sparse", X.matrix.values.dtype, max(len(weights), X.lanes))
    return passes.product(entry, (*X.matrix, X.scale, X.masked), Wt, H, weights)


def excess_losses(loss: EntryLoss, X: SparseView, Wt: Array, H: Array) -> Array:
    """Return how far each column's loss is above that of a column of zeros, in float64."""
    passes = _module("sparse", X.matrix.values.dtype, max(len(H), X.lanes))
    return passes.excess_losses(loss, (*X.matrix, X.scale, X.masked), Wt, H)


# Factors, and their steps under the KL divergence: multiplicative.pyx.


def row_sums(factor: Array) -> Array:
    """Return the sum of each component, in float64."""
    return _module("multiplicative", factor.dtype).row_sums(factor)


def lengths(factor: Array) -> Array:
    """Return the L2 norm of each component, in float64."""
    return _module("multiplicative", factor.dtype).row_sums(factor, True)


def scale_rows(factor: Array, scales: Array) -> None:
    """Multiply each component by its scale, which is in float64."""
    _module("multiplicative", factor.dtype).scale_rows(factor, scales)


def smooth(factor: Array, theta: float, out: Array) -> None:
    """Write S times the factor."""
    _module("multiplicative", factor.dtype).smooth(factor, theta, out)


def unsmooth(smoothed: Array, theta: float, out: Array) -> None:
    """Write the H >= 0 for which S H is `smoothed`."""
    _module("multiplicative", smoothed.dtype).unsmooth(smoothed, theta, out)


def multiply(
    factor: Array, numerator: Array, divisor: Array, theta: float, smoothed: Array | None = None
) -> None:
    """Multiply the factor by (S numerator) / (S divisor), and write S times the result."""
    _module("multiplicative", factor.dtype).multiply(factor, numerator, divisor, theta, smoothed)


def update_w(Wt: Array, numerator: Array) -> None:
    """Multiply Wt by the numerator, and scale each component to sum to 1."""
    _module("multiplicative", Wt.dtype).update_w(Wt, numerator)


def update_b(B: Array, numerator: Array, theta: float) -> None:
    """Take the exact majorisation step in B = S H, under H >= 0."""
    _module("multiplicative", B.dtype).update_b(B, numerator, theta)


def update_root(H: Array, numerator: Array) -> None:
    """Take the root of H times the numerator, and give each column the sum that it had before."""
    _module("multiplicative", H.dtype).update_root(H, numerator)


def update_penalised(H: Array, numerator: Array, linear: Array, ridge: Array) -> None:
    """Solve ridge h^2 + linear h = H * numerator for each entry."""
    _module("multiplicative", H.dtype).update_penalised(H, numerator, linear, ridge)


def extrapolate(value: Array, ahead: Array, beta: float, lift: float) -> None:
    """Move `value` to `ahead`, and `ahead` on by the ratio of that move to the power `beta`."""
    _module("multiplicative", value.dtype).extrapolate(value, ahead, beta, lift)


def stretch(
    B: Array,
    stepped: Array,
    last: Array,
    last_step: Array,
    longest: Array,
    theta: float,
    keeps_sum: bool,
) -> None:
    """Move each column of B past `stepped`, by the secant through the step before."""
    updates = _module("multiplicative", B.dtype)
    updates.stretch(B, stepped, last, last_step, longest, theta, keeps_sum)


# Least squares: gram.pyx, hals.pyx and quadratic.pyx. G is W'W, and P is W'X.


def gram(factor: Array) -> Array:
    """Return the products of a factor's components with each other."""
    return _module("gram", factor.dtype).gram(factor)


def quadratic_form(
    H: Array, G: Array, P: Array | None = None, add_to: Array | None = None
) -> float:
    """Return |X - W H|^2 - |X|^2, and add each column's part of it to `add_to`."""
    return _module("gram", H.dtype).form(H, G, P, add_to)


def descend(H: Array, ahead: Array, G: Array, P: Array, sweeps: int, beta: float) -> None:
    """Move H by coordinate descent from `ahead`, and `ahead` past it by `beta` times the move."""
    _module("hals", H.dtype).descend(H, ahead, G, P, sweeps, beta)


def solve(H: Array, G: Array, P: Array, constraint: str | None = None) -> None:
    """Overwrite H, the start, with the exact solution for each column. All are in float64."""
    _module("quadratic", H.dtype).solve(H, G, P, constraint)


# Projections: projection.pyx.


def simplex(A: Array, axis: int, equality: bool, out: Array) -> bool:
    """Write the projection of A's columns or rows on the simplex, and say whether A is finite."""
    return _module("projection", A.dtype).simplex(A, axis, equality, out)


def hoyer(Y: Array, ratio: float, out: Array) -> None:
    """Write the unit vector >= 0 with L1 norm `ratio` that is nearest to each row of Y."""
    _module("projection", Y.dtype).hoyer(Y, ratio, out)
