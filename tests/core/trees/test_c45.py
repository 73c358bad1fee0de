import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from labelweave import C45, UserError
from labelweave.core.trees import induction
from labelweave.core.trees.features import prepare_features
from labelweave.core.trees.forest import Forest
from labelweave.core.trees.growth import grow
from labelweave.core.trees.induction import TreeSettings, fit_tree
from tests.core.trees.plain_c45 import PlainC45
from tests.samples import sparse_problem

NOMINAL = [1, 4, 7]


def mixed_table(seed, n=150, n_classes=3, missing=0.0):
    """Every kind of column that has a path of its own, and noisy classes that depend on them all."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [
            rng.normal(size=n).round(1),
            rng.choice([0, 3, 4, 90210], n),
            rng.random(n) < 0.2,
            rng.poisson(0.7, n),
            rng.random(n) < 0.8,
            rng.normal(size=n) * (rng.random(n) < 0.4),
            rng.choice([-2, -1, 0, 0, 0, 1], n),
            rng.integers(-1, 6, n),
            rng.integers(3, size=n) + 4e-6 * rng.integers(2, size=n),
            np.full(n, 5.0),
        ]
    )
    signal = np.sign(X - np.median(X, axis=0)) @ rng.normal(size=(X.shape[1], n_classes))
    y = (signal + rng.normal(size=signal.shape)).argmax(axis=1)
    X[:, ::2][rng.random((n, 5)) < missing] = np.nan
    X[:, 7][rng.random(n) < missing] = np.nan
    return X, np.unique(y, return_inverse=True)[1]


def assert_same_as_plain(X, y, new, weights=None, nominal=(), **settings):
    plain = PlainC45(nominal, **settings).fit(X, y, weights)
    expected = plain.predict_proba(new)
    for form in (np.asarray, sparse.csr_array):
        tree = C45(categorical_features=list(nominal), **settings).fit(form(X), y, weights)
        assert_allclose(tree.predict_proba(form(new)), expected, atol=1e-9)
        assert_array_equal(tree.predict(form(new)), expected.round(7).argmax(axis=1))
    return plain


@parametrize_with_checks([C45()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_quinlans_weather_table_gives_his_tree():
    sunny, overcast, rain = range(3)
    days = [
        (sunny, 85, 85, 0, "no"), (sunny, 80, 90, 1, "no"), (overcast, 83, 86, 0, "yes"),
        (rain, 70, 96, 0, "yes"), (rain, 68, 80, 0, "yes"), (rain, 65, 70, 1, "no"),
        (overcast, 64, 65, 1, "yes"), (sunny, 72, 95, 0, "no"), (sunny, 69, 70, 0, "yes"),
        (rain, 75, 80, 0, "yes"), (sunny, 75, 70, 1, "yes"), (overcast, 72, 90, 1, "yes"),
        (overcast, 81, 75, 0, "yes"), (rain, 71, 91, 1, "no"),
    ]  # fmt: skip
    tree = C45(categorical_features=[0, 3]).fit([day[:4] for day in days], [day[4] for day in days])
    assert tree.n_leaves_ == 5
    # The cut between 70 and 85 is lowered to 75, which another day has.
    assert tree.predict([[sunny, 70, 75, 0], [sunny, 70, 76, 0]]).tolist() == ["yes", "no"]
    # Without an outlook, each branch answers for its share of the 14 days. An unseen one gets all 14.
    odd = [[np.nan, 70, 90, 0], [np.nan, 70, 90, 1], [7, 70, 90, 1], [sunny, 70, np.nan, 0]]
    assert_allclose(tree.predict_proba(odd)[:, 1], [9 / 14, 4 / 14, 9 / 14, 2 / 5])


@given(
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([2, 3, 12]),
    missing=st.sampled_from([0, 0.15]),
    weighted=st.booleans(),
    min_leaf=st.sampled_from([1, 2, 5]),
    prune=st.booleans(),
    subtree_raising=st.booleans(),
)
def test_equals_plain_c45_on_mixed_columns(seed, n_classes, missing, weighted, **settings):
    X, y = mixed_table(seed, n_classes=n_classes, missing=missing)
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if weighted else None
    new = mixed_table(seed + 1, missing=0.1)[0]
    new[::9, 1] = 17
    plain = assert_same_as_plain(X, y, np.vstack([X, new]), weights, NOMINAL, **settings)
    assert plain.root.children


@pytest.mark.parametrize("n", [1, 2, 4, 7, 20])
@given(seed=st.integers(0, 10**6), missing=st.sampled_from([0, 0.8]), width=st.integers(1, 10))
def test_equals_plain_c45_on_tiny_tables(n, seed, missing, width):
    X, y = mixed_table(seed, n, missing=missing)
    nominal = [column for column in NOMINAL if column < width]
    assert_same_as_plain(X[:, :width], y, X[:, :width], nominal=nominal, min_leaf=1)


@pytest.mark.parametrize("values", ["presence", "counts", "signed"])
@pytest.mark.parametrize("missing", [0, 0.02])
def test_equals_plain_c45_on_deep_sparse_trees_with_raising(values, missing):
    rng = np.random.default_rng(0)
    present = rng.random((400, 24)) < np.geomspace(0.25, 0.02, 24)
    y = (present @ rng.normal(size=(24, 4)) + rng.normal(size=(400, 4)) * 0.7).argmax(axis=1)
    amounts = {
        "presence": 1.0,
        "counts": rng.geometric(0.6, present.shape),
        "signed": rng.normal(0.7, 1, present.shape),
    }
    X = np.where(rng.random(present.shape) < missing, np.nan, present * amounts[values])
    assert assert_same_as_plain(X, y, X).raises > 0


def test_past_its_allowance_pruning_only_skips_the_second_pass(monkeypatch):
    X, Y = sparse_problem(500, d=30, q=3, noise=0.8)
    X, y = X.toarray(), Y @ [1, 2, 4]
    thorough = C45().fit(X, y)
    monkeypatch.setattr(induction, "FREE_STEPS", 0)
    monkeypatch.setattr(induction, "STEPS_PER_ROW", 0)
    monkeypatch.setattr(PlainC45, "prunes_again", False)
    assert_same_as_plain(X, y, X)
    assert C45().fit(X, y).n_leaves_ > thorough.n_leaves_


def test_a_column_of_identifiers_stays_out_of_the_mean_gain():
    X, y = mixed_table(0, n=90)
    X[:, 1] = np.arange(90) // 3
    assert_same_as_plain(X, y, X, nominal=NOMINAL)


def test_whole_weights_are_repeated_rows():
    X, y = mixed_table(1)
    repeats = np.bincount(np.random.default_rng(0).integers(len(y), size=len(y)), minlength=len(y))
    features = prepare_features(X, np.zeros(X.shape[1], dtype=bool))
    weighted = Forest.of([fit_tree(features, y, 3, TreeSettings(), repeats)])
    repeated = C45().fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert repeated.n_leaves_ > 3
    assert_allclose(weighted.probabilities(X[repeats > 0], 3), repeated.predict_proba(X[repeats > 0]))


def test_a_tree_thousands_of_levels_deep_needs_no_recursion():
    y = np.arange(1500).repeat(3)
    X = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), y)))
    assert_array_equal(C45().fit(X, y).predict(X), y)


@pytest.mark.filterwarnings("ignore:invalid value encountered in reduce")  # scikit-learn sums X to check it
def test_extreme_values_are_split_apart():
    X = np.array([[-1.7e308], [-1.7e308], [1e308], [1e308], [1.7e308], [1.7e308]]).repeat(3, axis=0)
    y = np.arange(3).repeat(6)
    assert_array_equal(C45().fit(X, y).predict(X), y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_tiny_units_give_the_same_tree(form):
    X, y = mixed_table(3)
    X = np.delete(X, 1, axis=1).round(1)
    tree = C45().fit(form(X * 2.0**-40), y)
    assert tree.n_leaves_ > 3
    assert_allclose(tree.predict_proba(form(X * 2.0**-40)), C45().fit(X, y).predict_proba(X))


def test_features_from_another_process_compile_nothing_new():
    X, y = mixed_table(2)
    features = prepare_features(X, np.zeros(X.shape[1], dtype=bool))
    fit_tree(features, y, 3, TreeSettings())
    before = len(grow.signatures)
    fit_tree(pickle.loads(pickle.dumps(features)), y, 3, TreeSettings())
    fit_tree(prepare_features(sparse.csr_array(X), np.zeros(X.shape[1], dtype=bool)), y, 3, TreeSettings())
    assert len(grow.signatures) == before


@pytest.mark.parametrize("chosen", [[10], [-1], [True, False], ["colour"], [0.5]])
def test_wrong_categorical_features_are_named(chosen):
    with pytest.raises(UserError, match="categorical_features must be column numbers from 0 to 9"):
        C45(categorical_features=chosen).fit(*mixed_table(0))
