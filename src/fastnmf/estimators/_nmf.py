"""Plain NMF, under the arguments of `sklearn.decomposition.NMF`."""

import math
import warnings
from contextlib import closing
from typing import Any

import numpy as np

from fastnmf._base.checks import check_choice, check_flag
from fastnmf._base.labels import Matrix
from fastnmf._data import open_source
from fastnmf._fitting.starts import NAMED_STARTS
from fastnmf._kernels.threads import use_threads
from fastnmf._models.nmf import nmf
from fastnmf._results.fit import Fit
from fastnmf.estimators._base import BaseNMF, estimator

_LOSSES = {"frobenius": "frobenius", 2: "frobenius", "kullback-leibler": "kl", 1: "kl"}
_INSTEAD = {
    "alpha_W": "l1_encoding and l2_encoding",
    "alpha_H": "l1_components and l2_components",
    "l1_ratio": "l1_encoding, l2_encoding, l1_components and l2_components",
}


@estimator
class NMF(BaseNMF):
    """NMF, with the arguments and defaults of `sklearn.decomposition.NMF`. See `fastnmf.nmf`.

    `max_iter` is 200 and `tol` is 1e-4 by default. `init` may also be "nndsvda" or "nndsvdar",
    which are the same start as "nndsvd". That start is the default, unless `n_components` exceeds
    a side of X. A fit also sets `reconstruction_err_`: the Frobenius norm of the residual, or the
    root of twice the KL divergence.

    Parameters
    ----------
    solver : {"cd", "mu", "accelerated"}, default "cd"
        Coordinate descent, for the Frobenius loss; multiplicative updates, for the KL divergence;
        or the fastest solver for either loss.
    beta_loss : {"frobenius", "kullback-leibler", 2, 1}, default "frobenius"
    l1_components, l2_components, l1_encoding, l2_encoding : float, default 0
        Penalties whose effect does not change with the size or the units of X; 0.01 is light and
        0.3 is heavy.
    alpha_W, alpha_H, l1_ratio : float
        scikit-learn's penalties. They are refused unless they are 0.
    shuffle : bool, default False
        True gives a warning, as components are always updated in order.
    """

    _function = nmf

    solver: str = "cd"
    beta_loss: str | float = "frobenius"
    max_iter: int | None = 200
    tol: float | None = 1e-4
    l1_components: float = 0.0
    l2_components: float = 0.0
    l1_encoding: float = 0.0
    l2_encoding: float = 0.0
    alpha_W: float = 0.0
    alpha_H: float | str = "same"
    l1_ratio: float = 0.0
    shuffle: bool = False

    def _named_start(self, is_low_rank: bool) -> str | None:
        if self.init is None:
            return "nndsvd" if is_low_rank and self.n_init == 1 else "random"
        name = check_choice("init", self.init, [*NAMED_STARTS, "nndsvda", "nndsvdar", "custom"])
        return "nndsvd" if name.startswith("nndsvd") else name

    def _model_keywords(self) -> dict[str, Any]:
        keywords = super()._model_keywords()
        for name, instead in _INSTEAD.items():
            value = keywords.pop(name)
            if value != 0 and (name, value) != ("alpha_H", "same"):
                raise ValueError(
                    f"{name}={value!r} is not supported: use {instead}, which are scaled"
                    " differently (0.01 is light and 0.3 is heavy)"
                )
        if keywords.pop("beta_loss") not in list(_LOSSES):
            raise ValueError(
                f"beta_loss={self.beta_loss!r} is not supported: use 'frobenius' or"
                " 'kullback-leibler'"
            )
        loss = _LOSSES[self.beta_loss]
        solver = check_choice("solver", self.solver, ["cd", "mu", "accelerated"])
        if (solver, loss) == ("cd", "kl"):
            raise ValueError("solver='cd' is for the Frobenius loss: use 'accelerated' or 'mu'")
        # These two change the path and not the problem, so a script that has them may go on.
        if (solver, loss) == ("mu", "frobenius"):
            warnings.warn("solver='mu' is for the KL divergence: using 'cd'", stacklevel=3)
        if check_flag("shuffle", keywords.pop("shuffle")):
            warnings.warn("shuffle=True is not supported: updating in order", stacklevel=3)
        return keywords | {"loss": loss, "solver": solver if loss == "kl" else "accelerated"}

    def _keep(self, fit: Fit, matrix: Matrix) -> None:
        self.reconstruction_err_ = self._error(fit, matrix)
        super()._keep(fit, matrix)

    def _error(self, fit: Fit, matrix: Matrix) -> float:
        if not any((self.l1_components, self.l2_components, self.l1_encoding, self.l2_encoding)):
            return math.sqrt(2 * max(fit.objective, 0))
        # The objective includes the penalties, so the loss takes a pass of its own.
        with use_threads(self.n_threads), closing(open_source(matrix.X).store()) as data:
            Wt, H = np.ascontiguousarray(fit.W.T), np.ascontiguousarray(fit.H / data.unit)
            if fit.params["loss"] == "kl":
                return math.sqrt(2 * data.unit * max(data.loss("kl", Wt, H), 0))
            return data.unit * math.sqrt(data.loss("squared", Wt, H))
