"""The result of a fit."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from fastnmf._base.labels import positions
from fastnmf._base.typing import Array, FilePath
from fastnmf._data import Data, Units, open_source
from fastnmf._data.units import Carrier
from fastnmf._data.views import without
from fastnmf._kernels.threads import use_threads
from fastnmf._results import archive
from fastnmf._results.factorization import Factorization


class FittedModel(Protocol):
    """What a fit asks of the model that made it. Arrays are in internal units."""

    name: ClassVar[str]
    carrier: ClassVar[Carrier]
    __dataclass_fields__: ClassVar[dict[str, Any]]  # the parameters

    def check_mask(self, masked: bool) -> None: ...
    def units(self, X: Data) -> Units: ...
    def fill(self, X: Data) -> Array | None: ...
    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array: ...
    def mix(self, H: Array) -> Array: ...
    def basis_norms(self, Wt: Array) -> Array: ...


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Factorization):
    """A fitted factorization of an m x n matrix X.

    It does not unpack to ``W, H``, since ``W @ H`` is not the reconstruction of every model:
    call `reconstruct`.

    Attributes
    ----------
    W : ndarray of shape (m, rank)
        The basis, a column for each component. Components are ordered by weight, the product
        of their sums in W and H, except that a given start keeps its order.
    H : ndarray of shape (rank, n)
        The encoding of each column of X.
    history : ndarray
        The objective at the start and at each check, in the units of X. For the default solvers
        it is the lowest so far.
    history_iter : ndarray
        The iteration of each entry of `history`.
    converged : bool
        Whether the objective met `tol`.
    settled : ndarray of bool, of shape (rank,)
        Whether each column of W had stopped moving. One that had not would change if the fit ran
        on. It is None for a fit that fastnmf 0.1 saved.
    explained_variance : float
        ``1 - |X - Y|^2 / |X|^2`` for the reconstruction Y. It is not centred, and it leaves
        out missing entries.
    explained_variation : float or None
        The same with ``|X - M|^2`` below the line, where M holds the mean of each row. So a
        baseline does not count. It is None if all columns are equal, or fastnmf 0.1 saved the fit.
    indices : ndarray or None
        For `snpa`, the columns of X that make up W.
    outliers : ndarray
        The columns that a minimum-volume model kept from shaping W, and out of its objective.
    row_labels, column_labels : ndarray or None
        The names that came with X.
    image_shape : (int, int) or None
        The shape of the image whose pixels are the columns of X, if it came with X.
    """

    history: Array
    history_iter: Array
    converged: bool
    settled: Array | None
    explained_variance: float
    explained_variation: float | None
    indices: Array | None
    outliers: Array
    _model: FittedModel
    _loss_alone: float | None  # the loss without any penalty

    @property
    def model(self) -> str:
        """The name of the function that made this fit."""
        return self._model.name

    @property
    def params(self) -> dict[str, Any]:
        """The model's parameters, as they were used."""
        return asdict(self._model)

    @property
    def objective(self) -> float:
        """The model's objective at `W` and `H`."""
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        """The number of iterations run."""
        return int(self.history_iter[-1])

    def reconstruct(self, H: Any = None) -> Array:
        """Return the model's approximation of X: ``W S H`` for nsNMF, else ``W H``.

        Parameters
        ----------
        H : array_like of shape (rank, k), optional
            Encodings to use in place of the fitted ones, such as the result of `transform`.

        Returns
        -------
        ndarray of shape (m, n) or (m, k)
        """
        H = self.H if H is None else np.asarray(H, self.W.dtype)
        if H.ndim != 2 or len(H) != self.rank:
            raise ValueError(f"H must have {self.rank} rows, but its shape is {H.shape}")
        with use_threads(1):
            mixed = self._model.mix(H)
        return self.W @ mixed

    def transform(
        self, X: Any, *, mask: Any = None, missing: Any = None, n_threads: int | None = None
    ) -> Array:
        """Encode new columns in the fitted basis.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, k)
            New objects, as columns. If both X and the fit have row labels, rows are matched by
            name, and X's other rows are left out.
        mask, missing, n_threads : optional
            As for the fit.

        Returns
        -------
        ndarray of shape (rank, k)
            The H that minimises the model's objective with W fixed.
        """
        with self._encoding(X, mask, missing, n_threads) as (data, _, H):
            return self._model.units(data).encoding_outward(H, data.dtype)

    def score(
        self, X: Any, *, mask: Any = None, missing: Any = None, n_threads: int | None = None
    ) -> float:
        """Return the explained variance of new columns, once they are encoded.

        Parameters
        ----------
        X, mask, missing, n_threads
            As for `transform`.

        Returns
        -------
        float
        """
        with self._encoding(X, mask, missing, n_threads) as (data, Wt, H):
            scored = without(data, self._model.fill(data))
            error = scored.loss("squared", Wt, self._model.mix(H))
            return explained_share(error, scored.squared_norm)

    @contextmanager
    def _encoding(
        self, X: Any, mask: Any, missing: Any, n_threads: int | None
    ) -> Iterator[tuple[Data, Array, Array]]:
        """Yield the stored X, Wt and X's encoding, in internal units."""
        source = open_source(X, mask, missing)
        self._model.check_mask(source.masked)
        if (rows := positions(self.row_labels, source.labels.row_labels, "X", "rows")) is not None:
            source = source.take(rows, None)
        if source.shape[0] != len(self.W):
            raise ValueError(
                f"X must have the {len(self.W)} rows of the fit, with new objects as columns,"
                f" but its shape is {source.shape}"
            )
        with use_threads(n_threads), closing(source.store()) as data:
            Wt = self._model.units(data).basis_inward(self.W, data.dtype)
            yield data, Wt, self._model.encode(data, Wt, self.H)

    def save(self, path: FilePath) -> None:
        """Write the fit to one .npz file, for `fastnmf.load`.

        Parameters
        ----------
        path : str or path-like
            The file, by exactly this name. One that exists is replaced whole, or not at all.
        """
        names = ["W", "H", "history", "history_iter", "settled", "indices", "outliers"]
        names += ["row_labels", "column_labels"]
        arrays = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        header = {
            "model": self.model,
            "params": self.params,
            "converged": self.converged,
            "explained_variance": self.explained_variance,
            "explained_variation": self.explained_variation,
            "loss_alone": self._loss_alone,
            "image_shape": self.image_shape and [int(side) for side in self.image_shape],
            "absent": [name for name in names if name not in arrays],
        }
        archive.write(path, header, arrays)

    def _description(self) -> dict[str, Any]:
        given = {name: value for name, value in self.params.items() if value is not None}
        return {"model": self.model, "rank": self.rank, **given}

    def __repr__(self) -> str:
        arguments = [f"{len(self.W)} x {self.H.shape[1]}", f"rank={self.rank}"]
        for name, value in self.params.items():
            is_absent_penalty = name.startswith(("l1_", "l2_")) and not value
            if value is not None and not is_absent_penalty:
                shown = f"{value:.4g}" if isinstance(value, float) else repr(value)
                arguments.append(f"{name}={shown}")
        stop = "converged" if self.converged else "stopped"
        facts = [f"{stop} after {self.n_iter} iterations", f"objective {self.objective:.6g}"]
        if self.explained_variation is None:
            facts.append(f"explained variance {self.explained_variance:.2%}")
        else:
            facts.append(
                f"explains {self.explained_variation:.2%} of the variation between columns"
            )
        if self.settled is not None and not self.settled.all():
            facts.append(f"{np.sum(~self.settled)} of {self.rank} components still moving")
        if len(self.outliers):
            facts.append(f"{len(self.outliers)} outliers set aside")
        return f"<Fit {self.model}({', '.join(arguments)}): {', '.join(facts)}>"


def explained_share(error: float, total: float) -> float:
    """Return the share of a sum of squares that a squared error leaves explained."""
    return 1 - error / total if total else 1.0
