import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from labelweave import LLSF, UserError, read_dataset
from labelweave.data.model import fit_model
from tests.data.tables import tickets
from tests.samples import dense_problem


@pytest.mark.parametrize("call", ["predict", "predict_all", "predict_scores", "decision_function"])
def test_a_nan_score_is_an_error(call):
    X, Y = dense_problem()
    model = LLSF().fit(X, Y)
    model.intercept_[1] = np.nan
    with pytest.raises(UserError, match="NaN"):
        getattr(model, call)(X)


def test_a_nan_score_from_a_users_estimator_is_an_error():
    model = fit_model(read_dataset(tickets(), "tags"), RidgeClassifier())
    model.estimator.intercept_[1] = np.nan
    with pytest.raises(UserError, match="NaN"):
        model.predict(tickets())
