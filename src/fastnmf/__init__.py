"""Fast sparse, interpretable nonnegative matrix factorization."""

import importlib
from types import ModuleType

from fastnmf import datasets, metrics, plot
from fastnmf._base.labels import Matrix
from fastnmf._files import read_matrix
from fastnmf._fitting.loop import ConvergenceWarning
from fastnmf._kernels.config import __version__, show_config
from fastnmf._models.lnmf import lnmf
from fastnmf._models.load import load
from fastnmf._models.minvol import minvol
from fastnmf._models.nmf import nmf
from fastnmf._models.nmfsc import nmfsc
from fastnmf._models.nnsc import nnsc
from fastnmf._models.nsnmf import nsnmf
from fastnmf._models.snmf import snmf
from fastnmf._models.snpa import snpa
from fastnmf._models.sqrt_minvol import sqrt_minvol
from fastnmf._results.factorization import Bicluster
from fastnmf._results.fit import Fit
from fastnmf._steps.simplex import project_simplex
from fastnmf._workflow.consensus import Consensus, consensus
from fastnmf._workflow.select import Selection, select
from fastnmf.metrics import sparseness

__all__ = [
    "Bicluster",
    "Consensus",
    "ConvergenceWarning",
    "Fit",
    "Matrix",
    "Selection",
    "__version__",
    "consensus",
    "datasets",
    "lnmf",
    "load",
    "metrics",
    "minvol",
    "nmf",
    "nmfsc",
    "nnsc",
    "nsnmf",
    "plot",
    "project_simplex",
    "read_matrix",
    "select",
    "show_config",
    "snmf",
    "snpa",
    "sparseness",
    "sqrt_minvol",
]


def __getattr__(name: str) -> ModuleType:
    if name == "estimators":  # it needs scikit-learn, which is an extra and is slow to import
        return importlib.import_module("fastnmf.estimators")
    raise AttributeError(f"module 'fastnmf' has no attribute {name!r}")
