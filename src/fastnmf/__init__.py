"""Fast sparse, interpretable nonnegative matrix factorization."""

from fastnmf import datasets, metrics, plot
from fastnmf._config import __version__, show_config
from fastnmf._labels import Matrix
from fastnmf._loop import ConvergenceWarning
from fastnmf._models.lnmf import lnmf
from fastnmf._models.minvol import minvol, sqrt_minvol
from fastnmf._models.nmf import nmf
from fastnmf._models.nmfsc import nmfsc
from fastnmf._models.nnsc import nnsc
from fastnmf._models.nsnmf import nsnmf
from fastnmf._models.snmf import snmf
from fastnmf._models.snpa import snpa
from fastnmf._result import Fit
from fastnmf._simplex import project_simplex
from fastnmf.metrics import sparseness

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Matrix",
    "__version__",
    "datasets",
    "lnmf",
    "metrics",
    "minvol",
    "nmf",
    "nmfsc",
    "nnsc",
    "nsnmf",
    "plot",
    "project_simplex",
    "show_config",
    "snmf",
    "snpa",
    "sparseness",
    "sqrt_minvol",
]
