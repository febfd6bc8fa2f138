import inspect
import pickle
import re
import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import assert_close, assert_identical, counts, run_python, start_for
from scipy.special import kl_div
from sklearn import decomposition, exceptions
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

import fastnmf
from fastnmf.estimators import LNMF, NMF, NMFSC, NNSC, NSNMF, SNMF, MinVol, SqrtMinVol

X = counts(30, 12)
KL = {"beta_loss": "kullback-leibler", "solver": "accelerated"}
PAIRS = [
    (
        NMF(**KL, l1_components=0.01, l1_encoding=0.02, l2_components=0.03, l2_encoding=0.04),
        fastnmf.nmf,
        {"l1_w": 0.01, "l1_h": 0.02, "l2_w": 0.03, "l2_h": 0.04, "init": "nndsvd"},
    ),
    (NMF(beta_loss=1, solver="mu", init="random"), fastnmf.nmf, {"solver": "mu"}),
    (NMF(init="nndsvda"), fastnmf.nmf, {"loss": "frobenius", "init": "nndsvd"}),
    (NMF(n_init=2), fastnmf.nmf, {"loss": "frobenius", "n_init": 2}),
    (NSNMF(theta=0.3, init="snpa"), fastnmf.nsnmf, {"theta": 0.3, "init": "snpa"}),
    (LNMF(refit=False), fastnmf.lnmf, {"refit": False}),
    (SNMF(alpha=0.3), fastnmf.snmf, {"alpha": 0.3}),
    (NNSC(alpha=2), fastnmf.nnsc, {"alpha": 2}),
    (NMFSC(sparseness_components=0.4), fastnmf.nmfsc, {"sparseness_w": 0.4}),
    (NMFSC(sparseness_encoding=0.4), fastnmf.nmfsc, {"sparseness_h": 0.4}),
    (MinVol(constraint="sum=1"), fastnmf.minvol, {"constraint": "sum=1"}),
    (SqrtMinVol(lam=0.5), fastnmf.sqrt_minvol, {"lam": 0.5}),
]
FUNCTIONS = {type(model): function for model, function, _ in PAIRS}


def expected_failures(model):
    if getattr(model, "sparseness_encoding", None) is None:
        return {}
    return {"check_methods_subset_invariance": "the constraint is on a norm across samples"}


CHECKS = estimator_checks.parametrize_with_checks(
    [cls(2) for cls in FUNCTIONS] + [NMF(), NMF(2, **KL), NMFSC(2, sparseness_encoding=0.3)],
    expected_failed_checks=expected_failures,
)


# scikit-learn 1.6 gives its cases as a generator, which pytest deprecates.
@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", [NSNMF, NNSC])  # fit_transform takes a different route in each
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_names_and_set_output(cls, check):
    getattr(estimator_checks, check)(cls.__name__, cls(2))


@pytest.mark.parametrize(("model", "function", "keywords"), PAIRS)
def test_is_the_function_transposed(model, function, keywords):
    shared = {"max_iter": 30, "tol": 0, "random_state": 1}
    model = clone(model).set_params(n_components=3, **shared).fit(X)
    model = pickle.loads(pickle.dumps(model))
    fit, new = function(X.T, 3, **keywords, **shared), counts(7, 12, seed=1)
    assert_identical(model.fit_, fit)
    assert (model.fit_.params, model.n_iter_, model.n_components_) == (fit.params, 30, 3)
    assert np.array_equal(model.components_, fit.W.T)
    assert np.array_equal(model.transform(new), fit.transform(new.T).T)
    assert_close(model.inverse_transform(fit.H.T), fit.reconstruct().T, 1e-14)
    assert model.score(new) == fit.score(new.T)


