"""Fast sparse, interpretable nonnegative matrix factorization."""

from fastnmf import datasets, metrics, plot
from fastnmf._config import __version__, show_config
from fastnmf._loop import ConvergenceWarning
from fastnmf._models.nmf import nmf
from fastnmf._models.nsnmf import nsnmf
from fastnmf._result import Fit
from fastnmf.metrics import sparseness

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "__version__",
    "datasets",
    "metrics",
    "nmf",
    "nsnmf",
    "plot",
    "show_config",
    "sparseness",
]
