"""The thread setting: its default, its reach, forks, busy cores and BLAS."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import run_python
from threadpoolctl import threadpool_info, threadpool_limits

from fastnmf import _kernels
from fastnmf._kernels.threads import count_threads, current_threads, use_threads

pytestmark = pytest.mark.skipif(not _kernels.runtime.OPENMP, reason="built without OpenMP")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, or binds threads")

TIMEOUT = 20  # seconds: only a failing test waits so long
SETUP = """
import os, numpy as np, scipy.sparse, fastnmf
from fastnmf._data import open_source
from fastnmf._kernels import team, threads
X = np.random.default_rng(0).random((600, 800))
QUICK = dict(max_iter=5, tol=0, random_state=0)
"""
IN_A_CHILD = f"""
import os, signal
def in_a_child(call):
    if os.fork() == 0:
        signal.alarm({TIMEOUT})
        print(call(), flush=True)
        os._exit(0)
    os.wait()
"""


def output_of(code, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = run_python(code, env=env | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@needs_linux
def test_a_kernel_outside_the_setting_starts_no_thread():
    code = """
source = open_source(X)
before = len(os.listdir("/proc/self/task"))
source.store()
print(len(os.listdir("/proc/self/task")) - before)
with threads.kernel_threads(3):
    source.store()
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert output_of(SETUP + code, OMP_NUM_THREADS="4") == ["0", "2"]


@needs_linux
def test_a_forked_child_finishes_every_call():
    code = """
def everything():
    fits = [fastnmf.nsnmf(form, 3, **QUICK) for form in (X, scipy.sparse.csr_array(X))]
    H = fits[0].transform(scipy.sparse.coo_array(X))
    choice = fastnmf.select(X, 2, 0, n_runs=2, **QUICK)
    return hash((fits[0].objective, fits[1].objective, H.sum(), *choice.table.tolist()))
print(everything(), flush=True)
in_a_child(everything)
with threads.kernel_threads(2):
    in_a_child(lambda: open_source(X).store().shape[0])
"""
    parent, *children = output_of(SETUP + IN_A_CHILD + code, OMP_NUM_THREADS="2")
    assert children == [parent, "600"]


@needs_linux
def test_a_child_may_import_after_its_parent_used_openmp():
    paths = [info["filepath"] for info in threadpool_info() if info["prefix"] == "libgomp"]
    code = f"""
import ctypes
for path in {paths}:
    ctypes.CDLL(path).GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
def fit():
    import numpy as np, fastnmf
    return fastnmf.nmf(np.ones((600, 800)), 3, max_iter=2, tol=0, n_threads=2).rank
in_a_child(fit)
"""
    assert output_of(IN_A_CHILD + code) == ["3"]


def test_threadpool_limits_lowers_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for limit, expected in [(1, 1), (2, 2), (5, 3)]:
        with threadpool_limits(limit):
            assert count_threads(None) == expected
            assert count_threads(4) == 4


def test_the_setting_belongs_to_one_thread_and_leaves_openmp_alone():
    with threadpool_limits(2, "openmp"), ThreadPoolExecutor(1) as pool, use_threads(3):
        assert current_threads() == 3
        assert pool.submit(current_threads).result() == 1
        assert _kernels.team.openmp_limit() == 2
    assert current_threads() == 1


@needs_linux
def test_binding_takes_away_no_core():
    code = """
import os
from fastnmf._kernels import threads
cpus = threads.run_side_by_side(os.sched_getaffinity, [0], 1)
print(threads.count_threads(None), len(next(cpus)))
"""
    expected = output_of(code)
    assert output_of(code, OMP_PROC_BIND="true") == expected
    assert output_of(code, OMP_PLACES="cores") == expected


@needs_linux
def test_a_team_that_waits_for_a_core_rests_and_changes_no_bit():
    code = """
resting = []
def fit(n_threads):
    watch = lambda fit: resting.append(team.is_resting())
    options = dict(max_iter=50, tol=0, random_state=0, init="random", callback=watch)
    return fastnmf.nmf(X[:200, :300], 5, n_threads=n_threads, **options)
alone = fit(1)
print(any(resting))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # two threads will share one core
print(np.array_equal(fit(2).W, alone.W), any(resting))
"""
    assert output_of(SETUP + code, OMP_WAIT_POLICY="active") == ["False", "True", "True"]


@needs_linux
def test_only_a_net_loss_starts_a_rest_and_it_ends():
    code = """
import time
for seconds in [-1e-4] * 100 + [0.004, -0.003]:
    team.record_saving(seconds)
print(team.is_resting())
team.record_saving(-60)
before = len(os.listdir("/proc/self/task"))
with threads.kernel_threads(2):
    open_source(X).store()
print(len(os.listdir("/proc/self/task")) - before)
time.sleep(1)
print(team.is_resting())
"""
    assert output_of(SETUP + code) == ["False", "0", "False"]


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no setting")
def test_blas_is_held_until_the_last_fit_ends_in_any_thread():
    has_begun, may_end = threading.Event(), threading.Event()

    def second_fit():
        with use_threads(1):
            has_begun.set()
            may_end.wait(TIMEOUT)
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        with use_threads(1):
            during = pool.submit(second_fit)
            has_begun.wait(TIMEOUT)
        may_end.set()
        assert during.result() == {1}
        assert blas_threads() == {2}
