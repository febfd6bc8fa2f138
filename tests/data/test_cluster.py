"""Fits on worker processes, on loopback."""

import itertools
import os
import signal
import time
from contextlib import closing

import dask.array as da
import joblib
import numpy as np
import pytest
import scipy.sparse
import zarr
from distributed import Client, LocalCluster, get_task_stream
from helpers import assert_close, counts, run_briefly
from matplotlib.figure import Figure

import fastnmf
from fastnmf._cli import main
from fastnmf._data import open_source

X = counts(40, 300)
MU = {"solver": "mu", "max_iter": 3, "tol": 0, "random_state": 0}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard, the scheduler would listen on port 8787 of every interface.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """A client, after whose use nothing may be left on the workers."""
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client
        deadline = time.monotonic() + 20
        while any(client.run(lambda dask_worker: len(dask_worker.data)).values()):
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("chunks", "form"), [((-1, 75), scipy.sparse.csr_array), ((20, 150), np.asarray)]
)
def test_mu_equals_the_fit_in_memory(client, chunks, form):
    fit, expected = (
        fastnmf.nsnmf(A, 3, **MU) for A in (da.from_array(X, chunks).map_blocks(form), X)
    )
    assert_close(fit.W, expected.W, 1e-9)
    assert_close(fit.H, expected.H, 1e-9)


def test_the_start_from_the_data(client, monkeypatch):
    monkeypatch.setattr("fastnmf._fitting.data_start._ROUGH_STEPS", 2)
    lazy = da.from_array(X, (-1, 150))
    fit, expected = (run_briefly("nsnmf", A, 3, max_iter=1) for A in (lazy, X))
    assert_close(fit.history, expected.history, 1e-8)


def test_blocks_are_read_once_and_an_iteration_is_one_round_trip(client):
    def count_tasks(max_iter):
        with get_task_stream() as stream:
            fastnmf.nsnmf(da.from_array(X, (-1, 75)), 3, **MU | {"max_iter": max_iter})
        names = [str(task["key"]) for task in stream.data]
        return [
            sum(name.startswith(kind) for name in names)
            for kind in ("_join", "_prepare", ("_call", "_advance"))
        ]

    short, long = count_tasks(1), count_tasks(4)
    # Each block is read once. It is packed to be surveyed, and again in the unit of the whole.
    assert short[:2] == long[:2] == [4, 2 * 4]
    assert long[2] - short[2] == 4 * 3


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    checks = itertools.count(1)

    def kill_one(*_):
        if next(checks) == 2:  # H has been on the workers alone for a window of iterations.
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            os.kill(client.run(os.getpid)[victim], signal.SIGKILL)

    monkeypatch.setattr("fastnmf._steps.solver.Solver.window", 2)
    lazy = da.from_array(X, (-1, 75))
    expected = fastnmf.nsnmf(lazy, 3, **MU)
    monkeypatch.setattr("fastnmf._base.progress.Progress.advance", kill_one)
    assert np.array_equal(fastnmf.nsnmf(lazy, 3, **MU).H, expected.H)
    assert next(checks) > 2


# These keep H on the workers, tie its columns together, read it for a penalty, and have a volume.
@pytest.mark.parametrize("name", ["nsnmf", "nmfsc-sparse-h", "nmf-frobenius-penalised", "minvol"])
def test_parts_held_on_the_workers_survive_callbacks_and_checkpoints(client, name, monkeypatch):
    monkeypatch.setattr("fastnmf._data.blocks._LONGEST_STAY", 2)
    monkeypatch.setattr("fastnmf._steps.solver.Solver.window", 3)
    options = {"init": "random", "max_iter": 5, "callback": lambda fit: None}
    fit, expected = (run_briefly(name, A, 2, **options) for A in (da.from_array(X, (-1, 150)), X))
    assert_close(fit.reconstruct(), expected.reconstruct(), 1e-8)
    assert_close(fit.history, expected.history, 1e-8)


