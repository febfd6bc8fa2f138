import inspect
import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr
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
        {"l1_w": 0.01, "l1_h": 0.02, "l2_w": 0.03, "l2_h": 0.04},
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


@estimator_checks.parametrize_with_checks(
    [cls(2) for cls in FUNCTIONS] + [NMF(), NMF(2, **KL), NMFSC(2, sparseness_encoding=0.3)],
    expected_failed_checks=expected_failures,
)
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
    H = fit.transform(new.T)
    assert np.array_equal(getattr(model, "sparse_encoding", model.transform)(new), H.T)
    assert_close(model.transform(new) @ model.components_, fit.reconstruct(H).T, 1e-14)
    assert_close(model.inverse_transform(model.transform(new)), fit.reconstruct(H).T, 1e-14)
    assert model.score(new) == fit.score(new.T)


@pytest.mark.parametrize("cls", [cls for cls in FUNCTIONS if cls is not NMF])
def test_has_the_parameters_of_its_function(cls):
    ours = cls().get_params()
    for parameter in list(inspect.signature(FUNCTIONS[cls]).parameters.values())[2:-1]:
        name = re.sub("_h$", "_encoding", re.sub("_w$", "_components", parameter.name))
        assert ours[name] == parameter.default


def test_nmf_has_scikit_learns_defaults_but_the_functions_stop():
    expected = decomposition.NMF().get_params() | {"max_iter": None, "tol": None}
    assert expected.items() <= NMF().get_params().items()


@pytest.mark.parametrize("loss", [{}, KL, KL | {"solver": "mu"}])
def test_nmf_by_default_is_its_function_by_default(loss):
    keywords = {"solver": loss["solver"]} if loss else {"loss": "frobenius"}
    fit = fastnmf.nmf(X.T, 4, random_state=0, **keywords)
    assert_identical(NMF(4, random_state=0, **loss).fit(X).fit_, fit)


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
    fit = fastnmf.nmf(X[:5].T, 12, "frobenius", max_iter=5, tol=0, random_state=0)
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
        (NMF(l1_ratio=2), {}, "^l1_ratio must"),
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
    H = model.fit_.transform(X.T, mask=~hidden.T)
    assert np.array_equal(model.sparse_encoding(masked), H.T)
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


@pytest.mark.parametrize("kind", ["anndata", "numbers", "default numbers", "xarray"])
def test_features_are_matched_by_name(kind, request):
    if kind == "anndata":
        data = request.getfixturevalue("anndata").AnnData(X)
        backwards = data[:, ::-1].copy()
    elif kind == "xarray":
        data = xr.DataArray(pd.DataFrame(X).add_prefix("gene"))
        backwards = data[:, ::-1]
    else:
        data = pd.DataFrame(X, columns=range(400, 412) if kind == "numbers" else None)
        backwards = data.iloc[:, ::-1]
    model = NSNMF(3, random_state=0).fit(data)
    assert np.array_equal(model.transform(backwards), model.transform(data))
    assert model.score(backwards) == model.score(data)


def test_a_slice_of_default_numbers_is_not_matched_by_position():
    frame = pd.DataFrame(X)
    model = NMF(2).fit(frame.iloc[:, :10])
    with pytest.raises(ValueError, match="X lacks 2 of the 10 features"):
        model.transform(frame.iloc[:, 2:])


def test_polars_in_and_out():
    frame = pl.DataFrame(X, [f"gene{i}" for i in range(12)])
    model = NMF(2, random_state=0).set_output(transform="polars")
    encoding = model.fit_transform(frame)
    assert list(model.feature_names_in_) == list(model.fit_.row_labels) == frame.columns
    expected = model.inverse_transform(encoding.to_numpy())
    assert np.array_equal(model.inverse_transform(encoding[["nmf1", "nmf0"]]), expected)


def test_a_custom_start_is_matched_by_name():
    frame = pd.DataFrame(X).add_prefix("gene").add_prefix("cell", axis=0)
    W, H = start_for(X, 3)
    model = NMF(init="custom", max_iter=2, tol=0)
    expected = model.fit(frame, W=W, H=H).fit_
    W = pd.DataFrame(W, frame.index, list("abc"))
    H = pd.DataFrame(H, list("abc"), frame.columns)
    assert_identical(model.fit(frame, W=W.iloc[::-1, ::-1], H=H.iloc[:, ::-1]).fit_, expected)


def test_the_product_of_nsnmf_is_its_reconstruction(dtype):
    model = NSNMF(3, random_state=0)
    encoding = model.fit_transform(X.astype(dtype))
    assert encoding.dtype == dtype
    assert_close(encoding @ model.components_, model.fit_.reconstruct().T, 1e-6)
    assert np.array_equal(model.components_, model.fit_.W.T)
    sparse = model.sparse_encoding(X)
    assert_close(sparse, model.fit_.H.T, 0.02)
    assert np.mean(sparse == 0) > 0.2 > np.mean(encoding == 0)


@pytest.mark.parametrize(
    "model",
    [
        NMF(),
        NMF(**KL),
        NMF(l1_components=0.1, l1_encoding=0.02),
        NSNMF(),
        LNMF(),
        SNMF(),
        NNSC(),
        NMFSC(sparseness_components=0.4),
    ],
    ids=repr,
)
def test_components_can_be_rescaled_and_reordered(model):
    model = clone(model).set_params(n_components=3, max_iter=30, tol=0, random_state=0).fit(X)
    encoding = model.transform(X)
    score = model.score(X)
    product = model.inverse_transform(encoding)
    model.components_ /= 2
    assert np.array_equal(model.fit_.W.T, 2 * model.components_)
    assert_close(model.transform(X), 2 * encoding, 1e-6)
    model.components_ = model.components_[::-1] * [[2], [20], [200]]
    assert_close(model.transform(X) * [1, 10, 100], encoding[:, ::-1], 1e-3)
    assert_close(model.inverse_transform(model.transform(X)), product, 1e-3)
    assert model.score(X) == pytest.approx(score, 1e-4)


@pytest.mark.parametrize("loss", [{}, {"beta_loss": "kullback-leibler", "solver": "mu"}])
def test_assigned_components_give_scikit_learns_encoding(loss, rng):
    components = rng.random((4, 12))
    components[2] = 0
    ours = NMF(2, max_iter=5, tol=0, **loss).fit(X)
    theirs = decomposition.NMF(max_iter=3000, tol=0, random_state=0, **loss).fit(X[:3])
    ours.components_ = theirs.components_ = components
    assert_close(ours.transform(X) @ components, theirs.transform(X) @ components, 5e-3)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_assigned_endmembers_keep_their_scale():
    model = MinVol(2, constraint="sum=1", max_iter=5, tol=0).fit(X)
    model.components_ = X[:2]
    assert_close(model.transform([0.25 * X[0] + 0.75 * X[1]]), [[0.25, 0.75]], 1e-6)


def test_bad_components_are_named():
    model = NMF(2).fit(X)
    model.components_[1, 4] = -1
    with pytest.raises(ValueError, match=r"components_\[1, 4\] is negative"):
        model.transform(X)
    model.components_ = X[:2, :5]
    with pytest.raises(ValueError, match=r"components_ must have shape \(2, 12\)"):
        model.score(X)


def test_the_remedy_for_nan_is_one_that_an_estimator_takes():
    holed = X.copy()
    holed[20, 3] = np.nan
    with pytest.raises(ValueError, match=r"^X\[20, 3\] is NaN: .* with a masked array$"):
        NMF(2).fit(holed)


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
