"""Leaving a poor optimum, and the calls that ask for no such thing."""

import numpy as np
import planted
import pytest
from helpers import assert_close, counts, drafting, spy, start_for

import fastnmf
from fastnmf._data import open_source
from fastnmf._fitting import repair, stages
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.run import Run


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random"},
        {"init": "nndsvd"},
        {"init": "snpa"},
        {"init": start_for(counts(), 3)},
        {"tol": 0, "max_iter": 500},
        {"solver": "mu"},
        {"solver": "per-factor"},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("model", [fastnmf.nmf, fastnmf.nsnmf])
def test_only_the_default_call_is_repaired(model, options):
    with spy(repair, "exchanged") as exchanged:
        model(counts(), 3, random_state=0, **options)
        assert not exchanged.called
        model(counts(), 3, random_state=0)
        assert exchanged.called


def test_a_repaired_draft_is_not_repaired_again():
    with drafting(), spy(stages, "repair") as repaired:
        fastnmf.nmf(counts(), 3, random_state=0)
    assert repaired.call_count == 1


def test_an_exact_fit_is_not_repaired(rng):
    with spy(repair, "exchanged") as exchanged:
        fastnmf.nmf(rng.random((30, 3)) @ rng.random((3, 40)), 3, "frobenius", random_state=0)
    assert not exchanged.called


@pytest.mark.parametrize("make", [planted.heavy_columns, planted.one_huge_entry])
def test_a_poor_optimum_is_left(make, rng, monkeypatch):
    problem = make(rng)
    poor = problem.fit(init="random", random_state=0)
    best = problem.best()
    assert poor.objective > 2 * best

    def start_there(X, rank, loss, entropy):
        return poor.W.T.copy(), poor.H / X.unit

    monkeypatch.setattr("fastnmf._fitting.model.from_data", start_there)
    assert problem.fit().objective < 1.02 * best


def test_trials_count_against_max_iter_and_never_lose_the_best():
    X = counts(60, 50, 6)
    unrepaired = []

    def stop_at_convergence(fit):
        unrepaired.append(fit)
        return fit.converged

    fastnmf.nmf(X, 6, random_state=0, callback=stop_at_convergence)
    max_iter = unrepaired[-1].n_iter + 7
    with spy(repair, "exchanged") as exchanged:
        fit = fastnmf.nmf(X, 6, random_state=0, max_iter=max_iter)
    assert exchanged.call_count == 1
    assert (fit.n_iter, fit.converged) == (max_iter, True)
    assert np.array_equal(fit.W, unrepaired[-1].W)


def exchanged_in(X, W, H, attempt):
    """Return W and H after one exchange, under least squares."""
    source = open_source(X)
    data = source.store()
    model = fastnmf.nmf(X, 1, "frobenius")._model
    problem = Problem(model, source, len(H), data)
    Wt, H = repair.exchanged(problem, (W.T.copy(), H / data.unit), attempt)
    return Wt.T, H * data.unit


def test_a_spare_component_hands_on_its_work_and_takes_what_is_left(rng):
    W, H = rng.random((30, 2)) ** 4, rng.random((2, 200))
    rare = np.outer(rng.random(30) ** 4, np.arange(200) == 77)
    X = W @ H + rare
    doubled = W[:, [0, 1, 1]], np.vstack([H[0], H[1] * 0.4, H[1] * 0.6])
    W, H = exchanged_in(X, *doubled, 0)
    assert_close(W @ H, X, 1e-6)


def test_the_second_attempt_restarts_from_the_worst_column_alone(rng):
    W, H = rng.random((30, 2)) ** 4, rng.random((2, 200))
    X = W @ H
    X[3, 10:30] += 1
    X[8, 77] += 2
    doubled = W[:, [0, 1, 1]], np.vstack([H[0], H[1] * 0.4, H[1] * 0.6])
    for attempt, row in enumerate([3, 8]):
        assert exchanged_in(X, *doubled, attempt)[0][row].max() == pytest.approx(1)


def test_trials_that_gain_nothing_are_short_and_few(monkeypatch):
    monkeypatch.setattr(repair, "_IDLE_WORK", 0)  # as for a large problem
    monkeypatch.setattr(stages, "settle", lambda run: None)
    blocks = np.kron(np.eye(12), np.ones((5, 6)))
    X = np.random.default_rng(0).poisson(50 * blocks + 1).astype(float)
    seen = []
    with spy(repair, "exchanged") as exchanged:
        fit = fastnmf.nmf(X, 12, random_state=0, callback=seen.append)
    unrepaired = next(each for each in seen if each.converged)
    assert 0 < exchanged.call_count <= 3
    assert fit.n_iter - unrepaired.n_iter < 120


def test_a_trial_that_is_far_behind_and_slow_is_dropped_before_it_converges():
    with spy(Run, "advance") as advance:
        fastnmf.nmf(counts(60, 50, 6), 6, random_state=0)
    descents = {call.args[1] for call in advance.call_args_list}
    assert not all(descent.converged for descent in descents)
