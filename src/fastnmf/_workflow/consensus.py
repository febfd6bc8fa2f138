"""Consensus over restarts (Brunet et al. 2004)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastnmf._base.checks import MAX_RANK, check_choice, check_integer
from fastnmf._base.progress import Progress
from fastnmf._base.seeds import draw_seeds
from fastnmf._base.typing import Array, Seed
from fastnmf._data import Source, open_source
from fastnmf._data.shared import shared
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
        Each column's cluster: the component, from 0, that dominates it in most runs.
    votes : ndarray of shape (n_runs, n)
        The component that dominates each column in each run.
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
    model: str | Callable[..., Fit] = "nsnmf",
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
    model : str or function, default "nsnmf"
        Any model but `snpa`, which has no random start.
    mask, missing, random_state, progress : optional
        As for a single fit.
    n_jobs : int, optional
        How many runs go at once. It changes no result. By default small fits go side by side.
        Runs go through joblib, so `joblib.parallel_config` can send them to a cluster.
    n_threads : int, optional
        The threads for all runs together.
    **parameters
        For the model, such as `theta` or `max_iter`.

    Returns
    -------
    Consensus
    """
    function = model if callable(model) else FUNCTIONS[check_choice("model", model, FUNCTIONS)]
    if function is FUNCTIONS["snpa"] or str(parameters.pop("init", "random")) != "random":
        raise ValueError("consensus needs random starts: it takes no init, and not model='snpa'")
    rank, source = check_integer("rank", rank, 1, MAX_RANK), shared(open_source(X, mask, missing))
    seeds = draw_seeds(random_state, check_integer("n_runs", n_runs, 1))
    jobs = [(function, rank, seed, parameters) for seed in seeds]
    bar = Progress(progress, "consensus", n_runs, "run")
    bases: list[Array] = []
    votes, objectives, converged = [], [np.inf], []
    for fit in run_all(
        _run, source, jobs, rank=rank, n_jobs=n_jobs, n_threads=n_threads, progress=bar
    ):
        if not bases or fit.objective < min(objectives):
            best = fit
        bases.append(fit.W.T.copy())
        weights = 1 if fit._model.units_in == "W" else bases[-1].sum(axis=1)
        votes.append((fit.H.T * weights).argmax(axis=1).astype(np.uint16))
        objectives.append(fit.objective)
        converged.append(fit.converged)
    warn_unconverged(converged, parameters.get("tol"))
    Wt, orders, stability = agreement.align(bases, best.W.T)
    if best._model.units_in == "H":  # the model's norm: L1 for the divergence, L2 for squares
        Wt /= np.maximum(np.linalg.norm(Wt, best._model.degree, axis=1, keepdims=True), 1e-30)
    W = Wt.T.copy()
    aligned = np.array(
        [np.argsort(o).astype(np.uint16)[v] for o, v in zip(orders, votes, strict=True)]
    )
    labels = np.argmax([np.sum(aligned == k, axis=0) for k in range(rank)], axis=0)
    return Consensus(
        W=W,
        H=replace(best, W=W).transform(source, n_threads=n_threads),
        row_labels=best.row_labels,
        column_labels=best.column_labels,
        image_shape=best.image_shape,
        stability=stability,
        labels=labels,
        votes=aligned,
        cophenetic=agreement.cophenetic(aligned),
        dispersion=agreement.dispersion(aligned, rank),
        silhouette=agreement.silhouette(aligned, labels, rank),
        best=best,
        objectives=np.array(objectives[1:]),
    )


def _run(
    X: Source, n_threads: int, model: Callable[..., Fit], rank: int, seed: int, parameters: Any
) -> Fit:
    own = {"init": "random", "random_state": seed, "n_threads": n_threads, "progress": False}
    return model(X, rank, **own, **parameters)