@pytest.mark.parametrize("cls", [cls for cls in FUNCTIONS if cls is not NMF])
def test_has_the_parameters_of_its_function(cls):
    ours = cls().get_params()
    for parameter in list(inspect.signature(FUNCTIONS[cls]).parameters.values())[2:-1]:
        name = re.sub("_h$", "_encoding", re.sub("_w$", "_components", parameter.name))
        assert ours[name] == parameter.default


def test_nmf_has_scikit_learns_defaults():
    assert decomposition.NMF().get_params().items() <= NMF().get_params().items()


@pytest.mark.parametrize("loss", [{}, {"beta_loss": "kullback-leibler", "solver": "mu"}])
def test_a_script_gets_scikit_learns_answer(loss):
    W, H = start_for(X, 3)
    ours, theirs = (
        cls(init="custom", max_iter=5000, tol=1e-7, **loss) for cls in (NMF, decomposition.NMF)
    )
    Y, expected = (
        model.fit_transform(X, W=W.copy(), H=H.copy()) @ model.components_
        for model in (ours, theirs)
    )
    assert_close(Y, expected, 1e-2)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=1e-3)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_a_custom_start_is_not_swapped():
    square, (W, H) = X[:3, :3], start_for(X[:3, :3], 3)
    model = NSNMF(init="custom", max_iter=1, tol=0).fit(square, W=W, H=H)
    assert_identical(model.fit_, fastnmf.nsnmf(square.T, 3, init=(H.T, W.T), max_iter=1, tol=0))


@pytest.mark.parametrize("n_components", ["auto", None])
def test_the_default_rank_is_the_number_of_features(n_components):
    model = NMF(n_components, max_iter=5, tol=0, random_state=0).fit(X[:5])
    fit = fastnmf.nmf(X[:5].T, 12, "frobenius", init="random", max_iter=5, tol=0, random_state=0)
    assert_identical(model.fit_, fit)


@pytest.mark.parametrize("penalty", [0, 0.1])
@pytest.mark.parametrize("loss", [{}, KL])
def test_reconstruction_err_leaves_out_penalties_and_missing_entries(loss, penalty, dtype, rng):
    masked = np.ma.array(X, dtype, mask=rng.random(X.shape) < 0.1)
    model = NMF(2, l1_encoding=penalty, tol=0, **loss)
    Y = model.fit_transform(masked) @ model.components_
    terms = 2 * kl_div(X, Y) if loss else (X - Y) ** 2
    assert model.reconstruction_err_ == pytest.approx(terms[~masked.mask].sum() ** 0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "start", "message"),
    [
        (NMF(alpha_W=0.1), {}, "alpha_W=0.1 .* l1_encoding"),
        (NMF(alpha_H=0.1), {}, "alpha_H=0.1 .* l1_components"),
        (NMF(l1_ratio=0.5), {}, "l1_ratio=0.5 .* l1_encoding"),
        (NMF(beta_loss="itakura-saito", solver="mu"), {}, "beta_loss=.* 'kullback-leibler'"),
        (NMF(beta_loss=1), {}, "solver='cd' .* 'accelerated'"),
        (NMF(l1_encoding=-1), {}, "^l1_encoding must"),
        (NMF(0), {}, "^n_components must"),
        (NMFSC(sparseness_components=2), {}, "^sparseness_components must"),
        (NSNMF(2, init=start_for(X, 2)), {}, "^init must"),
        (NMF(2), {"H": np.ones((2, 12))}, 'set init="custom"'),
        (NMF(2, init="custom"), {"H": np.ones((2, 12))}, "both W and H"),
        (NMF(init="custom"), {"W": X[:, :2], "H": X[:2, :5]}, r"^H must have shape \(2, 12\)"),
    ],
)
def test_errors_name_the_argument(model, start, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, **start)
    with pytest.raises(exceptions.NotFittedError):
        model.transform(X)


