import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone

from labelweave import Weave, flows, load_model, read_dataset
from labelweave.core.encoders.sources import DEFAULT, find_encoder
from labelweave.core.errors import UserError
from labelweave.core.runner import SerialRunner
from labelweave.core.weave.experts.encoder import sample
from labelweave.data.label_descriptions import read_label_descriptions
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model
from labelweave.data.predictor import BlockPredictor
from labelweave.flows.selection.cross_validation import fit_and_score, unfitted_copy
from tests.tiny_encoder import TOPICS, VECTORS, graph, synonyms, tickets, write_encoder


def read(frame, **options):
    return read_dataset(frame, labels="tags", types={"text": "text"}, **options)


def accuracy(model, test):
    return (model.predict_all(test).labels == test.Y).all(axis=1).mean()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def training():
    return read(tickets(80, 0))


@pytest.fixture(scope="module")
def test(training):
    return read_dataset(tickets(60, 1), like=training)


@pytest.fixture(scope="module")
def model(folder, training):
    return fit_model(training, Weave(encoder=folder))


def test_synonyms_are_understood(model, training, test):
    assert accuracy(model, test) > 0.9
    assert accuracy(fit_model(training, Weave(encoder="none")), test) < 0.5


def test_a_row_does_not_depend_on_its_batch(model, test):
    alone = [model.predict_all(test.take([row])).scores[0] for row in range(8)]
    np.testing.assert_allclose(alone, model.predict_all(test).scores[:8], atol=1e-5)


def test_attention_is_the_softmax_weighted_mean(model):
    expert = model.estimator.panel_.experts[0]
    states, head = expert.encoder.encode(["login refund billing"]), expert.attention
    tokens = states.vectors() - head.centre
    scores = tokens / np.linalg.norm(tokens, axis=1, keepdims=True) @ head.vectors
    expected = (softmax(scores, axis=0) * scores).sum(axis=0) + head.biases
    np.testing.assert_allclose(head.log_odds(states)[0], expected, atol=1e-4)


def test_explanations_quote_the_attended_word(model):
    frame = tickets(5, 2, ["login", "refund"])
    predictor = BlockPredictor(model, explain=True)
    table, _ = predictor.tabulate(next(predictor.read(frame)))
    reasons = [reason.split(": “") for row in table["because"].to_pylist() for reason in row]
    assert len(reasons) >= 5
    assert all(words.split("”")[0] in synonyms(label) for label, words in reasons)