def test_a_handle_applies_each_change_once_and_in_order(client, monkeypatch):
    def add_one(part):
        part += 1

    def double(block, part):
        part *= 2
        return (part.sum(),)

    monkeypatch.setattr("fastnmf._data.blocks._LONGEST_STAY", 3)
    with closing(open_source(da.from_array(X, (-1, 150))).store()) as data:
        handle = data.attach(np.zeros((1, 300)))
        for value in 2, 6, 14:
            handle.change(add_one)
            assert handle.apply(double) == (300 * value,)
        handle.apply(double)
        assert np.all(handle._arrays[0] == 14)  # A lost worker would go back no further.
        handle.change(add_one)
        assert np.all(handle.arrays()[0] == 29)
        handle.arrays()[0][:] = 5
        assert handle.apply(double) == (3000,)


@pytest.mark.parametrize("event", [ValueError, KeyboardInterrupt])
def test_nothing_stays_after_an_error(client, event, request):
    def interrupt(fit):
        raise KeyboardInterrupt

    bad = np.where(np.eye(40, 300, 200), -1, X) if event is ValueError else X
    with pytest.raises(event) as caught:
        fastnmf.nsnmf(da.from_array(bad, (-1, 75)), 3, callback=interrupt, **MU)
    assert event is KeyboardInterrupt or "X[0, 200]" in str(caught.value)
    request.node.traceback_in_use = caught  # as in a notebook, its frames stay alive


def test_runs_spread_through_joblib(client):
    def workflows():
        return fastnmf.consensus(X, 3, 4, **MU), fastnmf.select(X, 2, 0, **MU)

    here = workflows()
    with joblib.parallel_config("dask"), get_task_stream() as stream:
        there = workflows()
    assert np.array_equal(there[0].H, here[0].H)
    assert np.array_equal(there[1].table, here[1].table)
    assert any("_run" in str(task["key"]) for task in stream.data)


def test_the_command_line_takes_a_store_and_a_scheduler(client, tmp_path):
    zarr.save(tmp_path / "x.zarr", X)
    line = f"fit {tmp_path}/x.zarr -r 3 -o {tmp_path} --seed 0 --solver mu --tol 0 --max-iter 3"
    with get_task_stream(client) as stream:
        assert main([*line.split(), "--scheduler", client.scheduler.address]) == 0
    assert stream.data
    assert_close(fastnmf.load(tmp_path / "fit.npz").W, fastnmf.nmf(X, 3, **MU).W, 1e-9)


def test_the_command_line_does_not_ignore_a_scheduler(client, tmp_path, capsys):
    np.save(tmp_path / "x.npy", X)
    line = f"{tmp_path}/x.npy -r 2 -o {tmp_path} --scheduler {client.scheduler.address}"
    assert main(["fit", *line.split()]) == 1
    assert ".zarr" in capsys.readouterr().err
    with get_task_stream(client) as stream:
        assert main(["consensus", *line.split(), "--n-runs", "2"]) == 0
    assert stream.data


def test_blocks_stay_on_the_workers_during_a_fit(client, monkeypatch):
    """The client is found through the scheduler's __self__, which Dask does not promise."""
    monkeypatch.setattr("fastnmf._steps.solver.Solver.window", 1)
    held = []

    def look(fit):
        held.append(sum(str(key).startswith("_prepare") for key in client.who_has()))

    fastnmf.nsnmf(da.from_array(X, (-1, 75)), 3, callback=look, **MU)
    assert held == [4, 4, 4]


def test_a_heat_map_releases_its_blocks(client):
    fit, ax = fastnmf.nsnmf(X, 3, **MU), Figure().subplots()
    lazy, expected = (fastnmf.plot.heatmap(fit, A, ax=ax) for A in (da.from_array(X, (-1, 75)), X))
    assert_close(lazy.get_array(), expected.get_array(), 1e-12)
