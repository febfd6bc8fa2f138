"""Every model, by name."""

from collections.abc import Callable

from fastnmf._models import lnmf, minvol, nmf, nmfsc, nnsc, nsnmf, snmf, snpa
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit

_MODELS: dict[type[Model], Callable[..., Fit]] = {
    nsnmf.Nonsmooth: nsnmf.nsnmf,
    nmf.Plain: nmf.nmf,
    lnmf.Local: lnmf.lnmf,
    snmf.Shrunk: snmf.snmf,
    nnsc.SparseCoding: nnsc.nnsc,
    nmfsc.Constrained: nmfsc.nmfsc,
    snpa.Separable: snpa.snpa,
    minvol.MinVol: minvol.minvol,
    minvol.SquareRoot: minvol.sqrt_minvol,
}
CLASSES = {model.name: model for model in _MODELS}
FUNCTIONS = {model.name: function for model, function in _MODELS.items()}
