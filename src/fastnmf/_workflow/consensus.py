"""Consensus over restarts (Brunet et al. 2004)."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastnmf._base.checks import MAX_RANK, check_choice, check_integer
from fastnmf._base.progress import Progress
from fastnmf._base.seeds import draw_seeds
from fastnmf._base.typing import Array, Seed
from fastnmf._data import Source, open_source
from fastnmf._data.shared import shared
from fastnmf._kernels.threads import use_threads
from fastnmf._models.registry import FUNCTIONS
from fastnmf._results.factorization import Factorization
from fastnmf._results.fit import Fit
from fastnmf._workflow import agreement
from fastnmf._workflow.parallel import run_all, warn_unconverged


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(Factorization):
    """What many restarts agree on. It has a `Fit`'s methods for reading components.

    C stands for the consensus matrix: the share of runs in which two columns fall together.

    Attributes
    ----------
    W : ndarray of shape (m, rank)
        The median of the runs' bases, once their components are matched.
    H : ndarray of shape (rank, n)
        The encoding of X in that basis.
    stability : ndarray of shape (rank,)
        The mean cosine between a column of W and its matches.
    labels : ndarray of shape (n,)
        Each column's cluster: the component, from 0, that dominates it in most runs. It is -1
        for a column that no component is in, such as one of zeros. The three scores below leave
        those columns out, and are NaN if there is no other.
    votes : ndarray of shape (n_runs, n)
        The component that dominates each column in each run, or -1.
    cophenetic : float
        How well a tree reproduces the distances 1 - C. Past 2000 columns it uses 2000 of them.
    dispersion : float
        The mean of ``4 (C - 1/2)^2``: 1 when all runs group the columns alike.
    silhouette : float
        The mean silhouette width of the clusters, under the distance 1 - C.
    best : Fit
        The run with the lowest objective.
    objectives : ndarray of shape (n_runs,)
        Each run's objective.
    row_labels, column_labels, image_shape
        As in `Fit`.
    """

    stability: Array
    labels: Array
    votes: Array
    cophenetic: float
    dispersion: float
    silhouette: float
    best: Fit
    objectives: Array

    def matrix(self, columns: Any = slice(None)) -> Array:
        """Return the consensus matrix, which has a row and a column for each column of X.

        Parameters
        ----------
        columns : array_like or slice, optional
            The columns of X to form it for. By default all.

        Returns
        -------
        ndarray
        """
        return agreement.consensus_matrix(self.votes[:, columns])

    def __repr__(self) -> str:
        return (
            f"<Consensus of {len(self.votes)} {self.best.model} runs at rank {self.rank}:"
            f" cophenetic {self.cophenetic:.3f}, dispersion {self.dispersion:.3f},"
            f" silhouette {self.silhouette:.3f}, least stability {self.stability.min():.3f}>"
        )


def consensus(
    X: Any,
    rank: int,
    n_runs: int = 30,
    *,
    model: str | Callable[..., Fit] | None = None,
    mask: Any = None,
    missing: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    **parameters: Any,
) -> Consensus:
    """Fit a model from many random starts, and cluster the columns by what the runs agree on.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects.
    rank : int
        The number of components, and of clusters.
    n_runs : int, default 30
        The number of starts.
    model : str or function, optional
        Any model but `snpa`, which has no random start. By default it is plain `nmf`, or `nsnmf`
        if `theta` is given.
    mask, missing, random_state, progress : optional
        As for a single fit.
    n_jobs : int, optional
        How many runs go at once. It changes no result. By default small fits go side by side.
        `joblib.parallel_config` can send the runs to other processes, or to a cluster.
    n_threads : int, optional
        The threads for all runs together.
    **parameters
        For the model, such as `theta` or `max_iter`.

    Returns
    -------
    Consensus
    """
    if model is None:
        model = "nsnmf" if "theta" in parameters else "nmf"
    function = model if callable(model) else FUNCTIONS[check_choice("model", model, FUNCTIONS)]
    init = parameters.pop("init", "random")
    if function is FUNCTIONS["snpa"] or not (isinstance(init, str) and init == "random"):
        raise ValueError("consensus needs random starts: it takes no init, and not model='snpa'")
    rank = check_integer("rank", rank, 1, MAX_RANK)
    seeds = draw_seeds(random_state, check_integer("n_runs", n_runs, 1))
    source = shared(open_source(X, mask, missing))

    task = partial(_restart, function, rank, parameters)
    bar = Progress(progress, "consensus", n_runs, "run")
    fits = run_all(task, source, seeds, rank=rank, n_jobs=n_jobs, n_threads=n_threads, progress=bar)
    runs = _Runs()
    with closing(fits):
        for fit in fits:
            runs.add(fit)
    warn_unconverged(runs.converged, parameters.get("tol"))
    with use_threads(n_threads):
        return _combine(runs, source, n_threads)


def _restart(
    model: Callable[..., Fit],
    rank: int,
    parameters: dict[str, Any],
    X: Source,
    n_threads: int,
    seed: int,
) -> Fit:
    return model(
        X, rank, init="random", random_state=seed, n_threads=n_threads, progress=False, **parameters
    )


class _Runs:
    """What a consensus needs of its runs. Only the best keeps its H, which may be large."""

    best: Fit

    def __init__(self) -> None:
        self.bases: list[Array] = []
        self.votes: list[Array] = []
        self.objectives: list[float] = []
        self.converged: list[bool] = []

    def add(self, fit: Fit) -> None:
        if not self.objectives or fit.objective < self.best.objective:
            self.best = fit
        self.bases.append(fit.W.T.copy())
        self.votes.append(_dominant_components(fit))
        self.objectives.append(fit.objective)
        self.converged.append(fit.converged)


def _dominant_components(fit: Fit) -> Array:
    """Return the component that makes up most of each column."""
    # Where W has the units of X, H holds fractions already.
    amounts = fit.H if fit._model.carrier == "W" else fit.H * fit.W.sum(axis=0)[:, None]
    dominant = amounts.argmax(axis=0).astype(np.int16)
    dominant[~amounts.any(axis=0)] = agreement.NO_CLUSTER
    return dominant


def _combine(runs: _Runs, source: Source, n_threads: int | None) -> Consensus:
    best = runs.best
    Wt, orders, stability = agreement.align(runs.bases, best.W.T)
    norms = best._model.basis_norms(Wt)  # Medians of normalised components are not normalised.
    Wt /= np.where(norms > 0, norms, 1)[:, None]
    W = Wt.T.copy()

    votes = np.array(list(map(agreement.renumber, runs.votes, orders, strict=True)))
    with closing(source.store()) as data:  # A penalty may have given H to an empty column.
        votes[:, data.column_sums == 0] = agreement.NO_CLUSTER
    labels = agreement.majority(votes, best.rank)
    is_clustered = labels != agreement.NO_CLUSTER
    scored = votes[:, is_clustered]
    return Consensus(
        W=W,
        H=replace(best, W=W).transform(source, n_threads=n_threads),
        row_labels=best.row_labels,
        column_labels=best.column_labels,
        image_shape=best.image_shape,
        stability=stability,
        labels=labels,
        votes=votes,
        cophenetic=agreement.cophenetic(scored),
        dispersion=agreement.dispersion(scored, best.rank),
        silhouette=agreement.silhouette(scored, labels[is_clustered], best.rank),
        best=best,
        objectives=np.array(runs.objectives),
    )
