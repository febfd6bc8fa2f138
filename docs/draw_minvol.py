"""Redraw the two experiments of Nguyen and Chi (2024): the errors against the noise."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastnmf
from fastnmf.datasets import make_square
from fastnmf.metrics import relative_error

NOISE = 10.0 ** -np.arange(1, 15)


def errors(model, noise, seed):
    X, W, H = make_square(noise, random_state=seed)
    fit = model(X, 4)
    return relative_error(fit.W, W, match=True), relative_error(fit.reconstruct(), W @ H)


if __name__ == "__main__":
    warnings.simplefilter("ignore", fastnmf.ConvergenceWarning)  # the smallest weights crawl
    models = {
        f"MinVol, lam_tilde {weight:g}": partial(fastnmf.minvol, lam_tilde=weight, max_iter=2000)
        for weight in (1, 1e-1, 1e-2, 1e-3, 1e-5, 1e-7)
    } | {"square-root MinVol, defaults": fastnmf.sqrt_minvol}
    figure = Figure((10, 4.2), layout="constrained")
    axes = figure.subplots(1, 2)
    for name, model in models.items():
        curves = np.median(
            [[errors(model, noise, seed) for noise in NOISE] for seed in range(3)], 0
        )
        for ax, curve, factor in zip(axes, curves.T, "WX", strict=True):
            ax.loglog(NOISE, curve, "k.-" if model is fastnmf.sqrt_minvol else ".-", label=name)
            ax.set(xlabel="noise", ylabel=f"relative error of {factor}", xlim=(0.3, 3e-15))
    axes[1].legend(fontsize="small")
    figure.savefig(Path(__file__).parent / "figures" / "minvol.png", dpi=80)
