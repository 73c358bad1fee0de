import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from labelweave import read_dataset
from labelweave.core.arrays import dense
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.core.runner import running
from labelweave.data.features import categorical as encoding
from labelweave.data.features import steps
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.text import Vocabulary, count_terms
from tests.data.tables import tickets

NAN = np.nan
SMALL = pd.DataFrame(
    {
        "size": [1, 3, NAN, 2, 100],
        "colour": ["red", "red", "blue", "green", "pink"],
        "open": ["no", "yes", "yes", "yes", "no"],
    }
)


def features_of(frame, **options):
    return read_dataset(frame.assign(tags="a"), "tags", **options).features


def fit_and_apply(view, features, train):
    fitted = FeatureSteps(view)
    X = fitted.fit_transform(features.take(slice(train)))
    return fitted, X, fitted.transform(features.take(slice(train, None)))


def test_the_tree_view_has_codes_and_gaps():
    fitted, X, new = fit_and_apply("tree", features_of(SMALL), 4)
    np.testing.assert_array_equal(X, [[1, 0, 1], [3, 0, 0], [NAN, 1, 0], [2, 2, 0]])
    np.testing.assert_array_equal(new, [[100, NAN, 1]])
    assert fitted.categorical_features == [1, 2]


def test_the_raw_view_is_one_hot_and_unscaled_with_the_commoner_value_zero():
    fitted, X, new = fit_and_apply("raw", features_of(SMALL), 4)
    assert fitted.feature_names == ["size", "colour=red", "colour=blue", "colour=green", "open=no"]
    np.testing.assert_array_equal(X[[0, 2]], [[1, 1, 0, 0, 1], [NAN, 0, 1, 0, 0]])
    np.testing.assert_array_equal(new, [[100, 0, 0, 0, 1]])


def test_the_scaled_view_uses_the_mean_and_deviation_of_the_training_rows():
    fitted, X, new = fit_and_apply("scaled", features_of(SMALL), 4)
    deviation = np.std([1, 3, 2])
    assert fitted.feature_names[:3] == ["size", "size (missing)", "colour=red"]
    np.testing.assert_allclose(X[:, 0], np.array([-1, 1, 0, 0]) / deviation)
    np.testing.assert_allclose(X[:, 1:].std(axis=0), 1)
    assert new[0, 0] == pytest.approx(98 / deviation)


@pytest.mark.parametrize("view", ["tree", "raw", "scaled"])
def test_rows_outside_the_training_part_change_nothing(view):
    frame = tickets(60)
    other = frame.copy()
    other.loc[40:, ["text", "channel", "amount"]] = "entirely new words here", "aardvark", 1e6
    (first, X, _), (second, Z, _) = (fit_and_apply(view, features_of(f), 40) for f in (frame, other))
    assert Fingerprints()([first.feature_names, X]) == Fingerprints()([second.feature_names, Z])


@pytest.mark.parametrize("view", ["tree", "raw", "scaled"])
def test_a_row_is_the_same_in_training_alone_and_in_any_blocks(view, monkeypatch):
    features, fitted = features_of(tickets(60)), FeatureSteps(view)
    X = dense(fitted.fit_transform(features))
    assert X.shape[1] == len(fitted.feature_names)
    np.testing.assert_array_equal(dense(fitted.transform(features.take([17]))), X[[17]])
    monkeypatch.setattr(steps, "_BLOCK_CHARACTERS", 400)
    with running(2):
        np.testing.assert_array_equal(dense(FeatureSteps(view).fit_transform(features)), X)


def test_mostly_empty_numbers_are_sparse_in_every_view():
    values = np.eye(12)[np.arange(36) % 12] * np.arange(1, 13)
    values[:12, 0] = 1
    features = features_of(pd.DataFrame(values).add_prefix("w"))
    tree, raw, scaled = (FeatureSteps(view).fit_transform(features) for view in ("tree", "raw", "scaled"))
    assert all(map(sparse.issparse, (tree, raw, scaled)))
    np.testing.assert_array_equal(dense(tree), values)
    np.testing.assert_array_equal(dense(raw), values)
    np.testing.assert_allclose(dense(scaled), (values > 0) / np.sqrt((values > 0).sum(axis=1, keepdims=True)))


def test_beside_text_large_numbers_neither_drown_it_nor_vanish():
    frame = tickets(200)[["text", "amount"]]
    X = dense(FeatureSteps("raw").fit_transform(features_of(frame.assign(amount=frame.amount * 1e6))))
    np.testing.assert_allclose(np.linalg.norm(X[:, 2:], axis=1), 1)
    assert 0.2 < X[:, 0].std() < 0.5 and abs(X[:, 0].mean()) < 1e-9


def test_many_categories_on_many_rows_stay_sparse(monkeypatch):
    monkeypatch.setattr(encoding, "_MOST_DENSE_CELLS", 50)
    X = FeatureSteps("scaled").fit_transform(features_of(tickets()[["channel", "amount"]]))
    assert sparse.issparse(X) and (dense(X)[:, :3].max(axis=1) > 0.3).all()


def test_a_date_becomes_the_parts_that_vary():
    features = features_of(pd.DataFrame({"on": ["1970-01-03", "1970-01-05", None]}))
    fitted = FeatureSteps("raw")
    np.testing.assert_array_equal(fitted.fit_transform(features), [[2, 5, 1], [4, 0, 0], [NAN] * 3])
    assert fitted.feature_names == ["on (day)", "on (weekday)", "on (weekend)"]


@given(st.lists(st.text("abAB é日本😀,!'\n", max_size=25), max_size=6))
def test_tf_idf_equals_scikit_learns(texts):
    texts = np.array([*texts, "abba ab"], dtype=object)
    oracles = (
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True),
        TfidfVectorizer(ngram_range=(2, 5), analyzer="char_wb", sublinear_tf=True),
    )
    for counts, oracle in zip(count_terms(texts), oracles, strict=True):
        expected = oracle.fit_transform(texts)
        vocabulary = Vocabulary.learn([counts], 10_000)
        assert vocabulary.terms().to_pylist() == oracle.get_feature_names_out().tolist()
        np.testing.assert_allclose(dense(vocabulary.weigh(counts, 1)), expected.toarray())


@pytest.mark.parametrize("view", ["tree", "raw", "scaled"])
@pytest.mark.parametrize("texts", [["", "a b c"], ["a b c", ""], ["!", "?!"]])
def test_rows_with_no_words_work(view, texts):
    frame = pd.DataFrame({"text": texts, "x": [1.5, 2.5]})
    _, X, new = fit_and_apply(view, features_of(frame, types={"text": "text"}), 1)
    assert X.shape == new.shape and np.isfinite(dense(new)).all()
