"""The default call ends within 1% of a fit that starts at the truth."""

import numpy as np
import planted
import pytest
import scipy.sparse
from helpers import drafting, matched_cosines, spy

from fastnmf._data.blocks import Blocks

kinds = pytest.mark.parametrize("make", planted.SMALL)


def assert_near(fit, best):
    assert fit.converged
    assert fit.objective < 1.01 * best


@kinds
@pytest.mark.parametrize("seed", range(3))
def test_dense_and_sparse_with_and_without_a_draft(make, seed):
    problem = make(np.random.default_rng(seed))
    best = problem.best()
    for X in problem.X, scipy.sparse.csr_array(problem.X):
        assert_near(problem.fit(X, random_state=seed), best)
        with drafting():
            assert_near(problem.fit(X, random_state=seed), best)


@kinds
def test_masked(make, rng):
    problem = make(rng)
    observed = rng.random(problem.X.shape) > 0.1
    best = problem.best(mask=observed)
    for X in problem.X, scipy.sparse.csr_array(problem.X):
        assert_near(problem.fit(X, mask=observed, random_state=0), best)


@kinds
def test_read_in_blocks(make, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("fastnmf._data.inputs._LARGE_MAP", 0)
    monkeypatch.setattr("fastnmf._data.streamed._BLOCK", 60 * 40)
    monkeypatch.setattr("fastnmf._data.streamed._SHORTEST_SIDE", 1)
    problem = make(rng)
    np.save(tmp_path / "X.npy", problem.X)
    with spy(Blocks, "close") as close:
        fit = problem.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), random_state=0)
    assert len(close.call_args.args[0].pool.cells) == 2
    assert_near(fit, problem.best())


@pytest.mark.parametrize("seed", range(3))
def test_the_swimmer(seed):
    problem = planted.swimmer()
    X = scipy.sparse.csc_array(problem.X)
    fit = problem.fit(X, random_state=seed)
    assert_near(fit, problem.fit(X, init=(problem.W, problem.H)).objective)
    assert matched_cosines(fit.W, problem.W).min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_component_in_many_sparse_columns(seed):
    problem = planted.rare_component(np.random.default_rng(seed))
    X = scipy.sparse.csc_array(problem.X)
    fit = problem.fit(X, random_state=seed)
    assert_near(fit, problem.fit(X, init=(problem.W, problem.H)).objective)
    assert matched_cosines(fit.W, problem.W).min() > 0.95
