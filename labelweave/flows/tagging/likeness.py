"""Which rows of a data set are the same, and how alike the others are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.preprocessing import normalize

from labelweave.core.arrays import Array, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.matrix import TextMatrix, texts_of, without_texts
from labelweave.core.encoders.sources import EncoderUnavailable, encoder_name, find_encoder
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.tagging.similarity import table_kernel, text_kernel
from labelweave.core.weave.text import encoding_seconds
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


def kernel_of(features: Features, encoder: Encoder | None, runner: Runner) -> Handle[Array]:
    """How alike each pair of these rows is."""
    seconds = _SECONDS_PER_PAIR * len(features) ** 2
    if not features.texts:
        X = FeatureSteps("scaled").fit_transform(features)
        return runner.submit("similarity", table_kernel, X, seconds=seconds)
    X, meanings = without_texts(FeatureSteps("raw").fit_transform(features)), None
    if encoder is not None:
        texts = np.asarray(texts_of(TextMatrix.of(X, list(features.texts.values()))))
        batches = [texts[rows] for rows in blocks(len(texts), _TEXTS_PER_TASK)]
        encoded = [
            runner.submit("encode", _meanings, b, encoder, seconds=encoding_seconds(b)) for b in batches
        ]
        meanings = Gathered(encoded, np.vstack)
    return runner.submit("similarity", text_kernel, X, meanings, seconds=seconds)


def _meanings(texts: Array, encoder: Encoder) -> Array:
    """The mean of each text's token vectors, at length 1."""
    return normalize(encoder.encode(texts, remember=True).means())
