import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeClassifier

import labelweave
from labelweave import C45, BinaryRelevance, CCkEL, UserError
from tests.samples import dense_problem, sparse_problem

ENSEMBLES = (
    "BinaryRelevance", "LabelPowerset", "RAkEL", "CCkEL",
    "ClassifierChain", "ECC", "COCOA", "ECCRU", "LDAMLIMB",
)  # fmt: skip


@pytest.mark.parametrize("estimator", [C45(confidence=0.1, min_leaf=4), LogisticRegression(), GaussianNB()])
def test_binary_relevance_is_one_model_for_each_label(estimator):
    X, Y = sparse_problem()
    expected = [estimator.fit(X.toarray(), y).predict_proba(X.toarray())[:, 1] for y in Y.T]
    assert_allclose(BinaryRelevance(estimator).fit(X, Y).predict_proba(X), np.transpose(expected), atol=1e-6)


def test_a_classifier_without_probabilities_keeps_its_decisions():
    X, Y = dense_problem()
    fitted = BinaryRelevance(RidgeClassifier()).fit(X, Y)
    assert not hasattr(fitted, "predict_proba")
    assert_array_equal(fitted.predict(X), np.transpose([RidgeClassifier().fit(X, y).predict(X) for y in Y.T]))


@pytest.mark.parametrize("name", ENSEMBLES)
def test_the_seed_reaches_a_users_classifier_and_constant_labels_need_none(name):
    X, Y = dense_problem(80)
    Y[:, 0], Y[:, 1] = 0, 1
    estimator = make_pipeline(ExtraTreeClassifier(max_depth=2))
    first, again, other = (
        getattr(labelweave, name)(estimator, random_state=seed, n_jobs=jobs).fit(X, Y).predict_all(X)
        for seed, jobs in [(0, 1), (0, 2), (1, 1)]
    )
    assert_array_equal(first.scores, again.scores)
    assert not np.array_equal(first.scores, other.scores)
    assert_array_equal(first.labels[:, :2], Y[:, :2])


@pytest.mark.parametrize("name", ENSEMBLES)
def test_nominal_columns_and_gaps_reach_the_trees(name):
    codes = np.tile(np.arange(8.0), 30)
    X, Y = np.column_stack([codes, np.full(240, np.nan)]), np.column_stack([codes % 2, codes % 4 == 0])
    fitted = getattr(labelweave, name)(categorical_features=[0], random_state=0).fit(X, Y)
    assert fitted.feature_view == "tree"
    assert_array_equal(fitted.predict(X), Y)
    # Unseen codes are all alike, whichever codes they lie between.
    unseen = fitted.predict_scores([[-1, 0], [2.5, 0], [99, 0]])
    assert_array_equal(unseen, unseen[[0, 0, 0]])


def test_codes_are_not_given_to_a_classifier_that_takes_them_for_amounts():
    ensemble = CCkEL(LogisticRegression(), categorical_features=[0])
    assert ensemble.feature_view == "scaled"
    with pytest.raises(UserError, match="One-hot encode"):
        ensemble.fit(*dense_problem())


def test_the_default_tree_can_be_set_by_name():
    X, Y = dense_problem()
    stumps = BinaryRelevance().set_params(estimator__min_leaf=200).fit(X, Y)
    assert_allclose(stumps.predict_proba(X[:1])[0], Y.mean(axis=0))


def test_many_rows_are_predicted_in_blocks_and_in_order():
    X, Y = sparse_problem(100)
    fitted, rows = CCkEL(n_jobs=2).fit(X, Y), np.random.default_rng(0).integers(100, size=9000)
    assert_array_equal(fitted.predict_scores(X[rows]), fitted.predict_scores(X)[rows])
