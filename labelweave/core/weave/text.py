"""What Weave's experts are told of the training texts and of the labels' names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.encoders.encoder import MOST_TOKENS, Encoder
from labelweave.core.encoders.sources import EncoderUnavailable, encoder_name, find_encoder
from labelweave.core.errors import UserError

_CHARACTERS_PER_TOKEN, _SECONDS_PER_TOKEN = 4.3, 2.5e-4
_WORD_BREAK = re.compile(r"[\s_\-/.:|>]+|(?<=[a-z])(?=[A-Z][a-z])")
# Such as t17, 42, GO:0005737 or "label 3".
_CODE = re.compile(r"([^\W\d]{0,2}|label|tag|class|topic|category|column)[\W_]*\d[\W\d_]*|\W*", re.IGNORECASE)


@dataclass(frozen=True)
class LabelPhrases:
    """Each label's name as words, and its description. Either is "" if it is missing or only a code."""

    names: list[str]
    descriptions: list[str]


@dataclass(frozen=True)
class TrainingText:
    texts: Array  # one str for each training row
    labels: LabelPhrases
    encoder_name: str  # a model on the hub, or a folder
    encoder: Encoder | None  # None if it has no ONNX form or cannot be had, and then `failure` says why
    failure: str
    finetune: bool

    @classmethod
    def of(cls, texts: Array, labels: LabelPhrases, setting: Any, finetune: bool) -> "TrainingText | None":
        """None if the setting `encoder` asks for none. An encoder that the user named must be found."""
        if (name := encoder_name(setting)) is None:
            return None
        try:
            encoder = setting if isinstance(setting, Encoder) else find_encoder(str(setting), name)
        except EncoderUnavailable as error:
            if not finetune and str(setting).strip().lower() != "auto":
                raise
            return cls(texts, labels, name, None, str(error), finetune)
        return cls(texts, labels, name, encoder, "", finetune)

    @property
    def is_named(self) -> Array:
        """Which labels have words to be recognised by."""
        return np.array([any(pair) for pair in zip(self.labels.names, self.labels.descriptions, strict=True)])

    def take(self, rows: Array) -> "TrainingText":
        return replace(self, texts=self.texts[rows])

    def note(self, tried: bool, kept: Encoder | None) -> str:
        """A sentence for the user on what became of the encoder."""
        if kept:
            return f"The model reads text with the encoder {kept.name}, and holds a copy of it."
        if self.failure and not tried:
            return f"{self.failure} Training went on without it, so text is read by its n-grams alone."
        reason = "it did not help on held-out rows" if tried else "it would have taken too long"
        return f"The encoder {self.encoder_name} was left out, since {reason}."


def label_phrases(
    names: Sequence[str] | None, descriptions: Mapping[str, str] | None, q: int
) -> LabelPhrases:
    if names is None:
        return LabelPhrases([""] * q, [""] * q)
    if len(names) != q:
        raise UserError(f"There are {len(names)} label_names for {q} labels.")
    described = {_as_words(name).casefold(): str(text).strip() for name, text in (descriptions or {}).items()}
    return LabelPhrases(
        ["" if _CODE.fullmatch(str(name)) else _as_words(name) for name in names],
        [(descriptions or {}).get(name) or described.get(_as_words(name).casefold(), "") for name in names],
    )


def _as_words(name: Any) -> str:
    return _WORD_BREAK.sub(" ", str(name)).strip()


def estimated_tokens(texts: Array) -> Array:
    lengths = np.fromiter(map(len, texts), float, len(texts))
    return np.minimum(2 + lengths / _CHARACTERS_PER_TOKEN, MOST_TOKENS)


def encoding_seconds(texts: Array) -> float:
    """About how long the default encoder takes on one core."""
    return _SECONDS_PER_TOKEN * float(estimated_tokens(texts).sum())
