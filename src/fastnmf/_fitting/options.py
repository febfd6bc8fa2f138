"""The keywords that every iterative model shares."""

from collections.abc import Callable
from typing import Any, TypedDict

from fastnmf._base.checks import check_choice, check_integer, check_number
from fastnmf._base.seeds import draw_entropy
from fastnmf._base.typing import Seed
from fastnmf._fitting import starts
from fastnmf._fitting.model import Model
from fastnmf._results.fit import Fit


class Options(TypedDict, total=False):
    """See `OPTIONS_DOC`."""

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
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{model.name}() got an unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self.method = model.method
        self.rank = check_integer("rank", rank, 1, model.max_rank)
        self.n_init = check_integer("n_init", given.get("n_init", 1), 1)
        self.max_iter = check_integer("max_iter", given.get("max_iter", self.method.max_iter), 1)
        self.tol = check_number("tol", given.get("tol", self.method.tol))
        self.init = given.get("init")
        self.has_given_start = not isinstance(self.init, str | None)
        if isinstance(self.init, str):
            check_choice("init", self.init, starts.NAMED)
        if self.n_init > 1 and (self.has_given_start or self.init not in (None, "random")):
            raise ValueError('n_init > 1 would repeat one start: use init="random"')
        self.callback: Callable[[Fit], Any] | None = given.get("callback")
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be a function, not {self.callback!r}")
        self.entropy = draw_entropy(given.get("random_state"))
        self.progress: bool | None = given.get("progress")


OPTIONS_DOC = """\
Other Parameters
----------------
init : {"random", "nndsvd", "snpa"}, (W0, H0) or Fit, optional
    The start. By default it is chosen from the data, and a poor optimum is repaired; `lnmf` and
    the published solvers start at random. With any `init` there is no repair. A given start
    keeps the order of its components.
n_init : int, default 1
    Run from this many starts and keep the lowest objective. All but the first are random.
max_iter : int, optional
    The most iterations in a run. Reaching it before the objective has met ``tol > 0`` gives a
    `ConvergenceWarning`.
tol : float, optional
    The stopping tolerance, free of units. 0 runs `max_iter` iterations, with no repair.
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
