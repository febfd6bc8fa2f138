"""Where the fits of consensus and select run, and how they stop."""

import signal
import threading
import time

import joblib
import numpy as np
import pytest
from helpers import counts

import fastnmf
from fastnmf import _kernels
from fastnmf._kernels.threads import current_threads

TIMEOUT = 20  # seconds: only a failing test waits so long
SMALL = counts(200, 300)  # of a size whose runs go side by side
QUICK = {"max_iter": 5, "tol": 0, "random_state": 0}
CALLS = {
    "consensus": lambda **options: fastnmf.consensus(SMALL, 4, 4, **QUICK | options),
    "select": lambda **options: fastnmf.select(SMALL, 4, 0, n_runs=4, **QUICK | options),
}

needs_openmp = pytest.mark.skipif(not _kernels.runtime.OPENMP, reason="built without OpenMP")


@needs_openmp
@pytest.mark.parametrize("name", CALLS)
def test_small_fits_go_side_by_side_by_default(name):
    together = threading.Barrier(2, timeout=TIMEOUT)
    team_sizes = set()

    def meet(fit):
        together.wait()
        team_sizes.add(current_threads())
        return True

    CALLS[name](n_threads=2, callback=meet)
    assert team_sizes == {1}


@needs_openmp
@pytest.mark.parametrize(
    ("config", "n_jobs", "team_size"),
    [
        ({}, 1, 4),
        ({}, 2, 2),
        ({}, -1, 1),
        ({"n_jobs": 1}, None, 4),
        ({"backend": "threading", "n_jobs": 2}, None, 2),
        ({"backend": "sequential"}, None, 4),
    ],
)
def test_the_jobs_share_the_threads(config, n_jobs, team_size):
    seen = set()
    with joblib.parallel_config(**config):
        CALLS["consensus"](
            n_jobs=n_jobs, n_threads=4, callback=lambda fit: seen.add(current_threads())
        )
    assert seen == {team_size}


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_the_backend_changes_no_result(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        consensus, selection = (call(n_threads=2) for call in CALLS.values())
    expected = CALLS["consensus"](n_threads=1)
    assert np.array_equal(consensus.objectives, expected.objectives)
    assert np.array_equal(consensus.H, expected.H)
    assert np.array_equal(selection.table, CALLS["select"](n_threads=1).table)


@needs_openmp
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="threads take no signals here")
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_every_worker(name):
    main = threading.get_ident()
    both_started = threading.Barrier(
        2, lambda: signal.pthread_kill(main, signal.SIGINT), timeout=TIMEOUT
    )
    started = set()
    deadline = time.monotonic() + TIMEOUT

    def watch(fit):
        if threading.get_ident() not in started:
            started.add(threading.get_ident())
            both_started.wait()
        return time.monotonic() > deadline

    before = set(threading.enumerate())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            CALLS[name](n_jobs=2, n_threads=2, max_iter=10**9, callback=watch)
    finally:
        signal.signal(signal.SIGINT, handler)
    for worker in set(threading.enumerate()) - before:  # Ctrl-C may have come as one was starting
        worker.join(TIMEOUT)
    assert time.monotonic() < deadline  # or the runs were ended by `watch`


@pytest.mark.parametrize("call", [fastnmf.consensus, fastnmf.select])
def test_unconverged_runs_warn_once(call):
    with pytest.warns(fastnmf.ConvergenceWarning, match="runs did not") as caught:
        call(counts(), 2, max_iter=2)
    assert [warning.filename for warning in caught] == [__file__]
