import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MultiLabelBinarizer
from sklearn.svm import LinearSVC

from labelweave import LLSF, Tagger, UserError, Weave, load_model

TEXTS = ["card was declined", "app crashes", "card page crashes", "hello there"] * 6
TAGS = [["billing"], ["bug"], ["billing", "bug"], []] * 6
Y = MultiLabelBinarizer().fit_transform(TAGS)


@pytest.fixture(scope="module")
def tagger():
    return Tagger("llsf").fit(TEXTS, TAGS)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (list(map(set, TAGS)), TAGS),
        (pd.Series(list(map("|".join, TAGS)), index=range(50, 74)), TAGS),
        ([[7], [3], [3, 7], []] * 6, [[7], [3], [3, 7], []] * 6),
        (Y.tolist(), Y.tolist()),
        (pd.DataFrame(Y, columns=["billing", "bug"]), Y.tolist()),
    ],
)
def test_tags_come_out_as_they_went_in(y, expected):
    assert Tagger("llsf").fit(TEXTS, y).predict(pd.Series(TEXTS)).tolist() == expected


def test_nan_in_a_matrix_is_unknown_and_other_numbers_are_refused():
    gappy = np.where(np.arange(24)[:, None] < [0, 8], np.nan, Y)
    fitted = Tagger(Weave(defer=0)).fit(TEXTS, gappy)
    assert fitted.model_.summary["label_counts"] == [12, 8] and fitted.predict(TEXTS).shape == Y.shape
    for y in (0.9 * Y, 2 * Y - 1):
        with pytest.raises(UserError, match="0 and 1"):
            Tagger("llsf").fit(TEXTS, y)


def test_rows_with_one_text_and_different_tags_stay_apart():
    assert (
        Tagger("llsf").fit(["a b", "a b", "c d"] * 4, [["x"], ["y"], ["z"]] * 4).model_.summary["rows"] == 12
    )


def test_the_score_is_micro_f1_and_an_unseen_tag_is_a_miss(tagger):
    truth = [["billing", "new"], ["billing"], ["bug"], []]
    binarize = MultiLabelBinarizer().fit(truth).transform
    assert tagger.score(TEXTS[:4], truth) == pytest.approx(
        f1_score(binarize(truth), binarize(TAGS[:4]), average="micro")
    )


def test_it_works_in_cross_validation_and_a_search():
    found = cross_validate(Tagger("llsf"), TEXTS, TAGS, cv=2, scoring=Tagger.metrics, error_score="raise")
    assert found["test_micro_f1"].tolist() == [1, 1]
    assert cross_val_predict(Tagger("llsf"), TEXTS, TAGS, cv=2).tolist() == TAGS
    search = GridSearchCV(Tagger("llsf"), {"method__eta": [1e6, 1e-3]}, cv=2, scoring="f1_micro").fit(
        TEXTS, Y
    )
    assert search.best_params_ == {"method__eta": 1e-3} and search.best_score_ == 1


def test_a_frame_is_read_without_the_column_that_y_came_from():
    frame = pd.DataFrame({"size": [1.5, 9.5] * 8, "topic": ["small", "large"] * 8})
    fitted = Tagger(LLSF()).fit(frame, frame.topic)
    assert fitted.model_.feature_names == ["size"]
    assert fitted.predict(pd.DataFrame({"size": [9.0]})).tolist() == [["large"]]


def test_it_survives_a_pickle_and_its_model_can_be_saved(tagger, tmp_path):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(tagger)).predict_scores(TEXTS), tagger.predict_scores(TEXTS)
    )
    tagger.model_.save(tmp_path / "m")
    assert load_model(tmp_path / "m").predict({"text": "app crashes"})["labels"] == ["bug"]


def test_a_notebook_shows_tags_as_text():
    page = Tagger("llsf").fit(TEXTS, [["<b>x"], ["y"]] * 12)._repr_mimebundle_()["text/html"]
    assert "24 rows" in page and "&lt;b&gt;x" in page and "<b>x" not in page


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("a text", TAGS, "list of texts"),
        (TEXTS, TAGS[:3], "y has 3"),
        (TEXTS, pd.DataFrame(2 * Y), "0 and 1"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(UserError, match=message):
        Tagger("llsf").fit(X, y)


@pytest.mark.parametrize("method", [LogisticRegression(), make_pipeline(MaxAbsScaler(), LinearSVC())])
def test_a_single_label_estimator_is_pointed_to_binary_relevance(method):
    with pytest.raises(UserError, match=r"BinaryRelevance\(estimator="):
        Tagger(method).fit(TEXTS, TAGS)
