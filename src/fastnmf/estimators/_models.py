"""The estimators whose parameters are those of their functions."""

from typing import Any

import numpy as np

from fastnmf import lnmf, minvol, nmfsc, nnsc, nsnmf, snmf, sqrt_minvol
from fastnmf._base.typing import Array
from fastnmf.estimators._base import BaseNMF, estimator


@estimator
class NSNMF(BaseNMF):
    """Nonsmooth NMF, which makes both factors sparse. See `fastnmf.nsnmf`.

    The model is ``X ~ E S C``, with a sparse encoding E, a smoothing matrix S and sparse
    components C. `transform` returns ``E S``, whose product with `components_` is the
    reconstruction. `sparse_encoding` returns E, and a custom start's `W` is an E too.

    Parameters
    ----------
    theta : float, default 0.5
        From 0, which is plain NMF, to 1. Larger values give sparser factors and a looser fit.
    solver : {"accelerated", "mu", "per-factor"}, default "accelerated"
    """

    _function = nsnmf
    _norm_order = 1

    theta: float = 0.5
    solver: str = "accelerated"

    def sparse_encoding(self, X: Any) -> Array:
        """Encode samples as `transform` does, but leave out the smoothing.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        H, scales = self._encode(X)
        return np.asarray(H.T / scales)

    def _mixed(self, H: Array) -> Array:
        """Return S H."""
        theta = self.fit_.params["theta"]
        return np.asarray((1 - theta) * H + theta * H.mean(axis=0))


@estimator
class LNMF(BaseNMF):
    """Local NMF, whose components hardly overlap. See `fastnmf.lnmf`.

    Parameters
    ----------
    refit : bool, default True
        End by fitting the encoding to the final components, which puts it on the scale of X.
    """

    _function = lnmf
    _norm_order = 1

    refit: bool = True


@estimator
class SNMF(BaseNMF):
    """Sparse NMF: the KL divergence plus a penalty on the encoding's sum. See `fastnmf.snmf`.

    Parameters
    ----------
    alpha : float, default 0.1
        The weight of the penalty, free of units.
    solver : {"accelerated", "mu"}, default "accelerated"
    """

    _function = snmf
    _norm_order = 1

    alpha: float = 0.1
    solver: str = "accelerated"


@estimator
class NNSC(BaseNMF):
    """Nonnegative sparse coding, which makes the encoding sparse. See `fastnmf.nnsc`.

    Parameters
    ----------
    alpha : float, optional
        The weight of the penalty, in the units of X. By default 3% of the root mean square
        length of a sample.
    """

    _function = nnsc
    _norm_order = 2
    _encoding_lags = True

    alpha: float | None = None


@estimator
class NMFSC(BaseNMF):
    """NMF with an exact sparseness for each component. See `fastnmf.nmfsc`.

    Parameters
    ----------
    sparseness_components : float, optional
        The sparseness of each row of `components_`, from 0 to 1. None leaves it free.
    sparseness_encoding : float, optional
        The sparseness of each column of the encoding, across samples. It ties the samples
        together, in `transform` too.
    """

    _function = nmfsc
    _norm_order = 2

    sparseness_components: float | None = None
    sparseness_encoding: float | None = None

    @property
    def _encoding_lags(self) -> bool:
        return self.sparseness_encoding is not None


@estimator
class MinVol(BaseNMF):
    """Minimum-volume NMF: the smallest simplex that holds the samples. See `fastnmf.minvol`.

    Parameters
    ----------
    lam, lam_tilde : float, optional
        The weight of the volume, directly or by the published rule. By default it follows the
        noise.
    delta : float, optional
        By default it is small beside the size of the simplex.
    noise : float, optional
        The standard deviation of white noise in X. 0 gives the published objective. It is measured
        unless a weight, `delta` or `eps` is given.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each sample's encoding sums to.
    robust : bool or "auto", optional
        Keep a few outlying samples from shaping the components. "auto" spares those that may be a
        rare material, or else warns. By default "auto", or False if a weight is given.
    """

    _function = minvol

    lam: float | None = None
    lam_tilde: float | None = None
    delta: float | None = None
    constraint: str = "sum<=1"
    robust: bool | str | None = None
    noise: float | None = None


@estimator
class SqrtMinVol(BaseNMF):
    """Square-root minimum-volume NMF. See `fastnmf.sqrt_minvol`.

    Parameters
    ----------
    lam : float, optional
        The weight of the volume, in the units of X. It need not be tuned to the noise.
    eps : float, optional
        Added to the squared residual under the root. By default, its rounding error.
    delta, noise, constraint, robust : optional
        As for `MinVol`.
    """

    _function = sqrt_minvol

    lam: float | None = None
    eps: float | None = None
    delta: float | None = None
    constraint: str = "sum<=1"
    robust: bool | str | None = None
    noise: float | None = None
