"""The command line."""

import argparse
from collections.abc import Sequence

import fastnmf
from fastnmf._extras import require


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    parser = argparse.ArgumentParser(prog="fastnmf")
    demo = parser.add_subparsers(required=True).add_parser("demo", help="fit the swimmer set")
    demo.add_argument("--out", default="swimmer.png", help="the picture to write")
    arguments = parser.parse_args(argv)
    fit = fastnmf.nsnmf(fastnmf.datasets.make_swimmer().X, 17, n_init=20, random_state=0)
    print(fit)
    figure = require("matplotlib.figure").Figure(layout="constrained")
    fastnmf.plot.basis_images(fit, (32, 32), ax=figure.subplots())
    figure.savefig(arguments.out)
    return 0
