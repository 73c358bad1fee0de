import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from labelweave import LLSF, load_model, read_dataset
from labelweave.core.arrays import dense
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.core.runner import Ready, running
from labelweave.core.stored import stored
from labelweave.data.features import categorical as encoding
from labelweave.data.features import steps, term_step, text
from labelweave.data.features.base import Feature, FeatureStep
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.text import Vocabulary, count_terms
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model
from labelweave.data.predictor import BlockPredictor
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
    monkeypatch.setattr(term_step, "_TASK_CHARACTERS", 400)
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
    vocabularies, blocks = [], []
    for counts, oracle in zip(count_terms(texts), oracles, strict=True):
        expected = oracle.fit_transform(texts)
        vocabulary = Vocabulary.learn([counts.frequencies()], 10_000)
        assert vocabulary.terms.to_pylist() == oracle.get_feature_names_out().tolist()
        vocabularies.append(vocabulary)
        blocks.append(expected.toarray())
    found = term_step._weigh([texts], term_step.TermStep(["text"], vocabularies, tf_idf=True))
    np.testing.assert_allclose(dense(found), np.hstack(blocks) / np.sqrt(2))


@pytest.mark.parametrize("view", ["tree", "raw", "scaled"])
@pytest.mark.parametrize("texts", [["", "a b c"], ["a b c", ""], ["!", "?!"]])
def test_rows_with_no_words_work(view, texts):
    frame = pd.DataFrame({"text": texts, "x": [1.5, 2.5]})
    _, X, new = fit_and_apply(view, features_of(frame, types={"text": "text"}), 1)
    assert X.shape == new.shape and np.isfinite(dense(new)).all()


@given(st.lists(st.text(st.characters(max_codepoint=127), max_size=25), min_size=1, max_size=4))
def test_ascii_words_are_the_same_beside_other_text(texts):
    alone, beside = (text.count_words(np.array(rows, dtype=object)) for rows in (texts, [*texts, "é"]))
    assert [*alone.terms.to_pylist(), "é"] == beside.terms.to_pylist()


def test_terms_are_looked_up_in_a_table_that_is_never_sent():
    features, fitted = features_of(tickets(60)), FeatureSteps("raw")
    X = fitted.fit_transform(features)
    sent = len(pickle.dumps(fitted))
    fitted = pickle.loads(pickle.dumps(fitted))
    found = fitted.transform(features)
    assert Fingerprints()([found.data, found.indices.tolist()]) == Fingerprints()(
        [X.data, X.indices.tolist()]
    )
    assert len(pickle.dumps(fitted)) == sent


def test_each_feature_says_where_it_comes_from():
    frame = SMALL.rename(columns={"size": "a=b"}).assign(note="hi")
    fitted, X, _ = fit_and_apply("scaled", features_of(frame, types={"note": "text"}), 4)
    found = fitted.describe()
    assert found[:3] == [("a=b", "number", ""), ("a=b", "missing", ""), ("colour", "level", "red")]
    assert found[6:8] == [("note", "word", "hi"), ("note", "fragment", " h")]
    assert len(found) == X.shape[1]


@stored("test.text_length")
@dataclass(eq=False)
class TextLength(FeatureStep):
    block_name = "length"
    mean: float

    @classmethod
    def suits(cls, features):
        return "text" in features.texts

    @classmethod
    def fit(cls, features, rules, runner):
        step = cls(np.mean([len(cell) for cell in features.texts["text"]]))
        return Ready(step), step.transform(features, runner)

    def transform(self, features, runner):
        return Ready(np.array([[len(cell) - self.mean] for cell in features.texts["text"]]))

    def describe(self):
        return [Feature("text", "measure", "length")]


def test_a_new_step_is_trained_saved_and_explained(monkeypatch, tmp_path):
    # Both texts have nearly the same n-grams, so only the length tells the rows apart.
    frame = pd.DataFrame({"text": ["a" * 8, "a" * 30] * 10, "tags": ["short", "long"] * 10})
    with monkeypatch.context() as patch:
        patch.setattr(steps, "STEPS", [*steps.STEPS, TextLength])
        data = read_dataset(frame, "tags", types={"text": "text"})
        save_model(fit_model(data, LLSF()), tmp_path / "m")
    model = load_model(tmp_path / "m")
    with running() as runner:
        blocks = model.steps.blocks(data.features.take([0, 1]), runner)
    assert list(blocks) == ["terms", "length"] and blocks["length"].result().tolist() == [[-11], [11]]
    predictor = BlockPredictor(model, explain=True)
    table, _ = predictor.tabulate(next(predictor.read(frame[:2])))
    leading = [reasons[0].split(",")[0] for reasons in table["because"].to_pylist()]
    assert leading == ["short: low text (length)", "long: text (length)"]
