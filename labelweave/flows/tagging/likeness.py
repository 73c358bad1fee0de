"""Which rows of a data set are the same, and how alike the others are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.preprocessing import normalize

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.matrix import TextMatrix, texts_of, without_texts
from labelweave.core.encoders.sources import EncoderUnavailable, encoder_name, find_encoder
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.tagging.scores import Likeness
from labelweave.core.tagging.similarity import table_kernel, text_kernel
from labelweave.core.weave.text import encoding_seconds, label_phrases
from labelweave.data.features.hashes import row_hashes
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.typed import Features
from labelweave.data.schema.cells import TEXT, to_numpy
from labelweave.flows.inputs.reading import log

_SECONDS_PER_PAIR = 1e-7
_TEXTS_PER_TASK = 500


def same_content(features: Features) -> Array:
    """A number for each row, shared by those with the same words or, having none, the same features."""
    words = {name: _words_alone(texts) for name, texts in features.texts.items()}
    has_words = np.any([texts != "" for texts in words.values()], axis=0)
    by_words = row_hashes(replace(features.without(features.names), texts=words))
    return pd.factorize(np.where(has_words, by_words, row_hashes(features)))[0]


def _words_alone(texts: Array) -> Array:
    return to_numpy(
        pc.utf8_trim_whitespace(pc.replace_substring_regex(pa.array(texts, TEXT), r"[\pP\s]+", " "))
    )


def encoder_for(features: Features, setting: str) -> Encoder | None:
    """The encoder that the setting asks for, if there is text. Only "auto" may fail to be found."""
    if not features.texts or (name := encoder_name(setting)) is None:
        return None
    try:
        return find_encoder(setting, name)
    except EncoderUnavailable as error:
        if setting.strip().lower() != "auto":
            raise
        log.warning("%s Texts are compared by their n-grams alone.", error)
        return None


def likeness_of(
    features: Features, labels: list[str], encoder: Encoder | None, runner: Runner
) -> Handle[Likeness]:
    """How alike each pair of these rows is, and how well each row matches the names of the `labels`."""
    seconds = _SECONDS_PER_PAIR * len(features) ** 2
    if not features.texts:
        X = FeatureSteps("scaled").fit_transform(features)
        return runner.submit("similarity", _table_likeness, X, seconds=seconds)
    X, meanings, names = without_texts(FeatureSteps("raw").fit_transform(features)), None, None
    if encoder is not None:
        texts = np.asarray(texts_of(TextMatrix.of(X, list(features.texts.values()))))
        batches = [texts[rows] for rows in blocks(len(texts), _TEXTS_PER_TASK)]
        encoded = [
            runner.submit("encode", _meanings, b, encoder, seconds=encoding_seconds(b)) for b in batches
        ]
        meanings = Gathered(encoded, np.vstack)
        phrases = np.array(label_phrases(labels, None, len(labels)).names, object)
        if any(phrases):
            names = runner.submit(
                "label names", _meanings, phrases, encoder, seconds=encoding_seconds(phrases)
            )
    return runner.submit("similarity", _text_likeness, X, meanings, names, seconds=seconds)


def _table_likeness(X: Matrix) -> Likeness:
    return Likeness(table_kernel(X))


def _text_likeness(X: Matrix, meanings: Array | None, names: Array | None) -> Likeness:
    return Likeness(text_kernel(X, meanings), None if names is None else meanings @ names.T)


def _meanings(texts: Array, encoder: Encoder) -> Array:
    """The mean of each text's token vectors, at length 1. An empty text means nothing."""
    return normalize(encoder.encode(texts, remember=True).means()) * (texts != "")[:, None]
