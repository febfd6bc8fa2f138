"""Dask on two worker processes, and files larger than the memory that a fit uses."""

import itertools
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastnmf
from benchmarks.compare.harness import in_new_process, note, report
from fastnmf._base.progress import Progress

RANK = 20


def per_iteration(X, **options):
    """The seconds and loopback bytes of an iteration, with its share of a check."""
    marks = []

    def mark(self, steps):
        if steps:
            marks.append((steps, time.perf_counter(), loopback_bytes()))

    with mock.patch.object(Progress, "advance", mark):  # a callback would fetch the factors
        fastnmf.nsnmf(X, RANK, solver="mu", init="random", max_iter=30, tol=0, **options)
    steps, seconds, sent = np.transpose(marks)  # set-up is over by the first mark
    return np.array([np.ptp(seconds), np.ptp(sent)]) / steps[1:].sum()


def dask_array_loop(X, W, H, theta=0.5):
    H = da.from_array(H, (-1, X.chunks[1]))
    while True:
        A = (1 - theta) * W + theta * W.mean(1)[:, None]
        H = H * ((A / A.sum(0)).T @ (X / (A @ H)))
        B = (1 - theta) * H + theta * H.mean(0)
        H, numerator = dask.persist(H, (X / (W @ B)) @ B.T)
        W = W * numerator.compute()
        W /= W.sum(0)
        yield


def loopback_bytes():
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.split()[0] == "lo:")


def cluster():
    shape, rng = (2000, 250000), np.random.default_rng(0)
    in_memory = per_iteration(rng.random(shape), n_threads=2)[0]
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard, the scheduler would listen on port 8787 of every interface.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers):
        X = da.random.default_rng(0).random(shape, chunks=(-1, 4000))
        ours, traffic = per_iteration(X)
        report("an iteration, 4 GB on two workers", ours, "in memory", in_memory, 0.75)
        note("its messages", f"{traffic / 1e6:.1f} MB")
        tiny = da.random.default_rng(0).random((40, 800), chunks=(-1, 100))
        note("an iteration on 8 tiny blocks", f"{1e3 * per_iteration(tiny)[0]:.1f}")
        wait(X := X.persist())
        loop = dask_array_loop(X, rng.random((shape[0], RANK)), rng.random((RANK, shape[1])))
        next(loop)
        begin = time.perf_counter()
        list(itertools.islice(loop, 2))
        peer = (time.perf_counter() - begin) / 2
        report("an iteration, 4 GB on two workers", ours, "dask.array", peer, 3)


def out_of_core():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "X.npy")
        X = np.lib.format.open_memmap(path, "w+", float, (375000, 2000))
        rows = np.random.default_rng(0).random((5000, 2000))
        for start in range(0, len(X), len(rows)):
            X[start : start + len(rows)] = rows
        del X
        for name, wrap in [
            ("memory map", "X"),
            ("Dask", "da.from_array(Reader(), (4000, -1), name=False)"),
        ]:
            peak = in_new_process(_MEASURE.format(path=str(path), wrap=wrap))
            note(f"a 6 GB file, {name}", f"{peak / 1e9:.2f} GB that is not file cache")


_MEASURE = """
import threading, time, dask.array as da, numpy as np, fastnmf
X, peaks = np.load({path!r}, mmap_mode="r"), []
class Reader:  # as a Zarr store does, it returns copies
    shape, dtype, ndim = X.shape, X.dtype, 2
    def __getitem__(self, where): return np.array(X[where])
def watch():
    while True:
        peaks.append(int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]))
        time.sleep(0.005)
threading.Thread(target=watch, daemon=True).start()
fastnmf.nsnmf({wrap}, 20, max_iter=2, tol=0)
print(1024 * max(peaks))
"""

CASES = [cluster, out_of_core]
