import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier

from labelweave import MLROS, MLSMOTE, MLTSVM, BinaryRelevance, Resampled
from tests.samples import dense_problem


def test_the_default_is_binary_relevance_on_resampled_rows_with_nominal_columns_passed_on():
    X, Y = dense_problem()
    X[:, 0], X[::9, 1] = np.digitize(X[:, 0], [-1, 0, 1]), np.nan
    model = Resampled("mlsmote", categorical_features=[0], random_state=3).fit(X, Y)
    more = MLSMOTE(categorical_features=[0], random_state=3).fit_resample(X, Y)
    expected = BinaryRelevance(categorical_features=[0]).fit(*more)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.feature_view == "tree"
    assert model.training_summary()["notes"][0] == f"Resampling turned 200 training rows into {len(more[1])}."


@pytest.mark.parametrize("estimator", [MLTSVM(), RidgeClassifier()], ids=repr)
def test_a_given_sampler_and_estimator_keep_their_own_settings(estimator):
    X, Y = dense_problem()
    sampler = MLROS(share=0.05, random_state=1)
    model = Resampled(sampler, estimator, random_state=2).fit(X, Y)
    expected = estimator.fit(*sampler.fit_resample(X, Y))
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X))
    assert model.feature_view == "scaled" and not hasattr(model, "predict_proba")


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize("q", [1, 3])
def test_a_forest_gives_one_probability_for_each_label(q):
    X, Y = dense_problem(60, q=q)
    model = Resampled(estimator=RandomForestClassifier(3, bootstrap=False), random_state=0).fit(X, Y)
    np.testing.assert_array_equal(model.predict_proba(X), Y)


def test_nested_settings_reach_the_default_parts():
    settings = {"sampler__share": 0.25, "sampler": "mlrus", "estimator__estimator__confidence": 0.1}
    model = Resampled().set_params(**settings).fit(*dense_problem())
    assert model.n_resampled_rows_ == 150
    assert model.estimator_.estimator.confidence == 0.1
