"""Optional dependencies, imported on first use."""

import importlib
from typing import Any

import numpy as np

_EXTRAS = {
    "anndata": "anndata",
    "dask": "dask",
    "distributed": "dask",
    "matplotlib": "plot",
    "pandas": "pandas",
    "sklearn": "sklearn",
    "zarr": "dask",
}


def require(module: str) -> Any:
    """Import `module`, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (package, module):
            raise
        message = f'this needs {package}: pip install "fastnmf[{_EXTRAS[package]}]"'
        raise ModuleNotFoundError(message, name=package) from error


def sparse_arrays() -> dict[str, bool]:
    """Return the keyword that asks scipy.io for sparse arrays, which it has had since 1.15."""
    return (
        {"spmatrix": False} if np.lib.NumpyVersion(require("scipy").__version__) >= "1.15.0" else {}
    )
