"""Every model, by name, for `load`, `consensus` and the command line."""

from collections.abc import Callable
from typing import Any

from fastnmf._fitting.model import Model
from fastnmf._fitting.options import OPTIONS_DOC
from fastnmf._results.fit import Fit

CLASSES: dict[str, type[Model]] = {}
FUNCTIONS: dict[str, Callable[..., Fit]] = {}


def register[F: Callable[..., Any]](
    model: type[Model], *, iterates: bool = True
) -> Callable[[F], F]:
    """Make a function the one that fits `model`, and add the shared keywords to its docstring."""

    def decorate(function: F) -> F:
        CLASSES[model.name] = model
        FUNCTIONS[model.name] = function
        if iterates and function.__doc__:
            function.__doc__ = f"{function.__doc__.rstrip()}\n\n{OPTIONS_DOC}"
        return function

    return decorate
