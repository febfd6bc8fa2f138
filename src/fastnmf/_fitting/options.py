"""The keywords that every iterative model shares."""

import textwrap
from collections.abc import Callable
from typing import Any, TypedDict

from fastnmf._base.checks import check_choice, check_integer, check_number
from fastnmf._base.seeds import draw_entropy
from fastnmf._base.typing import Seed
from fastnmf._fitting.starts import NAMED_STARTS
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit


class Options(TypedDict, total=False):
    """See `_DOC`."""

    init: Any
    n_init: int
    max_iter: int | None
    tol: float | None
    mask: Any
    missing: Any
    random_state: Seed
    n_threads: int | None
    progress: bool | None
    callback: Callable[[Fit], Any] | None


class Settings:
    """The rank and the shared keywords, checked, with the model's defaults filled in."""

    def __init__(self, model: Model, rank: int, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{model.name}() got an unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        max_iter, tol = model.default_stop()
        self.rank = check_integer("rank", rank, 1, model.max_rank)
        self.n_init = check_integer("n_init", given.get("n_init", 1), 1)
        self.max_iter = check_integer("max_iter", given.get("max_iter", max_iter), 1)
        self.tol = check_number("tol", given.get("tol", tol))
        self.init = given.get("init", model.default_init)
        if isinstance(self.init, str):
            check_choice("init", self.init, NAMED_STARTS)
        is_random = isinstance(self.init, str) and self.init == "random"
        if self.n_init > 1 and "init" in given and not is_random:
            raise ValueError('n_init > 1 would repeat one start: use init="random"')
        self.callback: Callable[[Fit], Any] | None = given.get("callback")
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be a function, not {self.callback!r}")
        self.entropy = draw_entropy(given.get("random_state"))
        self.progress: bool | None = given.get("progress")


_DOC = """\
Other Parameters
----------------
init : {"random", "nndsvd", "snpa"}, (W0, H0) or Fit, optional
    The start: "snpa" for the minimum-volume models, and otherwise "random". A given one keeps
    the order of its components.
n_init : int, default 1
    Run from this many starts and keep the lowest objective.
max_iter : int, optional
    The most iterations in a run. Reaching it with ``tol > 0`` gives a `ConvergenceWarning`.
tol : float, optional
    The stopping tolerance, free of units. 0 runs `max_iter` iterations.
mask : array_like of bool, optional
    True where an entry of X is observed. A masked array's own mask counts too.
missing : sparse matrix, optional
    The missing positions, as its nonzero entries: a mask without an m x n array.
random_state : int, Generator or RandomState, optional
    The same seed gives the same bits on one machine, at any thread count. On a cluster, the
    number of threads sets the blocks, and so the rounding.
n_threads : int, optional
    By default ``OMP_NUM_THREADS``, else the number of physical cores.
progress : bool, optional
    Show a bar. By default it appears on a terminal after two seconds.
callback : callable, optional
    Called with a `Fit` at each check of the objective. Return True to end that run.
"""


def shared_options[F: Callable[..., Any]](function: F) -> F:
    """Add the shared keywords to a model's docstring."""
    if function.__doc__:
        indent = "    " if "\n    Parameters" in function.__doc__ else ""  # Python 3.13 dedents
        function.__doc__ = f"{function.__doc__.rstrip()}\n\n{textwrap.indent(_DOC, indent)}"
    return function
