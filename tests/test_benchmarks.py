"""The benchmarks are fair. Where a clock is needed it is a simulated one."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import peers, races, sweep, timing
from benchmarks.suites import inputs

ITERATIVE_MODELS = [name for name, model in races.MODELS.items() if model.peers]


@pytest.fixture
def contestant(monkeypatch):
    """Make runs that advance a simulated clock, and whose loss is `gain / count`."""
    clock = SimpleNamespace(now=0.0, sleep=lambda seconds: None)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(timing, "time", clock)

    def make(set_up=0, iteration=1, gain=1):
        def run(count):
            clock.now += set_up + count * iteration
            return (gain / count,)

        return run

    return make


def tiny_case(model, density=1):
    layout = "C" if density == 1 else "csr"
    return sweep.Case(model, "function", (30, 20), 3, "float64", layout, density, 1, "", 0)


@pytest.mark.parametrize("needed", [1, 2, 7, 38, 99, 100])
def test_a_count_reaches_the_target_with_little_to_spare(needed, contestant):
    count = timing.count_to(1 / needed, contestant(), float, most=100)
    assert needed <= count <= min(1.1 * needed, 100)


@pytest.mark.parametrize("most", [1, 2, 20, 100])
@pytest.mark.parametrize("gain", [101, np.nan])
def test_a_target_that_is_missed_has_no_count(most, gain, contestant):
    with pytest.raises(timing.NotReached, match=f"in {most} iterations"):
        timing.count_to(1, contestant(gain=gain), float, most)


@pytest.mark.usefixtures("contestant")
def test_the_sweep_gives_no_time_for_a_missed_target(monkeypatch, capsys):
    monkeypatch.setattr(races, "OUR_MOST", 1)
    monkeypatch.setattr(races, "race", lambda calls, repeats: dict.fromkeys(calls, 1.0))
    sweep.print_table([sweep.measure(tiny_case("frobenius"))])
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.startswith("| none |")
    assert row.endswith("| | fastnmf did not reach the target in 1 iterations |")


def test_an_iteration_is_timed_without_its_set_up(contestant):
    few = contestant(set_up=5, iteration=2), 3
    many = contestant(set_up=7, iteration=2), 200
    assert timing.per_iteration({"few": few, "many": many}) == {"few": 2, "many": 2}


def test_the_fastest_peer_is_the_first_to_the_target(contestant):
    runs = {
        "cheap iterations": contestant(iteration=1, gain=50),
        "few iterations": contestant(set_up=10, iteration=3, gain=5),
        "never there": contestant(iteration=0.001, gain=1000),
    }
    assert timing.fastest(runs, 1, float, most=100) == ("few iterations", 5)
    with pytest.raises(timing.NotReached):
        timing.fastest(runs, 1, float, most=4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("density", [1, 0.5])
@pytest.mark.parametrize("model", ITERATIVE_MODELS)
def test_each_peer_is_also_raced_in_true_float32(model, density):
    X = tiny_case(model, density).matrix()
    parameters = {"lam": 0.1, "delta": 0.1} if "minvol" in model else races.MODELS[model].parameters
    runs = peers.in_both_dtypes(races.MODELS[model].peers, X, *inputs.start(X, 3), **parameters)
    _, halved = peers.by_dtype(runs)
    for name, run in halved.items():
        W, H = map(np.asarray, run(2))
        full_W, full_H = map(np.asarray, runs[name.removesuffix(peers.IN_FLOAT32)](2))
        assert W.dtype == H.dtype == np.float32, name
        np.testing.assert_allclose(W @ H, full_W @ full_H, atol=1e-3 * X.max())
