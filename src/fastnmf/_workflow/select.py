"""Choosing the rank and theta of nsNMF by cross-validation."""

import itertools
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastnmf._base.checks import MAX_RANK, check_integer, check_number
from fastnmf._base.progress import Progress
from fastnmf._base.seeds import draw_seeds
from fastnmf._base.typing import Array, Seed
from fastnmf._data import Source, open_source
from fastnmf._kernels.threads import use_threads
from fastnmf._models.nsnmf import nsnmf
from fastnmf._steps import kl, kl_encoding
from fastnmf._workflow import agreement
from fastnmf._workflow.parallel import run_all, warn_unconverged
from fastnmf.metrics import sparseness

_ROW_FOLDS = 3
_BACKGROUND = 1e-3  # a prediction of exactly 0 could have an infinite divergence
_SCORES = "held_out_loss held_out_error stability sparseness_w sparseness_h explained_variance"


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
        `theta`, `held_out_loss` (the mean KL divergence of an entry), `held_out_error` (the
        standard error of its distance from the lowest), `stability` (the mean cosine between
        the folds' components and their median), `sparseness_w`, `sparseness_h` and
        `explained_variance`.
    """

    rank: int
    theta: float
    table: Array

    def __repr__(self) -> str:
        names = self.table.dtype.names or ()
        rows = [names, *([f"{value:.5g}" for value in row] for row in self.table)]
        lines = ("  ".join(map(str.rjust, row, map(len, names), strict=False)) for row in rows)
        return "\n".join([f"<Selection: rank {self.rank}, theta {self.theta:g}>", *lines])


class _Trial(NamedTuple):
    W: Array
    converged: bool
    loss: float
    scores: tuple[float, float, float]


def select(
    X: Any,
    ranks: Iterable[int] | int = range(2, 11),
    thetas: Iterable[float] | float = (0, 0.3, 0.5, 0.7),
    *,
    n_runs: int = 5,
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

    The columns are split into `n_runs` folds, and each is left out of one fit. Each third of a
    left-out column is predicted from its encoding on the other two thirds, so every entry is
    predicted once, by a fit that never saw it.

    The recommended rank is the smallest that comes within one standard error, or 0.2%, of the
    lowest held-out loss. The recommended theta is the largest that comes within `tolerance` of
    the lowest at that rank.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects.
    ranks : int or iterable of int, default 2 to 10
        The ranks to try.
    thetas : float or iterable of float, default (0, 0.3, 0.5, 0.7)
        The values of theta to try. 0 is plain NMF.
    n_runs : int, default 5
        The number of folds, each fitted from its own random start.
    tolerance : float, default 0.01
        The share of held-out loss to give up for sparser factors.
    mask, missing, random_state, n_jobs, n_threads, progress : optional
        As for `consensus`.
    **options
        For `nsnmf`, such as `max_iter` or `n_init`.

    Returns
    -------
    Selection
    """
    if single := options.keys() & {"rank", "theta"}:
        raise TypeError(f"select takes {min(single)}s=, not {min(single)}=")
    ranks = sorted({check_integer("ranks", rank, 1, MAX_RANK) for rank in _listed("ranks", ranks)})
    thetas = sorted({check_number("thetas", theta, 0, 1) for theta in _listed("thetas", thetas)})
    tolerance, source = check_number("tolerance", tolerance), open_source(X, mask, missing)
    (m, n), n_runs = source.shape, check_integer("n_runs", n_runs, 2)
    if m < _ROW_FOLDS or n < n_runs:
        raise ValueError(f"select needs {_ROW_FOLDS} rows and n_runs columns, but X is {m} x {n}")
    source.store().close()  # so that the first bad entry of X is named, before any fit starts
    split, *seeds = draw_seeds(random_state, n_runs + 1)
    pairs = list(itertools.product(ranks, thetas))
    jobs = [(*pair, (split, *fold, n_runs), options) for pair in pairs for fold in enumerate(seeds)]
    bar = Progress(progress, "select", len(jobs), "run")
    trials = run_all(
        _try, source, jobs, rank=ranks[-1], n_jobs=n_jobs, n_threads=n_threads, progress=bar
    )
    by_pair, converged, group = [], [], []
    for trial in trials:
        group.append(trial)
        converged.append(trial.converged)
        if len(group) == n_runs:
            stability = agreement.align([t.W.T for t in group], group[0].W.T)[2].mean()
            by_pair.append(
                ([t.loss for t in group], [stability, *np.mean([t.scores for t in group], 0)])
            )
            group = []
    warn_unconverged(converged, options.get("tol"))
    losses, scores = map(np.array, zip(*by_pair, strict=True))
    losses *= n_runs / max(m * n - source.n_missing, 1)
    means = losses.mean(axis=1)
    errors = np.std(losses - losses[means.argmin()], axis=1, ddof=1) / np.sqrt(n_runs)
    fields = [("rank", int), *((name, float) for name in ["theta", *_SCORES.split()])]
    table = np.array(
        list(zip(*zip(*pairs, strict=True), means, errors, *scores.T, strict=True)), fields
    )
    return Selection(*_recommend(table, tolerance), table)


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if np.iterable(values) else [values]
    if not listed:
        raise ValueError(f"{name} must not be empty")
    return listed


def _recommend(table: Array, tolerance: float) -> tuple[int, float]:
    loss = table["held_out_loss"]
    allowance = np.maximum(table["held_out_error"], 0.002 * loss.min())
    rank = table["rank"][loss <= loss.min() + allowance].min()
    rows = table[table["rank"] == rank]
    near = rows["held_out_loss"] <= (1 + tolerance) * rows["held_out_loss"].min()
    return int(rank), float(rows["theta"][near].max())


def _try(
    X: Source, n_threads: int, rank: int, theta: float, plan: tuple[int, ...], options: Any
) -> _Trial:
    """Fit without one fold of the columns, and score the fit on them."""
    split, fold, seed, n_folds = plan
    rng = np.random.default_rng(split)
    row_folds, is_left_out = (
        rng.permutation(X.shape[0]) % _ROW_FOLDS,
        rng.permutation(X.shape[1]) % n_folds == fold,
    )
    own: Any = {"random_state": seed, "n_threads": n_threads, "progress": False}
    fit = nsnmf(X.take(None, np.flatnonzero(~is_left_out)), rank, theta, **own, **options)
    with use_threads(n_threads):
        basis = kl.smooth(fit.W.T, theta)  # (W S)'
        basis += _BACKGROUND * (basis.mean(axis=0) + 0.1 / basis.shape[1])
        left_out = X.take(None, np.flatnonzero(is_left_out))
        loss = sum(_predict(left_out, basis, row_folds == part) for part in range(_ROW_FOLDS))
    scores = sparseness(fit.W), sparseness(fit.H, axis=1), fit.explained_variance
    return _Trial(fit.W, fit.converged, loss, scores)


def _predict(X: Source, basis: Array, is_hidden: Array) -> float:
    """Return the divergence on the hidden rows, of an encoding made on the others."""
    seen, hidden = np.flatnonzero(~is_hidden), np.flatnonzero(is_hidden)
    basis = basis / basis[:, seen].sum(axis=1, keepdims=True)
    with closing(X.take(seen, None).store()) as data:
        H, unit = kl_encoding.encode(data, basis.take(seen, axis=1), 0), data.unit
    H += _BACKGROUND * H.mean()
    with closing(X.take(hidden, None).store()) as data:
        H *= unit / data.unit if H.any() else 0
        return data.loss("kl", basis.take(hidden, axis=1), H) * data.unit