def test_the_file_is_whole_and_lends_its_encoder(training, test, tmp_path):
    own = write_encoder(tmp_path / "encoder")
    model = fit_model(training, Weave(encoder=own, experts="encoder"))
    save_model(model, tmp_path / "m")
    shutil.rmtree(own)
    loaded = load_model(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict_all(test).scores, model.predict_all(test).scores)
    challenger = unfitted_copy(loaded)
    assert repr(challenger.get_params()) == repr(model.estimator.get_params())
    assert fit_model(training, clone(challenger)).estimator.encoder == own
    with pytest.raises(UserError, match="neither a folder"):
        fit_model(training, Weave(encoder=own))

    changed = loaded.estimator.encoder_.graph
    changed[len(changed) // 2] ^= 1
    save_model(loaded, tmp_path / "m")
    with pytest.raises(UserError, match="checksum"):
        load_model(tmp_path / "m")


def test_features_without_their_texts_are_refused(model, test):
    X = model.transform(test)
    np.testing.assert_array_equal(model.estimator.predict(X[:5]), model.predict_all(test).labels[:5])
    with pytest.raises(UserError, match="carry none"):
        model.estimator.predict(X.copy())


def test_only_deferred_rows_are_encoded(folder, training, test, monkeypatch):
    model = fit_model(training, Weave(encoder=folder, defer=0.5, experts="encoder"))
    kind, seen = type(model.estimator.encoder_), []
    encode = kind.encode
    monkeypatch.setattr(kind, "encode", lambda self, texts: seen.extend(texts) or encode(self, texts))
    model.predict_all(test)
    deferred = model.estimator.explain(model.transform(test)).deferred
    assert seen == test.features.texts["text"][deferred].tolist()
    assert 0 < len(seen) < len(test)


def test_a_described_label_with_no_rows_is_suggested(folder):
    estimator = Weave(encoder=folder, label_descriptions={"t17": "refund"}, experts="encoder")
    model = fit_model(read(tickets(80, 0, TOPICS[:3])), estimator)
    assert model.label_names == [*TOPICS[:3], "t17"]
    new = tickets(40, 3)
    scores, has_it = model.predict_all(new).scores[:, -1], new["tags"].str.contains("refund").to_numpy()
    assert scores[has_it].min() > scores[~has_it].max()
    assert np.median(scores[has_it]) > 0.05


def test_evaluate_counts_the_false_tags_of_a_described_label_with_no_rows(folder):
    frame, new = tickets(80, 0, TOPICS[:3]), tickets(40, 3)
    new["tags"] = TOPICS[0]
    settings = {"encoder": folder, "label_descriptions": {"t17": "refund"}, "min_labels": 4}
    reading = {"labels": "tags", "options": {"types": {"text": "text"}}, "direct": True}
    # Each row gets all four labels, of which one is right.
    found = flows.evaluate(frame, test=new, settings=settings, **reading)
    assert found["mean"]["micro_f1"] == pytest.approx(2 / (4 + 1))


def test_the_encoder_is_an_argument_of_its_own_so_that_folds_share_it(model, test):
    sent = []

    class Recorder(SerialRunner):
        def map(self, stage, function, items, *shared, **options):
            sent.extend(shared)
            return super().map(stage, function, items, *shared, **options)

    encoder = model.estimator.encoder_
    model.estimator._read(model.transform(test), Recorder())
    holders = [part for part in sent if encoder.checksum.encode() in pickle.dumps(part)]
    assert holders == [encoder] and model.estimator.encoder_ is encoder


def test_training_goes_on_without_a_missing_default(training, monkeypatch, tmp_path):
    monkeypatch.setenv("LABELWEAVE_ENCODER", str(tmp_path))
    model = fit_model(training, Weave(experts=["encoder"]))
    assert model.estimator.encoder_ is None
    assert "Training went on without it" in model.summary["notes"][-1]


@pytest.mark.slow
def test_an_encoder_that_knows_nothing_is_dropped(tmp_path):
    frame = tickets(400, 0)
    frame["text"] += " " + frame["tags"].str.replace("|", " ")
    blind = write_encoder(tmp_path, graph(np.ones_like(VECTORS)))
    model = fit_model(read(frame), Weave(encoder=blind))
    assert model.estimator.encoder_ is None
    assert "did not help" in model.summary["notes"][-1]


@pytest.mark.slow
def test_many_rows_with_several_columns_are_read_through_a_sample(folder, monkeypatch):
    monkeypatch.setattr("labelweave.core.weave.splits._MOST_ROWS_FOR_ALL_FOLDS", 100)
    monkeypatch.setattr(sample, "_MOST_KERNEL_ROWS", 100)
    monkeypatch.setattr(sample, "_MOST_TOKENS", 3000)
    frame = tickets(500, 0).assign(subject="a word from a customer", amount=np.arange(500) % 7)
    dataset = read_dataset(frame, labels="tags", types={"text": "text", "subject": "text"})
    scored = fit_and_score(dataset.take(slice(400)), dataset.take(slice(400, 500)), Weave(encoder=folder))
    assert len(scored.model.estimator.panel_.experts[0].kernel.weights) == 100
    assert scored.metrics["subset_accuracy"] > 0.9


def test_descriptions_are_read_as_people_save_them(tmp_path):
    file = tmp_path / "labels.csv"
    file.write_bytes("\ufeffDescription;Label\r\nmoney, back ;refund\r\n;007\r\n;\r\n".encode())
    assert read_label_descriptions(file) == {"refund": "money, back", "007": ""}
    file.write_text("label,description\nrefund,money back\nRefund,other\n")
    with pytest.raises(UserError, match="two ways"):
        read_label_descriptions(file)
    file.write_text("refund,money back\nlogin,no way in\n")
    with pytest.raises(UserError, match="needs a header"):
        read_label_descriptions(file)


@pytest.mark.slow
def test_the_real_encoder_beats_n_grams_on_few_rows(real_data):
    table = pd.read_csv(real_data / "text" / "banking.csv.gz", keep_default_na=False)
    dataset = read(table[["text", "tags"]].sample(400, random_state=0), blank_labels="no")
    training, test = dataset.take(slice(150)), dataset.take(slice(150, 400))
    plain, encoded = (fit_and_score(training, test, Weave(encoder=name)) for name in ("none", DEFAULT))
    assert encoded.metrics["average_precision"] > plain.metrics["average_precision"] + 0.05

    encoder, texts = find_encoder(DEFAULT, DEFAULT), test.features.texts["text"][:30]
    alone = np.vstack([encoder.encode([text]).codes for text in texts])
    np.testing.assert_array_equal(alone, encoder.encode(texts).codes)
