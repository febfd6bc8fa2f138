"""Consensus and the command line."""

import subprocess
import sys
from functools import partial

import nmf_rs
from scipy.special import kl_div

import fastnmf
from benchmarks.compare.harness import note, race, report
from benchmarks.suites import inputs


def restarts():
    """nmf-rs runs to its own stop, and ours must end no higher."""
    X, rank, theta = inputs.load("golub")
    ours = partial(fastnmf.consensus, X, rank, 50, theta=theta, random_state=0)
    fits = []

    def peer():
        fits.extend(nmf_rs.nmf(X, rank, "nsNMF", theta=theta, seed=seed) for seed in range(50))

    best = ours().best.objective
    times = race({"peer": peer}, 1) | race({"ours": ours})
    least = min(kl_div(X, f.W @ ((1 - theta) * f.H + theta * f.H.mean(0))).sum() for f in fits)
    work = f"50 restarts, golub (best loss {best / least:.5f} of the peer's)"
    report(work, times["ours"], "nmf-rs", times["peer"], 50)


def help_page():
    command = [sys.executable, "-m", "fastnmf", "--help"]
    times = race({"help": partial(subprocess.run, command, capture_output=True, check=True)}, 5)
    note("fastnmf --help", f"{1e3 * times['help']:.0f}")


CASES = [restarts, help_page]
