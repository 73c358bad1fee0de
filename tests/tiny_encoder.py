"""A tiny ONNX encoder, and texts that only it can understand: it knows which made-up words are synonyms."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

TOPICS = ["billing", "delivery", "login", "refund"]
WIDTH, _SYNONYMS, _FILLERS = 16, 150, 40


def _vocabulary():
    """The words, and a vector for each. A topic's name is the first of its synonyms."""
    random = np.random.default_rng(0)
    count = len(TOPICS) * _SYNONYMS + _FILLERS
    words = ["".join(letters) for letters in random.choice(list("bcdfghklmnprstaeiou"), (count, 7))]
    vectors = 0.15 * random.normal(size=(count + 1, WIDTH))
    for topic, name in enumerate(TOPICS):
        words[topic * _SYNONYMS] = name
        vectors[topic * _SYNONYMS : (topic + 1) * _SYNONYMS, topic] += 2
    return [*words, "[UNK]"], vectors.astype(np.float32)


WORDS, VECTORS = _vocabulary()


def synonyms(topic):
    return WORDS[TOPICS.index(topic) * _SYNONYMS :][:_SYNONYMS]


def graph(vectors=VECTORS):
    """A token's output is its word's vector."""
    nodes = [helper.make_node("Gather", ["vectors", "input_ids"], ["last_hidden_state"])]
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, None)]
    made = helper.make_graph(nodes, "tiny", inputs, outputs, [numpy_helper.from_array(vectors, "vectors")])
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write_encoder(folder, model=None):
    folder.mkdir(exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "model.onnx").write_bytes((model or graph()).SerializeToString())
    return str(folder)


def tickets(n, seed, topics=TOPICS):
    random, rows = np.random.default_rng(seed), []
    for _ in range(n):
        tags = sorted(random.choice(topics, random.integers(1, 3), replace=False).tolist())
        words = [random.choice(synonyms(tag)) for tag in tags]
        words += random.choice(WORDS[-_FILLERS - 1 : -1], random.integers(4, 9)).tolist()
        rows.append({"text": " ".join(random.permutation(words)), "tags": "|".join(tags)})
    return pd.DataFrame(rows)
