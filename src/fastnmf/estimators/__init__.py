"""The models as scikit-learn transformers. Here X is samples x features."""

from fastnmf._base.extras import require

require("sklearn")

from fastnmf.estimators._base import BaseNMF, ConvergenceWarning  # noqa: E402
from fastnmf.estimators._models import (  # noqa: E402
    LNMF,
    NMFSC,
    NNSC,
    NSNMF,
    SNMF,
    MinVol,
    SqrtMinVol,
)
from fastnmf.estimators._nmf import NMF  # noqa: E402

__all__ = [
    "LNMF",
    "NMF",
    "NMFSC",
    "NNSC",
    "NSNMF",
    "SNMF",
    "BaseNMF",
    "ConvergenceWarning",
    "MinVol",
    "SqrtMinVol",
]
