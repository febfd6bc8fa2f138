"""Fast sparse, interpretable nonnegative matrix factorization."""

from fastnmf._loop import ConvergenceWarning
from fastnmf._models.nsnmf import nsnmf
from fastnmf._result import Fit
