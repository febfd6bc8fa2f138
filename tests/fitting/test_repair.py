"""Leaving a poor optimum, and the calls that ask for no such thing."""

import numpy as np
import planted
import pytest
from helpers import counts, drafting, spy, start_for

import fastnmf
from fastnmf._fitting import repair, stages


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
