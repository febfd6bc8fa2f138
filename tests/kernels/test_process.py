"""fastnmf as one part of a process: imports, signals, forks, BLAS and the terminal."""

import os

import pytest
from helpers import counts, run_python
from threadpoolctl import threadpool_info

import fastnmf
from fastnmf import _kernels

SETUP = "import fastnmf, numpy as np; X = np.random.default_rng(0).random((300, 400))\n"


def test_import_loads_no_heavy_package():
    heavy = "{'scipy', 'joblib', 'tqdm', 'sklearn', 'matplotlib', 'pandas', 'anndata', 'dask'}"
    assert run_python(f"import fastnmf, sys; print({heavy} & set(sys.modules))").stdout == "set()\n"


@pytest.mark.parametrize("n_init", [1, 4])
def test_ctrl_c_stops_a_fit_that_would_never_end(n_init):
    done = run_python(
        SETUP + "import os, signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        f"fastnmf.nsnmf(X, 9, max_iter=10**9, tol=0, n_init={n_init})"
    )
    assert done.stderr.rstrip().endswith("KeyboardInterrupt")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_gives_the_same_fit():
    done = run_python(
        SETUP + "import multiprocessing\n"
        "def fit(): return fastnmf.nsnmf(X, 9, max_iter=9, tol=0, random_state=0, n_threads=2)\n"
        "first = fit()\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print(np.array_equal(pool.apply(fit).W, first.W))"
    )
    assert done.stdout == "True\n"


def test_blas_threads_are_restored():
    before = threadpool_info()
    fastnmf.nsnmf(counts(), 2)
    assert threadpool_info() == before


@pytest.mark.parametrize("name", _kernels.USABLE_BUILDS)
def test_the_environment_chooses_the_build_and_the_threads(name):
    env = os.environ | {"FASTNMF_SIMD": name, "OMP_NUM_THREADS": "3"}
    shown = run_python("import fastnmf; fastnmf.show_config()", env=env).stdout
    assert f"kernels: {name}" in shown
    assert f"threads: {3 if _kernels.runtime.OPENMP else 1}" in shown


def test_an_unknown_build_is_refused():
    done = run_python("import fastnmf", env=os.environ | {"FASTNMF_SIMD": "mmx"})
    assert "FASTNMF_SIMD is 'mmx'" in done.stderr


def test_the_bar_appears_only_when_wanted(capsys):
    fastnmf.nsnmf(counts(), 2)
    assert capsys.readouterr().err == ""
    fastnmf.nsnmf(counts(), 2, progress=True)
    assert "nsnmf: 100%" in capsys.readouterr().err
