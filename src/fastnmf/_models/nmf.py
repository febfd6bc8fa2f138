"""Plain NMF (Lee and Seung 1999)."""

from dataclasses import dataclass
from typing import Any, Unpack

from fastnmf._checks import check_choice
from fastnmf._loop import fit
from fastnmf._models.nsnmf import KL_SOLVERS, KLSolverName, Nonsmooth
from fastnmf._options import Options, shared_options
from fastnmf._result import Fit


@dataclass(frozen=True)
class Plain(Nonsmooth):
    name = "nmf"


@shared_options
def nmf(
    X: Any,
    rank: int,
    loss: str = "kl",
    *,
    solver: KLSolverName = "accelerated",
    **options: Unpack[Options],
) -> Fit:
    """Fit NMF."""
    check_choice("loss", loss, ["kl"])
    return fit(Plain(0.0, check_choice("solver", solver, KL_SOLVERS)), X, rank, options)
