"""The keywords that every iterative model shares."""

import textwrap
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

from fastnmf._result import Fit
from fastnmf._typing import Seed

F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    """See `_DOC`."""

    init: Any
    n_init: int
    max_iter: int | None
    tol: float | None
    random_state: Seed
    n_threads: int | None
    progress: bool | None
    callback: Callable[[Fit], Any] | None


_DOC = """\
Other Parameters
----------------
init : {"random", "nndsvd"} or (W0, H0), optional
    The start. A given pair keeps the order of its components.
n_init : int, default 1
    Run from this many starts and keep the lowest objective.
max_iter : int, optional
    The most iterations in a run. Reaching it with ``tol > 0`` gives a `ConvergenceWarning`.
tol : float, optional
    The stopping tolerance, free of units. 0 runs `max_iter` iterations.
random_state : int, Generator or RandomState, optional
    The same seed gives the same bits on one machine, at any thread count.
n_threads : int, optional
    By default ``OMP_NUM_THREADS``, else the number of physical cores.
progress : bool, optional
    Show a bar. By default it appears on a terminal after two seconds.
callback : callable, optional
    Called with a `Fit` at each check of the objective. Return True to end that run.
"""


def shared_options(function: F) -> F:
    """Add the shared keywords to a model's docstring."""
    if function.__doc__:
        indent = "    " if "\n    Parameters" in function.__doc__ else ""  # Python 3.13 dedents
        function.__doc__ = f"{function.__doc__.rstrip()}\n\n{textwrap.indent(_DOC, indent)}"
    return function
