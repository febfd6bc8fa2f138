"""Redraw the experiments of Pascual-Montano et al. (2006), and the tables of paper.md.

The faces and the brain need FASTNMF_DATA, a folder with cbcl.npz and brain.npz.
"""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastnmf
from fastnmf import plot, sparseness

DOCS = Path(__file__).parent
SCORES = "explained variance, % | sparseness of W | sparseness of H"


def scores(fit):
    return 100 * fit.explained_variance, sparseness(fit.W), sparseness(fit.H, axis=1)


def write_table(name, header, rows):
    """Replace what stands between a pair of markers in paper.md."""
    lines = [header, "|".join(["---"] * (header.count("|") + 1))]
    lines += [" | ".join(f"{c:.2f}" if isinstance(c, float) else c for c in row) for row in rows]
    table, page = "".join(f"| {line} |\n" for line in lines), DOCS / "paper.md"
    text = re.sub(
        f"(<!-- {name} -->\n).*?(<!-- end)", rf"\1{table}\2", page.read_text(), flags=re.S
    )
    page.write_text(text)


def save(figure, name):
    figure.savefig(DOCS / "figures" / name, dpi=80)


def table_1():
    models = {
        "NMF": fastnmf.nmf,
        "LNMF, `refit=False`": partial(fastnmf.lnmf, refit=False),
        **{f"SNMF, alpha {a}": partial(fastnmf.snmf, alpha=a) for a in (0.1, 0.5)},
        **{f"NNSC, alpha {a}": partial(fastnmf.nnsc, alpha=a) for a in (0.03, 0.3)},
        **{
            f"NMFSC, {w} and {h}": partial(fastnmf.nmfsc, sparseness_w=w, sparseness_h=h)
            for w, h in [(0.4, 0.25), (0.7, 0.4)]
        },
        **{f"nsNMF, theta {t}": partial(fastnmf.nsnmf, theta=t) for t in (0.3, 0.5, 0.7, 0.9)},
    }
    rngs = map(np.random.default_rng, range(10))
    matrices = [rng.random((5, 3)) @ rng.random((3, 20)) for rng in rngs]
    rows = []
    for name, model in models.items():
        options = {"init": "random", "max_iter": 2000, "tol": 0}
        fits = (model(X, 3, random_state=i, **options) for i, X in enumerate(matrices))
        rows.append([name, *np.median([scores(fit) for fit in fits], axis=0)])
    write_table("table 1", f"model | {SCORES}", rows)


def swimmer():
    X, figure = fastnmf.datasets.make_swimmer().X, Figure((10, 4.4), layout="constrained")
    for ax, theta, title in zip(figure.subplots(1, 2), (0, 0.5), ("NMF", "nsNMF"), strict=True):
        fit = fastnmf.nsnmf(X, 17, theta, init="random", n_init=20, random_state=0)
        plot.basis_images(fit, (32, 32), ax=ax)
        ax.set_title(title)
    save(figure, "swimmer.png")


def faces(data):
    paper = {0: 95.72, 0.5: 83.84, 0.6: 80.69, 0.7: 78.17, 0.8: 76.44}
    figure, rows = Figure((13, 3.9), layout="constrained"), []
    axes = figure.subplots(2, 5, height_ratios=(4, 1)).T
    for (top, bottom), (theta, reported) in zip(axes, paper.items(), strict=True):
        fit = fastnmf.nsnmf(data["X"], 49, theta, random_state=0)
        plot.basis_images(fit, (19, 19), ax=top)
        top.set_title(f"theta {theta}")
        codes = np.pad(
            fit.H[:, ::700].T.reshape(4, 7, 7), [(0, 0), (0, 0), (0, 1)], constant_values=np.nan
        )
        bottom.imshow(np.hstack(list(codes)), cmap="Blues")
        bottom.set_axis_off()
        rows.append([str(theta), reported, *scores(fit)])
    save(figure, "faces.png")
    write_table("faces", f"theta | the paper's explained variance, % | {SCORES}", rows)


def brain(data):
    figure, rows = Figure((10, 3.4), layout="constrained"), []
    for ax, theta in zip(figure.subplots(1, 2), (0, 0.6), strict=True):
        fit = fastnmf.nsnmf(data["X"].astype(float), 5, theta, random_state=0)
        plot.time_courses(fit, data["times_ms"], ax=ax)
        ax.set(title=f"theta {theta}", xlabel="ms", yticks=[])
        rows.append([str(theta), *scores(fit)])
    save(figure, "brain.png")
    write_table("brain", f"theta | {SCORES}", rows)


if __name__ == "__main__":
    table_1()
    swimmer()
    if folder := os.environ.get("FASTNMF_DATA"):
        faces(np.load(Path(folder, "cbcl.npz")))
        brain(np.load(Path(folder, "brain.npz")))
