import socket
import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from scipy import sparse

from labelweave.core.encoders import encoder as encoders
from labelweave.core.encoders import sources
from labelweave.core.encoders.matrix import TextMatrix, stack_rows, texts_of
from labelweave.core.encoders.sources import EncoderUnavailable, encoder_name, find_encoder
from labelweave.core.weave.text import label_phrases
from tests.tiny_encoder import VECTORS, WORDS, graph, tickets, write_encoder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return find_encoder("tiny", write_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The number of texts in each run of the graph, with an empty cache."""
    monkeypatch.setenv("LABELWEAVE_HOME", str(tmp_path))
    counts, run = [], encoders._Runtime.run
    monkeypatch.setattr(encoders._Runtime, "run", lambda self, ids: counts.append(len(ids)) or run(self, ids))
    return counts


@given(st.lists(st.lists(st.integers(0, len(WORDS) - 2), min_size=1, max_size=5), min_size=1, max_size=6))
def test_tokens_get_their_vectors(encoder, rows):
    states = encoder.encode([" ".join(WORDS[word] for word in row) for row in rows])
    np.testing.assert_allclose(states.vectors(), VECTORS[np.concatenate(rows)], atol=0.011)
    np.testing.assert_allclose(
        states.row_maxima(states.vectors()), [VECTORS[row].max(axis=0) for row in rows], atol=0.011
    )
    backwards = states[np.arange(len(rows))[::-1]]
    np.testing.assert_allclose(
        backwards.means(), [VECTORS[row].mean(axis=0) for row in rows[::-1]], atol=0.011
    )


def test_long_and_empty_texts(encoder):
    assert np.diff(encoder.encode(["login " * 100_000, "", " \n"]).starts).tolist() == [128, 1, 1]


def test_training_texts_are_encoded_once_and_others_are_not_kept(encoder, encoded, tmp_path):
    encoder.encode(["login"])
    assert not (tmp_path / "encodings").exists()
    first = encoder.encode(["login", "refund billing", "login"], remember=True)
    again = encoder.encode(["login", "refund  billing", "login"])
    assert sum(encoded) == 3
    np.testing.assert_array_equal(first.vectors(), again.vectors())
    assert stat.S_IMODE((tmp_path / "encodings").stat().st_mode) == 0o700


def test_the_cache_drops_its_oldest_texts(encoder, encoded, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELWEAVE_ENCODER_CACHE_MB", "0.1")
    texts = [f"{word} " * 100 for word in WORDS[:200]]
    for start in range(0, 200, 10):
        encoder.encode(texts[start : start + 10], remember=True)
    assert (tmp_path / "encodings" / "states.sqlite").stat().st_size < 120_000
    encoder.encode([*texts[:3], *texts[-5:]])
    assert sum(encoded) == 203
    with closing(sqlite3.connect(tmp_path / "encodings" / "states.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM states").fetchone()[0] > 10


def test_a_damaged_cache_changes_nothing(encoder, encoded, tmp_path):
    texts = tickets(5, 0)["text"].tolist()
    expected = encoder.encode(texts, remember=True)
    (tmp_path / "encodings" / "states.sqlite").write_bytes(b"not a database" * 999)
    np.testing.assert_array_equal(encoder.encode(texts, remember=True).codes, expected.codes)


def _external_weights(model):
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")


def _external_constant(model):
    _external_weights(model)
    model.graph.node.insert(
        0, helper.make_node("Constant", [], ["vectors"], value=model.graph.initializer.pop())
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (_external_weights, "another file"),
        (_external_constant, "another file"),
        (lambda m: m.graph.node.append(helper.make_node("Loop", [], ["x"], body=graph().graph)), "loops"),
        (lambda m: m.graph.node.append(helper.make_node("EPContext", [], [], domain="com.microsoft")), "EPC"),
    ],
)  # fmt: skip
def test_a_graph_may_only_compute(tmp_path, change, cause):
    change(model := graph())
    (tmp_path / "weights.bin").write_bytes(VECTORS.tobytes())
    with pytest.raises(EncoderUnavailable, match=cause):
        find_encoder("", write_encoder(tmp_path, model))


def test_the_default_encoder_must_match_its_checksum(tmp_path, monkeypatch):
    write_encoder(tmp_path)
    files = tmp_path / "model.onnx", tmp_path / "tokenizer.json"
    monkeypatch.setattr(sources, "_files_from_hub", lambda name: files)
    with pytest.raises(EncoderUnavailable, match="checksum"):
        find_encoder("auto", sources.DEFAULT)


def test_a_hub_that_is_down_is_asked_once(monkeypatch):
    asked = []

    def down(url, **options):
        asked.append(options["timeout"])
        raise socket.gaierror

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *a, **k: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", down)
    monkeypatch.setattr(sources, "_failures", {})
    for _ in range(2):
        with pytest.raises(EncoderUnavailable, match="could not be downloaded"):
            find_encoder("auto", sources.DEFAULT)
    assert asked == [5]


def test_the_environment_changes_only_auto(monkeypatch):
    assert [encoder_name(setting) for setting in ("auto", "None", None, "a/b")] == [None, None, None, "a/b"]
    monkeypatch.delenv("LABELWEAVE_ENCODER")
    assert encoder_name("auto") == sources.DEFAULT


def test_rows_of_a_matrix_keep_their_texts():
    columns = [np.array(["a long body", "b", ""], object), np.array(["subject", "its body", "c"], object)]
    X = TextMatrix.of(sparse.eye_array(3, format="csr"), columns)
    assert texts_of(stack_rows([X[[2, 0]], X[1:2]])).tolist() == ["c", "subject. a long body", "b. its body"]


def test_names_become_words_and_codes_are_left_out():
    names = ["how_long", "cardLost", "t17", "GO:0005737", "label 3", "2fa", "covid-19"]
    phrases = label_phrases(names, {"T17": "a lost card"}, len(names))
    assert phrases.names == ["how long", "card Lost", "", "", "", "2fa", "covid 19"]
    assert phrases.descriptions == ["", "", "a lost card", "", "", "", ""]
