"""Optional dependencies, imported on first use."""

import importlib
import sys
from typing import Any

# The extra of fastnmf that installs each package.
_EXTRAS = {
    "anndata": "anndata",
    "dask": "dask",
    "distributed": "dask",
    "h5py": "anndata",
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
        raise ModuleNotFoundError(_how_to_install(package), name=package) from error


def _how_to_install(package: str) -> str:
    extra = _EXTRAS[package]
    advice = f'this needs {package}: pip install "fastnmf[{extra}]"'
    if extra == "anndata" and sys.version_info >= (3, 15):
        advice += (
            ". That needs Python 3.14, or an HDF5 library (such as Debian's libhdf5-dev) for pip"
            " to compile h5py against, because h5py has no ready build for later Pythons"
        )
    return advice
