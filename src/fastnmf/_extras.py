"""Optional dependencies, imported on first use."""

import importlib
from typing import Any

_EXTRAS = {"matplotlib": "plot"}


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
