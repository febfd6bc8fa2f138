"""Reading a pair of factors: tables, top features, biclusters and AnnData."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fastnmf._base.checks import check_choice, check_integer, check_number, check_shape
from fastnmf._base.extras import require
from fastnmf._base.labels import as_labels, positions
from fastnmf._base.typing import Array


class Bicluster(NamedTuple):
    """The rows and columns that one component accounts for, the strongest first.

    Attributes
    ----------
    rows, columns : ndarray
        Indices into X.
    row_labels, column_labels : ndarray
        Their labels, or the indices again if X had none.
    """

    rows: Array
    columns: Array
    row_labels: Array
    column_labels: Array


@dataclass(frozen=True, eq=False, repr=False)
class Factorization:
    """W and H, with the labels that came with X."""

    W: Array
    H: Array
    row_labels: Array | None
    column_labels: Array | None
    image_shape: tuple[int, int] | None

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.H)

    @property
    def component_names(self) -> list[str]:
        """The names that tables and plots give the components."""
        return [f"component_{k + 1}" for k in range(self.rank)]

    def to_frames(self) -> tuple[Any, Any]:
        """Return W and H as pandas DataFrames, with their labels.

        Returns
        -------
        W, H : DataFrame
        """
        pandas = require("pandas")
        W = pandas.DataFrame(self.W, self.row_labels, self.component_names, copy=True)
        H = pandas.DataFrame(self.H, self.component_names, self.column_labels, copy=True)
        return W, H

    def top_features(self, count: int = 10, by: Literal["weight", "contrast"] = "weight") -> Array:
        """Return the rows of X that matter most to each component.

        Parameters
        ----------
        count : int, default 10
            How many for each component.
        by : {"weight", "contrast"}, default "weight"
            "weight" ranks by the entry of W. "contrast" ranks by ``w log(w / mean)``, with the
            mean over the components, and so passes over rows that are large in all of them.

        Returns
        -------
        ndarray of shape (rank, count)
            Row labels, or indices if X had none.
        """
        check_choice("by", by, ["weight", "contrast"])
        count = check_integer("count", count, 1)
        return _named(self._top_rows(count, by), self.row_labels)

    def _top_rows(self, count: int, by: str) -> Array:
        scores = self.W
        if by == "contrast":
            weights = _shares(self.W, axis=0)
            over_mean = self.rank * _shares(weights, axis=1)
            scores = weights * np.log(np.where(weights > 0, over_mean, 1))  # 0 log 0 is 0.
        return np.argsort(-scores.T, kind="stable")[:, :count]

    def biclusters(self, share: float = 0.5) -> list[Bicluster]:
        """Return, for each component, the rows and columns of X that it dominates.

        Parameters
        ----------
        share : float, default 0.5
            The component must make up more than this share of a row's or a column's sum in
            ``W H``. Under 0.5, biclusters can overlap.

        Returns
        -------
        list of Bicluster
        """
        least = check_number("share", share, 0, 1)
        in_rows, in_columns = self._dominance()
        found = []
        for k in range(self.rank):
            rows = _strongest_first(self.W[:, k], in_rows[k] > least)
            columns = _strongest_first(self.H[k], in_columns[k] > least)
            row_labels = _named(rows, self.row_labels)
            column_labels = _named(columns, self.column_labels)
            found.append(Bicluster(rows, columns, row_labels, column_labels))
        return found

    def _dominance(self) -> tuple[Array, Array]:
        """Return each component's share of each row of W H, and of each column."""
        row_sums = self.W.T * self.H.sum(axis=1, keepdims=True, dtype=np.float64)
        column_sums = self.H * self.W.T.sum(axis=1, keepdims=True, dtype=np.float64)
        return _shares(row_sums, axis=0), _shares(column_sums, axis=0)

    def to_anndata(self, adata: Any, key: str = "nmf") -> None:
        """Write the factors into an AnnData, where scanpy would put them.

        ``adata.obsm["X_nmf"]`` becomes H', cells x components, and ``adata.varm["nmf"]`` becomes
        W. Cells and genes are matched by name. A gene that was not fitted gets zeros.

        Parameters
        ----------
        adata : AnnData
            Cells x genes. All of its cells must have been fitted.
        key : str, default "nmf"
            Stands for "nmf" above, and names the entry of ``adata.uns`` for the parameters.
        """
        cells = positions(as_labels(adata.obs_names), self.column_labels, "the fit", "cells")
        genes = positions(self.row_labels, as_labels(adata.var_names), "adata", "genes")
        H = self.H if cells is None else self.H[:, cells]
        if genes is None:
            W = self.W.copy()
        else:
            W = np.zeros((adata.n_vars, self.rank), self.W.dtype)
            W[genes] = self.W
        check_shape("adata", adata.shape, (H.shape[1], len(W)))
        adata.obsm[f"X_{key}"] = H.T.copy()
        adata.varm[key] = W
        adata.uns[key] = {"params": self._description()}

    def _description(self) -> dict[str, Any]:
        return {"rank": self.rank}


def _shares(A: Array, axis: int) -> Array:
    """Divide A by its sums along an axis. Where a sum is 0, so are the shares."""
    sums = A.sum(axis=axis, keepdims=True, dtype=np.float64)
    return np.asarray(A / np.where(sums > 0, sums, 1))


def _strongest_first(weights: Array, is_member: Array) -> Array:
    members = np.flatnonzero(is_member)
    return members[np.argsort(-weights[members])]


def _named(indices: Array, labels: Array | None) -> Array:
    return indices if labels is None else labels[indices]