@pytest.mark.parametrize(("name", "value"), [("shuffle", True), ("solver", "mu")])
def test_a_different_path_is_announced_and_ends_at_the_same_answer(name, value):
    options = {name: value, "max_iter": 5000, "tol": 1e-8, "random_state": 0}
    with pytest.warns(UserWarning, match=f"{name}={value!r}"):
        ours = NMF(2, **options).fit(X)
    theirs = decomposition.NMF(2, **options).fit(X)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=1e-4)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array, pd.DataFrame])
def test_a_bad_entry_is_located_in_the_callers_orientation(container):
    bad = X.copy()
    bad[20, 3] = -1
    for call in (NMF(2).fit, NMF(2).fit(X).transform):
        with pytest.raises(ValueError, match=r"X\[20, 3\] is negative"):
            call(container(bad))


@pytest.mark.parametrize("category", [fastnmf.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_one_convergence_warning_of_both_kinds(category):
    with pytest.warns(category, match="max_iter") as caught:
        NMF(3, max_iter=2).fit(X)
    assert len(caught) == 1


def test_a_mask_is_honoured_or_refused(rng):
    hidden = rng.random(X.shape) < 0.2
    masked = np.ma.array(np.where(hidden, np.nan, X), mask=hidden)
    model = NSNMF(3, random_state=0).fit(masked)
    assert_identical(model.fit_, fastnmf.nsnmf(X.T, 3, mask=~hidden.T, random_state=0))
    assert np.array_equal(model.transform(masked).T, model.fit_.transform(X.T, mask=~hidden.T))
    with pytest.raises(ValueError, match="cannot take a mask"):
        NNSC(3).fit(np.ma.array(X, mask=hidden))


def test_sparse_input_is_not_densified():
    sparse = scipy.sparse.eye_array(5000, 4000, dtype=np.float32, format="csr")
    model = NMF(2, l1_encoding=0.01, max_iter=3, tol=0)
    tracemalloc.start()
    try:
        encoding = model.fit(sparse).transform(sparse)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * 4000
    assert encoding.dtype == np.float32


def test_labels_reach_the_fit():
    frame = pd.DataFrame(X).add_prefix("gene").add_prefix("cell", axis=0)
    fit = NMF(2).fit(frame).fit_
    assert (list(fit.row_labels), list(fit.column_labels)) == (list(frame), list(frame.index))


def test_grid_search_by_score():
    search = GridSearchCV(NSNMF(3, random_state=0), {"theta": [0.9, 0.0]}, cv=2).fit(X)
    assert search.best_params_ == {"theta": 0.0}


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["search"].best_params_["nsnmf__n_components"] == 4
    assert names["search"].best_score_ > 0.8


def test_import_without_scikit_learn_names_the_install_command():
    done = run_python("import sys; sys.modules['sklearn'] = None; import fastnmf.estimators")
    assert 'pip install "fastnmf[sklearn]"' in done.stderr


@pytest.mark.parametrize("kind", ["anndata", "numbers"])
def test_features_are_matched_by_name(kind):
    if kind == "anndata":
        data = anndata.AnnData(X.astype(float))
        backwards = data[:, ::-1].copy()
    else:
        data = pd.DataFrame(X, columns=range(400, 412))
        backwards = data.iloc[:, ::-1]
    model = NSNMF(3, random_state=0).fit(data)
    assert np.array_equal(model.transform(backwards), model.transform(data))
    assert model.score(backwards) == model.score(data)


def test_a_failed_fit_leaves_the_last_one_whole():
    frame = pd.DataFrame(X).add_prefix("gene")
    model = NMF(2).fit(frame)
    expected = model.transform(frame)
    with pytest.raises(ValueError, match="Negative"):
        model.fit(-X[:, :5])
    assert (model.n_features_in_, list(model.feature_names_in_)) == (12, list(frame))
    assert np.array_equal(model.transform(frame), expected)


def test_a_matrix_is_refused_with_its_remedy():
    with pytest.raises(TypeError, match=r"samples x features: pass matrix\.X\.T"):
        NMF(2).fit(fastnmf.Matrix(X.T))
