"""Plain NMF, under the arguments of `sklearn.decomposition.NMF`."""

import math
import warnings
from typing import Any

from fastnmf import Fit, nmf
from fastnmf._base.checks import check_choice, check_flag, check_number
from fastnmf.estimators._base import STARTS, BaseNMF, estimator


@estimator
class NMF(BaseNMF):
    """NMF, with the arguments of `sklearn.decomposition.NMF`. See `fastnmf.nmf`.

    The defaults are scikit-learn's, except that `max_iter`, `tol` and the start are the function's.
    `init` may also be "nndsvda" or "nndsvdar", which are the same start as "nndsvd". A fit also
    sets `reconstruction_err_`: the Frobenius norm of the residual, or the root of twice the KL
    divergence.

    Parameters
    ----------
    solver : {"cd", "mu", "accelerated"}, default "cd"
        Coordinate descent, for the Frobenius loss; multiplicative updates, for the KL divergence;
        or the fastest solver for either loss.
    beta_loss : {"frobenius", "kullback-leibler", 2, 1}, default "frobenius"
    l1_components, l2_components, l1_encoding, l2_encoding : float, default 0
        Penalties whose effect does not change with the size or the units of X; 0.01 is light and
        0.3 is heavy.
    alpha_W, alpha_H : float
        scikit-learn's penalties. They are refused unless they are 0.
    l1_ratio : float, default 0
        It only divides those penalties between two norms, and so has no effect.
    shuffle : bool, default False
        True gives a warning, as components are always updated in order.
    """

    _function = nmf

    solver: str = "cd"
    beta_loss: str | float = "frobenius"
    l1_components: float = 0.0
    l2_components: float = 0.0
    l1_encoding: float = 0.0
    l2_encoding: float = 0.0
    alpha_W: float = 0.0
    alpha_H: float | str = "same"
    l1_ratio: float = 0.0
    shuffle: bool = False

    @property
    def _norm_order(self) -> int:
        return 1 if self.fit_.params["loss"] == "kl" else 2

    def _start_name(self) -> str:
        name = check_choice("init", self.init, [*STARTS, "nndsvda", "nndsvdar", "custom"])
        return "nndsvd" if name.startswith("nndsvd") else name

    def _model_keywords(self) -> dict[str, Any]:
        self._refuse_alphas()
        loss = self._loss()
        solver = check_choice("solver", self.solver, ["cd", "mu", "accelerated"])
        if solver == "cd" and loss == "kl":
            raise ValueError("solver='cd' is for the Frobenius loss: use 'accelerated' or 'mu'")
        # These two change the path and not the problem, so a script that has them may go on.
        if solver == "mu" and loss == "frobenius":
            warnings.warn("solver='mu' is for the KL divergence: using 'cd'", stacklevel=3)
        if check_flag("shuffle", self.shuffle):
            warnings.warn("shuffle=True is not supported: updating in order", stacklevel=3)
        return {
            "loss": loss,
            "solver": solver if loss == "kl" else "accelerated",
            "l1_w": self.l1_components,
            "l2_w": self.l2_components,
            "l1_h": self.l1_encoding,
            "l2_h": self.l2_encoding,
        }

    def _loss(self) -> str:
        """Return the function's name for `beta_loss`."""
        if self.beta_loss in ("frobenius", 2):
            return "frobenius"
        if self.beta_loss in ("kullback-leibler", 1):
            return "kl"
        raise ValueError(
            f"beta_loss={self.beta_loss!r} is not supported: use 'frobenius' or 'kullback-leibler'"
        )

    def _refuse_alphas(self) -> None:
        """Refuse scikit-learn's penalties. Without them, `l1_ratio` has no effect there either."""
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        alpha_H = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        for name, alpha, instead in [
            ("alpha_W", self.alpha_W, "l1_encoding and l2_encoding"),
            ("alpha_H", alpha_H, "l1_components and l2_components"),
        ]:
            if alpha != 0:
                raise ValueError(
                    f"{name}={alpha!r} is not supported: use {instead}, which are scaled"
                    " differently (0.01 is light and 0.3 is heavy)"
                )

    def _keep(self, fit: Fit) -> None:
        super()._keep(fit)
        assert fit._loss_alone is not None  # Only a fit from an old file lacks it.
        # The loss is the divergence or half the squared error. Rounding can take it below 0.
        self.reconstruction_err_ = math.sqrt(2 * max(fit._loss_alone, 0))
