"""The compiled kernels, and the choice between their builds."""

import importlib
import os
from functools import cache
from typing import Any

import numpy as np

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
    load.cache_clear()


@cache
def load(name: str, dtype: Any, lanes: int = 64) -> Any:
    """Return the kernels of `name`.pyx for `dtype`, in the chosen instruction set.

    If a narrower set has vectors of `lanes` values, that one is taken.
    """
    dtype, narrower = np.dtype(dtype), USABLE_BUILDS[: USABLE_BUILDS.index(build)]
    chosen = next((b for b in narrower if _VECTOR_BYTES[b] >= lanes * dtype.itemsize), build)
    return importlib.import_module(f"{__name__}.{name}_{chosen}_{dtype.name}")
