"""python -m benchmarks.sweep: every model and interface on inputs drawn from a seed, worst first.

The target is a peer's loss after 20 to 200 iterations. We and the fastest peer, in float32 if that
is faster, are timed for the whole call that comes within 0.5% of it. An instruction set has its own
process, and holds for the peers too, except nmf-rs, which has no such setting.
"""

import argparse
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.races import INTERFACES, MODELS
from benchmarks.suites import inputs
from benchmarks.timing import NotReached
from fastnmf import _kernels

FLOOR = 2  # the least ratio that the project aims for, in every row
BUILDS = [name for name in _kernels.USABLE_BUILDS if name != "baseline"] or ["baseline"]
AVX2_PEERS = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclasses.dataclass
class Case:
    model: str
    interface: str
    shape: tuple
    rank: int
    dtype: str
    layout: str
    density: float
    threads: int
    build: str
    seed: int

    def matrix(self):
        if self.density < 1:
            X = inputs.sparse_counts(self.shape, self.rank, self.density, self.seed)
            if self.model == "nmfsc":  # the peer would meet its sparseness on empty rows
                X = X.tocsr()[X.sum(axis=1) > 0]
            return X.asformat(self.layout).astype(self.dtype)
        X = inputs.counts(self.shape, self.rank, self.seed)
        X[~X.any(axis=1), 0] = X[0, ~X.any(axis=0)] = 1  # or the plain loops would divide 0 by 0
        return np.asarray(X, self.dtype, self.layout)

    def __str__(self):
        storage = f"{self.layout} {self.density:.1%}" if self.density < 1 else self.layout
        return (
            f"{self.model} | {self.interface} | {self.shape[0]}x{self.shape[1]}, rank {self.rank},"
            f" {self.dtype}, {storage} | {self.threads} x {self.build}"
        )


def draw(seed, largest):
    """One case for each pair of a model and an interface, then the smallest and largest inputs."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    pairs = [p for p in itertools.product(MODELS, INTERFACES) if INTERFACES[p[1]].takes(p[0])]
    for model, interface in pairs:
        density = between(0.001, 0.3) if rng.random() < 0.35 else 1
        stored = between(2e3, 3e5 if interface in ("consensus", "select") else 4e6)
        aspect = rng.choice([between(4, 100), 1, between(0.01, 0.25)])
        shape = [max(12, int((stored / density * a) ** 0.5)) for a in (aspect, 1 / aspect)]
        most = 30 if model in ("snpa", "minvol", "sqrt_minvol") else 200
        yield Case(
            model,
            interface,
            shape,
            int(between(2, min(most, min(shape) // 3, max(3, stored / max(shape))) + 1)),
            str(rng.choice(["float64", "float32", "int32"])),
            str(rng.choice(["csr", "csc"] if density < 1 else ["C", "F"])),
            density,
            int(rng.choice([1, 2])),
            str(rng.choice(BUILDS)),
            int(rng.integers(2**31)),
        )
    for model in MODELS:
        yield Case(model, "function", (96, 21), 5, "float64", "C", 1, 2, BUILDS[-1], seed)
    short = int(between(200, 5000))
    shape = [short, int(largest / 8 / short)][:: rng.choice([1, -1])]
    rank = int(between(5, 50))
    for model in ("nsnmf", "frobenius") if largest else ():
        yield Case(model, "function", shape, rank, "float64", "C", 1, 2, BUILDS[-1], seed)


def measure(case):
    """Return the case's row: its times, or else who missed the target."""
    with threadpool_limits(case.threads):
        try:
            ours, name, peer = INTERFACES[case.interface].race(case)
        except NotReached as miss:
            return {"case": str(case), "miss": str(miss)}
    return {"case": str(case), "seconds": ours, "peer": name, "ratio": peer / ours}


def run_here(arguments):
    warnings.simplefilter("ignore")
    for case in draw(arguments.seed, arguments.largest):
        if case.build == _kernels.build and arguments.only in str(case):
            print(json.dumps(measure(case)), flush=True)


def print_table(rows):
    misses = [row for row in rows if "miss" in row]
    timed = sorted((row for row in rows if "miss" not in row), key=lambda row: row["ratio"])
    print("| ratio | model | interface | input | on | ours, ms | peer |")
    print("|---|---|---|---|---|---|---|")
    for row in misses:
        print(f"| none | {row['case']} | | {row['miss']} |")
    for row in timed:
        milliseconds = 1e3 * row["seconds"]
        print(f"| {row['ratio']:.3g}x | {row['case']} | {milliseconds:.4g} | {row['peer']} |")
    if ratios := [row["ratio"] for row in timed]:
        under = sum(ratio < FLOOR for ratio in ratios)
        print(f"\nOf {len(rows)} rows, {len(misses)} have no time and {under} are under {FLOOR}x.")
        print(f"The median of the timed rows is {np.median(ratios):.3g}x.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10**6)))
    parser.add_argument("--largest", type=float, default=1e9, help="bytes; 0 leaves it out")
    parser.add_argument("--only", default="", help="the rows that contain this text")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return run_here(arguments)
    rows = []
    for build in BUILDS:
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--here"]
        env = os.environ | {"FASTNMF_SIMD": build} | (AVX2_PEERS if build == "avx2" else {})
        output = subprocess.check_output([*command, f"--seed={arguments.seed}"], env=env, text=True)
        rows += map(json.loads, output.splitlines())
    peers.say_which_are_absent()
    print(f"seed {arguments.seed}\n")
    print_table(rows)


if __name__ == "__main__":
    main()
