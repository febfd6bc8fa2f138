"""The start from the data, the named starts, and a given one."""

import numpy as np
import planted
import pytest
from helpers import assert_close, counts, start_for

import fastnmf
from fastnmf._data import open_source
from fastnmf._fitting import starts
from fastnmf._steps.losses import KL


def objective_at_start(problem, **options):
    return problem.fit(max_iter=1, tol=0, random_state=0, **options).history[0]


@pytest.mark.parametrize(
    "make", [planted.row_in_other_units, planted.column_in_other_units, planted.baseline_nsnmf]
)
def test_the_start_from_the_data_is_near_the_best_already(make):
    for seed in range(6):
        problem = make(np.random.default_rng(seed))
        assert objective_at_start(problem) < 1.05 * problem.best()


def test_the_start_fills_in_many_missing_entries(rng):
    problem = planted.baseline_frobenius(rng)
    observed = rng.random(problem.X.shape) > 0.4
    assert objective_at_start(problem, mask=observed) < 1.03 * problem.best(mask=observed)


def test_a_slight_smoothing_starts_as_plain_nmf_does(rng):
    problem = planted.heavy_columns(rng)
    slight = objective_at_start(problem._replace(theta=1e-9))
    assert slight == pytest.approx(objective_at_start(problem), 1e-2)


@pytest.mark.parametrize(("X", "most"), [(counts(30, 2000), 4), (np.eye(30), 1.5)])
def test_a_nearly_empty_row_gets_no_great_weight(X, most):
    X = np.vstack([np.full(X.shape[1], 1e-9), X])
    rows, _ = KL.weights(open_source(X).store())
    assert rows[0] == rows.max() < most * np.median(rows)


@pytest.mark.parametrize("name", starts.NAMED)
def test_a_named_start_has_the_total_of_x_and_no_entry_near_zero(name):
    X = open_source(counts()).store()
    Wt, H = starts.NAMED[name](X, 4, starts.RunSeed(0, 0))
    assert (Wt.T @ H).sum() == pytest.approx(X.total)
    assert min(Wt.min() / Wt.mean(), H.min() / H.mean()) > 1e-3


@pytest.mark.parametrize("scales", [(1e100, 1e-100), (1e-100, 1e100), (1, 1e100), (1, 1e-100)])
def test_a_given_start_may_have_any_scale(scales):
    X = counts().astype(np.float32)
    W, H = start_for(X, 3)
    options = {"solver": "mu", "max_iter": 10, "tol": 0}
    fit = fastnmf.nmf(X, 3, init=(scales[0] * W, scales[1] * H), **options)
    assert_close(fit.reconstruct(), fastnmf.nmf(X, 3, init=(W, H), **options).reconstruct(), 1e-4)
