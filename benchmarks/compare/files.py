"""read_matrix against the bare library call, which it may exceed by 1.3x."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from benchmarks.compare.harness import note
from benchmarks.timing import race
from fastnmf import read_matrix


def compare(name, write, bare, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        write(path)
        times = race(
            {"ours": partial(read_matrix, path, **options), "bare": partial(bare, path)}, 9
        )
    ratio = times["ours"] / times["bare"]
    note(f"read {name}", f"{1e3 * times['ours']:.4g}, {ratio:.2f}x the bare call")


def tables():
    import pandas as pd

    rng = np.random.default_rng(0)
    for name, X in {
        "floats.csv": rng.random((10000, 100)).round(6),
        "counts.csv.gz": rng.poisson(2, (5000, 200)),
        "tall.csv": rng.poisson(50, (200000, 5)),
        "wide.csv": rng.poisson(2, (200, 5000)),
    }.items():
        frame = pd.DataFrame(X).add_prefix("s").add_prefix("g", axis=0)
        compare(name, frame.to_csv, partial(pd.read_csv, index_col=0))


def arrays():
    import anndata

    X = np.random.default_rng(0).random((4000, 1000))
    S = scipy.sparse.csr_matrix(X * (X < 0.2))
    compare("sparse.mtx", lambda path: scipy.io.mmwrite(path, S), scipy.io.mmread)
    compare("dense.npy", lambda path: np.save(path, X), np.load)
    compare("dense.npz", lambda path: np.savez(path, X=X), lambda path: np.load(path)["X"])
    compare("sparse.npz", lambda path: scipy.sparse.save_npz(path, S), scipy.sparse.load_npz)
    compare("dense.mat", lambda path: scipy.io.savemat(path, {"X": X}), scipy.io.loadmat)
    compare("sparse.h5ad", anndata.AnnData(S).write_h5ad, anndata.read_h5ad)


CASES = [tables, arrays]
