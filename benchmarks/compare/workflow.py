"""Consensus and the command line."""

import subprocess
import sys
from functools import partial

import nmf_rs

import fastnmf
from benchmarks import losses
from benchmarks.compare.harness import note, report, to_equal_loss
from benchmarks.suites import inputs
from benchmarks.timing import near, race

N_RUNS = 50


class Restarts:
    """Many runs on golub. Each side returns the factors of those runs that may be its best."""

    def __init__(self):
        self.X, self.rank, self.theta = inputs.load("golub")

    def ours(self, **stop):
        options = {"model": "nsnmf", "theta": self.theta, "random_state": 0}
        best = fastnmf.consensus(self.X, self.rank, N_RUNS, **options, **stop).best
        return [(best.W, best.H)]

    def peer(self, **stop):
        fit = partial(nmf_rs.nmf, self.X, self.rank, "nsNMF", theta=self.theta, **stop)
        return [(run.W, run.H) for run in (fit(seed=seed) for seed in range(N_RUNS))]

    def best_loss(self, *runs):
        return min(losses.divergence(self.X, W, H, self.theta) for W, H in runs)


def restarts():
    """Each side's runs are only as long as it takes for its best to equal our default call's."""
    golub = Restarts()
    to_equal_loss(
        f"{N_RUNS} restarts to equal loss, golub",
        lambda count: golub.ours(max_iter=count, tol=0),
        {"nmf-rs": lambda count: golub.peer(max_iter=count)},
        near(golub.best_loss(*golub.ours())),
        golub.best_loss,
        50,
    )


def default_restarts():
    """Each side runs to its own stop. That is what a user waits for, but is not equal work."""
    golub = Restarts()
    runs = []
    times = race({"peer": lambda: runs.extend(golub.peer())}, 1) | race({"ours": golub.ours})
    ratio = golub.best_loss(*golub.ours()) / golub.best_loss(*runs)
    work = f"{N_RUNS} restarts, default calls, golub (best loss {ratio:.5f} of the peer's)"
    report(work, times["ours"], "nmf-rs", times["peer"])


def help_page():
    command = [sys.executable, "-m", "fastnmf", "--help"]
    times = race({"help": partial(subprocess.run, command, capture_output=True, check=True)}, 5)
    note("fastnmf --help", f"{1e3 * times['help']:.0f}")


CASES = [restarts, default_restarts, help_page]
