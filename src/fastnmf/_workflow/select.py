"""Choosing the rank and theta of nsNMF by cross-validation."""

import itertools
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastnmf._base.checks import MAX_RANK, check_integer, check_number
from fastnmf._base.progress import Progress
from fastnmf._base.seeds import draw_seeds
from fastnmf._base.typing import Array, Seed
from fastnmf._data import Source, open_source
from fastnmf._fitting import loop
from fastnmf._fitting.model import Method
from fastnmf._fitting.options import Options
from fastnmf._kernels.threads import use_threads
from fastnmf._models.nsnmf import Nonsmooth
from fastnmf._workflow import agreement
from fastnmf._workflow.held_out import Folds, default_column_folds, draw_folds, prediction_losses
from fastnmf._workflow.parallel import run_all, warn_unconverged
from fastnmf.metrics import sparseness

# The lowest of many noisy losses is low partly by luck. With a margin of one standard error, the
# recommended rank would follow that luck from seed to seed.
_STANDARD_ERRORS = 2
# Among very many columns any gain is significant, so a rank must also gain this share of the loss.
_LEAST_GAIN = 0.002
_LEAST_ROWS = 3  # a hidden row is predicted from the others, and one row cannot encode a column

_TABLE = np.dtype(
    [
        ("rank", int),
        ("theta", float),
        ("held_out_loss", float),
        ("held_out_error", float),
        ("stability", float),
        ("sparseness_w", float),
        ("sparseness_h", float),
        ("explained_variance", float),
    ]
)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The scores of each rank and theta, and the pair that they recommend.

    Attributes
    ----------
    rank : int
        The recommended rank.
    theta : float
        The recommended theta.
    table : structured ndarray
        A row for each pair, which ``pandas.DataFrame(table)`` takes. Its fields are `rank`,
        `theta`, `held_out_loss` (the KL divergence of an entry in a typical column),
        `held_out_error` (the standard error of its distance from the lowest), `stability` (the
        mean cosine between the folds' components and their median), `sparseness_w`,
        `sparseness_h` and `explained_variance`.
    """

    rank: int
    theta: float
    table: Array

    @property
    def range_ended(self) -> bool:
        """Whether the ranks ran out before the loss turned, so that a rank not tried may be better.

        It is True if the loss is lowest at the largest rank, or if the smallest rank is
        recommended and is not 1. It is False if only one rank was tried.
        """
        return self._may_be_too_small() or self._may_be_too_large()

    def _may_be_too_small(self) -> bool:
        ranks = self.table["rank"]
        return bool(ranks.min() < ranks[self.table["held_out_loss"].argmin()] == ranks.max())

    def _may_be_too_large(self) -> bool:
        ranks = self.table["rank"]
        return bool(1 < self.rank == ranks.min() < ranks.max())

    def __repr__(self) -> str:
        lines = [f"<Selection: rank {self.rank}, theta {self.theta:g}>"]
        if self._may_be_too_small():
            lines.append("The range ended with the loss still falling: try larger ranks.")
        if self._may_be_too_large():
            lines.append("The range ended at the recommended rank: try smaller ranks.")
        names = _TABLE.names or ()
        lines.append("  ".join(names))
        for row in self.table:
            lines.append("  ".join(f"{row[name]:{len(name)}.5g}" for name in names))
        return "\n".join(lines)


class _Predictor(Nonsmooth):
    """nsNMF that stops with its objective. A prediction gains nothing from settled components."""

    @property
    def method(self) -> Method:
        return super().method._replace(searches=False)


class _Job(NamedTuple):
    rank: int
    theta: float
    fold: int
    seed: int


class _Trial(NamedTuple):
    """What is kept of one fit."""

    Wt: Array
    converged: bool
    losses: Array  # of the columns that the fit left out
    scores: tuple[float, float, float]  # the last three fields of the table


def select(
    X: Any,
    ranks: Iterable[int] | int = range(1, 11),
    thetas: Iterable[float] | float = (0, 0.3, 0.5, 0.7),
    *,
    n_runs: int | None = None,
    tolerance: float = 0.01,
    mask: Any = None,
    missing: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Selection:
    """Score each rank and theta of `nsnmf`, and recommend a pair.

    The columns are split into `n_runs` folds, and each is left out of one fit. Each sixth of a
    left-out column is predicted from its encoding on the rest, so every entry is predicted once,
    by a fit that never saw it. The held-out loss is a geometric mean over the columns, so that a
    few heavy ones do not decide.

    The recommended rank is the smallest that comes within two standard errors, or 0.2%, of the
    lowest held-out loss. The recommended theta is the largest that comes within `tolerance` of
    the lowest at that rank.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects.
    ranks : int or iterable of int, default 1 to 10
        The ranks to try.
    thetas : float or iterable of float, default (0, 0.3, 0.5, 0.7)
        The values of theta to try. 0 is plain NMF.
    n_runs : int, optional
        The number of folds, each fitted from its own random start. By default it is 5, or up
        to 10 if X has fewer than 30 columns.
    tolerance : float, default 0.01
        The share of held-out loss to give up for sparser factors.
    mask, missing, random_state, n_jobs, n_threads, progress : optional
        As for `consensus`.
    **options
        For `nsnmf`, such as `max_iter` or `n_init`. `init` is "random" unless it is given.

    Returns
    -------
    Selection
    """
    if single := options.keys() & {"rank", "theta"}:
        raise TypeError(f"select takes {min(single)}s=, not {min(single)}=")
    ranks = sorted({check_integer("ranks", rank, 1, MAX_RANK) for rank in _listed("ranks", ranks)})
    thetas = sorted({check_number("thetas", theta, 0, 1) for theta in _listed("thetas", thetas)})
    tolerance = check_number("tolerance", tolerance)
    source = open_source(X, mask, missing)
    m, n = source.shape
    n_runs = default_column_folds(n) if n_runs is None else check_integer("n_runs", n_runs, 2)
    if m < _LEAST_ROWS or n < n_runs:
        raise ValueError(f"select needs {_LEAST_ROWS} rows and n_runs columns, but X is {m} x {n}")
    row_sums, column_sums = _margins(source, n_threads)
    is_scored = column_sums > 0
    if np.count_nonzero(is_scored) < 2:
        raise ValueError("select needs at least two columns of X that are not all zero")

    split_seed, *seeds = draw_seeds(random_state, n_runs + 1)
    folds = draw_folds(row_sums, column_sums, n_runs, split_seed)
    pairs = list(itertools.product(ranks, thetas))
    jobs = [_Job(*pair, fold, seed) for pair in pairs for fold, seed in enumerate(seeds)]
    task = partial(_try, folds, options)
    bar = Progress(progress, "select", len(jobs), "run")
    trials = run_all(
        task, source, jobs, rank=ranks[-1], n_jobs=n_jobs, n_threads=n_threads, progress=bar
    )

    table = np.zeros(len(pairs), _TABLE)
    losses = np.empty((len(pairs), n))
    converged = []
    with closing(trials):
        for row, group in enumerate(itertools.batched(trials, n_runs, strict=True)):
            table[row] = (*pairs[row], np.nan, np.nan, *_scores(group))
            for fold, trial in enumerate(group):
                losses[row, folds.columns == fold] = trial.losses
                converged.append(trial.converged)
    warn_unconverged(converged, options.get("tol"))

    # A loss under the rounding error of its column could even be negative.
    rounding = np.finfo(source.dtype).eps * column_sums
    losses = np.maximum(losses, rounding)[:, is_scored]
    observed_rows = m - source.n_missing / n
    table["held_out_loss"], table["held_out_error"] = _typical_losses(losses / observed_rows)
    rank = _choose_rank(table)
    return Selection(rank, _choose_theta(table, rank, tolerance), table)


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if np.iterable(values) else [values]
    if not listed:
        raise ValueError(f"{name} must not be empty")
    return listed


def _margins(source: Source, n_threads: int | None) -> tuple[Array, Array]:
    """Return the sums of the rows and of the columns. A bad entry is named here, before any fit."""
    with use_threads(n_threads), closing(source.store()) as data:
        unit = np.float64(data.unit)
        return unit * data.T.column_sums, unit * data.column_sums


def _try(folds: Folds, options: dict[str, Any], X: Source, n_threads: int, job: _Job) -> _Trial:
    """Fit without one fold of the columns, and predict them."""
    is_left_out = folds.columns == job.fold
    # Random starts let `stability` show where fits disagree.
    options = {"init": "random", **options}
    options |= {"random_state": job.seed, "n_threads": n_threads, "progress": False}
    model = _Predictor(job.theta, options.pop("solver", "accelerated"))
    with use_threads(n_threads):
        kept = X.take(None, np.flatnonzero(~is_left_out))
        fit = loop.fit(model, kept, job.rank, cast("Options", options))
        left_out = X.take(None, np.flatnonzero(is_left_out))
        losses = prediction_losses(fit, left_out, folds.rows, n_threads)
    scores = sparseness(fit.W), sparseness(fit.H, axis=1), fit.explained_variance
    return _Trial(fit.W.T, fit.converged, losses, scores)


def _scores(trials: tuple[_Trial, ...]) -> tuple[float, ...]:
    """Return the stability of one pair's fits, and the means of their own scores."""
    bases = [trial.Wt for trial in trials]
    stability = agreement.align(bases, bases[0]).stability.mean()
    return stability, *np.mean([trial.scores for trial in trials], axis=0)


def _typical_losses(losses: Array) -> tuple[Array, Array]:
    """Return each row's geometric mean, and the standard error of its distance from the lowest.

    Columns differ far more than fits do, so each column is compared with itself.
    """
    logs = np.log(losses)
    means = np.exp(logs.mean(axis=1))
    log_ratios = logs - logs[means.argmin()]
    relative_errors = log_ratios.std(axis=1, ddof=1) / np.sqrt(losses.shape[1])
    return means, means.min() * relative_errors


def _choose_rank(table: Array) -> int:
    losses = table["held_out_loss"]
    margins = np.maximum(_STANDARD_ERRORS * table["held_out_error"], _LEAST_GAIN * losses.min())
    return int(table["rank"][losses <= losses.min() + margins].min())


def _choose_theta(table: Array, rank: int, tolerance: float) -> float:
    rows = table[table["rank"] == rank]
    if rank == 1:  # there is nothing to smooth, so every theta gives the same fit
        return float(rows["theta"].min())
    is_near = rows["held_out_loss"] <= (1 + tolerance) * rows["held_out_loss"].min()
    return float(rows["theta"][is_near].max())
