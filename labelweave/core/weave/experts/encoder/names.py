"""How well a text matches each label's name and description, which gives a label with few rows a start."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from labelweave.core.arrays import Array, Matrix, label_counts
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.states import TokenStates, unit
from labelweave.core.stored import stored
from labelweave.core.weave.text import LabelPhrases

_MOST_ROWS = 1000
# Names are trusted fully if rows match their own labels this many standard deviations better than usual.
_CONVINCING = 0.5
# These put cosines where the stack reads a probability's log-odds as nearly linear.
_SLOPE, _OFFSET = 8, -4


@stored("weave.encoder.names")
@dataclass
class NameMatcher:
    """A label that has no words has vectors of zeros, and so matches nothing."""

    centre: Array  # the mean token of the training rows
    wholes: Array  # q × width, to compare with a text's mean
    words: Array  # q × width, to compare with single tokens
    typical: Array  # 2 × q, the mean of `matches` in training
    rarity: Array  # q, which is 1 for a label with one row or none
    trust: float  # from 0, where names say nothing of the tags, to 1

    @classmethod
    def of(cls, encoder: Encoder, labels: LabelPhrases, states: TokenStates, Y: Matrix) -> "NameMatcher":
        rows = np.unique(np.linspace(0, len(states) - 1, _MOST_ROWS).astype(int))
        centre = states.by_blocks(TokenStates.means, rows).mean(axis=0)
        rarity = (np.maximum(label_counts(Y), 1) ** -0.5).astype(np.float32)
        matcher = cls(centre, *_label_vectors(encoder, labels, centre), np.empty(0), rarity, 0.0)
        matches = states.by_blocks(matcher.matches, rows)
        matcher.typical = matches.mean(axis=1)
        standing = (matches[1] - matcher.typical[1]) / (matches[1].std(axis=0) + 1e-6)
        tagged = (Y[rows].toarray() == 1) & matcher.words.any(axis=1)
        matcher.trust = float(np.clip(standing[tagged].sum() / (tagged.sum() + 1) / _CONVINCING, 0, 1))
        return matcher

    @property
    def has_words(self) -> bool:
        return bool(self.words.any())

    @property
    def n_scores(self) -> int:
        return 4 * self.has_words

    def matches(self, states: TokenStates) -> Array:
        """2 × n × q cosines: of the label with the whole text, and with the token that is most like it."""
        by_token = states.row_maxima(states.directions(self.centre) @ self.words.T)
        return np.array([unit(states.means()) @ self.wholes.T, by_token])

    def scores(self, states: TokenStates) -> Array:
        """`n_scores` × n × q. Each match is given twice, so that the stack can rely on it for rare labels."""
        lift = self.matches(states) - self.typical[:, None]
        return expit(_SLOPE * np.concatenate([lift, lift * self.rarity]) + _OFFSET)[: self.n_scores]


def _label_vectors(encoder: Encoder, labels: LabelPhrases, centre: Array) -> tuple[Array, Array]:
    wholes, words = np.zeros((2, len(labels.names), encoder.width), np.float32)
    for phrases in (labels.names, labels.descriptions):
        if not (given := [label for label, phrase in enumerate(phrases) if phrase]):
            continue
        states = encoder.encode([phrases[label] for label in given], remember=True)
        wholes[given] += unit(states.means())
        # The first and last tokens are the tokenizer's own marks.
        own = [t[1:-1] if len(t) > 2 else t for t in np.split(states.vectors(), states.starts[1:-1])]
        vectors = np.array([tokens.mean(axis=0) for tokens in own]) - centre
        # Descriptions tend to share their wording, and what all of them say tells no label from another.
        if phrases is labels.descriptions:
            vectors -= vectors.sum(axis=0) / (len(vectors) + 3)
        words[given] += unit(vectors)
    return unit(wholes), unit(words)
