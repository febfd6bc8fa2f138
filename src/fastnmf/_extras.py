"""Optional dependencies, imported on first use."""

import importlib
from typing import Any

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
