"""The compiled kernels, and the choice between their builds."""

import importlib
import os
from functools import cache
from typing import Any

import numpy as np

runtime: Any = importlib.import_module(f"{__name__}.runtime")

USABLE_BUILDS: tuple[str, ...] = runtime.usable_builds()


def _choose_build() -> str:
    if not USABLE_BUILDS:
        raise ImportError("fastnmf was compiled only for instruction sets that this CPU lacks")
    name = os.environ.get("FASTNMF_SIMD") or USABLE_BUILDS[-1]
    if name not in USABLE_BUILDS:
        raise ImportError(f"FASTNMF_SIMD is {name!r}, but the builds here are {USABLE_BUILDS}")
    return name


build = _choose_build()


@cache
def _module(name: str, build: str, dtype: Any) -> Any:
    return importlib.import_module(f"{__name__}.{name}_{build}_{np.dtype(dtype).name}")


def load(name: str, dtype: Any) -> Any:
    """Return the kernels of `name`.pyx, built for `dtype` and the chosen instruction set."""
    return _module(name, build, dtype)
