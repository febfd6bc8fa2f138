"""The keywords that every iterative model shares."""

import signal
import threading
import time

import numpy as np
import pytest
from helpers import assert_identical, counts, drafting

import fastnmf
from fastnmf import _kernels
from fastnmf._fitting.descent import Descent

TIMEOUT = 20  # seconds: only a failing test waits so long


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"rank": True},
        {"max_iter": 0},
        {"tol": -1},
        {"tol": np.nan},
        {"n_init": 0},
        {"n_init": 2, "init": "nndsvd"},
        {"init": "best"},
        {"init": np.ones((30, 3))},
        {"init": (np.ones((30, 2)), np.ones((3, 24)))},
        {"init": (np.ones((30, 3)), -np.ones((3, 24)))},
        {"random_state": "a"},
        {"n_threads": 0},
        {"progress": "yes"},
        {"callback": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_argument_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.nsnmf(counts(), **{"rank": 3} | options)


@pytest.fixture
def side_by_side(monkeypatch):
    monkeypatch.setattr("fastnmf._fitting.loop._SIDE_BY_SIDE", (0, np.inf))


@pytest.mark.usefixtures("side_by_side")
@pytest.mark.parametrize("make", [int, np.random.default_rng, np.random.RandomState])
def test_restarts_side_by_side_give_the_same_bits(make):
    with drafting():
        fits = [
            fastnmf.nsnmf(counts(), 5, n_init=4, random_state=make(7), n_threads=count)
            for count in (1, 3)
        ]
    assert_identical(*fits)
    assert np.array_equal(fits[0].history, fits[1].history)


@pytest.mark.usefixtures("side_by_side")
def test_restarts_side_by_side_run_to_their_end():
    assert fastnmf.nsnmf(counts(), 5, n_init=3, max_iter=1000, tol=0, n_threads=2).n_iter == 1000


@pytest.mark.skipif(not _kernels.runtime.OPENMP, reason="this build has one thread")
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="threads take no signals here")
@pytest.mark.usefixtures("side_by_side")
def test_ctrl_c_stops_restarts_that_run_side_by_side(monkeypatch):
    main = threading.get_ident()
    both_started = threading.Barrier(
        2, lambda: signal.pthread_kill(main, signal.SIGINT), timeout=TIMEOUT
    )
    workers = set()
    deadline = time.monotonic() + TIMEOUT
    advance = Descent.advance

    def watch(descent, steps):  # A callback would make the runs take turns.
        if threading.current_thread() not in workers:
            workers.add(threading.current_thread())
            both_started.wait()
        assert time.monotonic() < deadline
        advance(descent, steps)

    monkeypatch.setattr(Descent, "advance", watch)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fastnmf.nsnmf(counts(), 3, n_init=4, n_threads=2, max_iter=10**9, tol=0)
    finally:
        signal.signal(signal.SIGINT, handler)
    for worker in workers:
        worker.join(TIMEOUT)
    assert len(workers) == 2
    assert time.monotonic() < deadline  # Otherwise it was `watch` that ended the runs.
