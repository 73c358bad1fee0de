"""Detects rows unlike any in training, such as empty rows or foreign text, and marks them for review."""

import unicodedata
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.base import Prediction
from labelweave.core.label_matrices import row_sums
from labelweave.core.parallel.compiled import kernel
from labelweave.core.stored import stored
from labelweave.core.weave.decisions.review import expects_labels
from labelweave.data.features.gaps import gap_counts, rows_without_values
from labelweave.data.features.typed import Features

_SAMPLE_TEXTS = 5000
_LEADING_CHARACTERS = 400
_TABLE_BITS = 19
TABLE_BYTES = 2**_TABLE_BITS // 8
# Fragments are common if together they make up this share of the training text.
_COMMON_SHARE = 0.9
# Blank or empty rows count as unfamiliar if they were under this share of the training rows.
_RARE = 0.01
# Text is foreign if its share of common fragments is under this fraction of the usual share.
_FOREIGN_BELOW = 0.7
_PRIOR_FRAGMENTS = 8
_FEWEST_TEXTS = 20
_LETTERS_ONLY = bytes(byte if byte >= 0x80 or chr(byte).isalpha() else 32 for byte in range(256))


@stored("Familiarity")
@dataclass(frozen=True, eq=False)
class Familiarity:
    """Statistics of the training rows. Text is compared by its fragments: the byte 4-grams of its words.

    Attributes
    ----------
    common_fragments : array of uint8
        A bit for each hash of four bytes of a word, set if those are common in the training text.
    usual_share, least_share : float
        The median share of common fragments in held-out text, and the share under which text is foreign.
    knows_blank_text, knows_empty_rows : bool
        Whether training had enough rows with no text, and with no value in any column, to learn from.
    expects_labels : bool
        Whether nearly all training rows had a label.
    gap_shares : array
        For each feature column, and then each text column, the share of training rows in which it was empty.
    """

    common_fragments: Array
    usual_share: float
    least_share: float
    knows_blank_text: bool
    knows_empty_rows: bool
    expects_labels: bool
    gap_shares: Array

    @classmethod
    def of(cls, features: Features, Y: Array) -> "Familiarity":
        n = len(features)
        rows = np.linspace(0, n - 1, min(n, _SAMPLE_TEXTS)).astype(int)
        texts = _row_texts(features.take(rows))
        different = [text for text in dict.fromkeys(texts) if text]
        common, usual, least = np.zeros(0, np.uint8), 0.0, 0.0
        if len(different) >= _FEWEST_TEXTS:
            found, total = _count_common(different[1::2], _common_fragments(different[::2]))
            usual = float(np.median(found / np.maximum(total, 1)))
            least = min(np.quantile(_smoothed(found, total, usual), 2 * _RARE), _FOREIGN_BELOW * usual)
        if different:
            common = _common_fragments(different)
        knows_blank_text = not features.texts or (
            bool(features.names) and texts.count("") > _RARE * len(rows)
        )
        knows_empty_rows = bool(features.names) and rows_without_values(features).mean() > _RARE
        gap_shares = gap_counts(features) / n
        return cls(
            common,
            usual,
            float(least),
            knows_blank_text,
            bool(knows_empty_rows),
            expects_labels(Y),
            gap_shares,
        )

    def mark(self, prediction: Prediction, features: Features) -> Prediction:
        """`prediction`, with unreadable rows and those that should have a label marked for review."""
        unreadable = self.unreadable(features)
        marked = unreadable | (self.expects_labels & (row_sums(prediction.labels) == 0))
        doubt = np.where(marked & ~prediction.review | unreadable, prediction.doubt + 1, prediction.doubt)
        return replace(prediction, doubt=doubt, review=prediction.review | marked)

    def unreadable(self, features: Features) -> Array:
        """Which rows are empty, or have blank or foreign text, when training had few such rows."""
        unreadable = rows_without_values(features) & (not self.knows_empty_rows)
        if not len(self.common_fragments):
            return unreadable
        texts = _row_texts(features)
        found, total = _count_common(texts, self.common_fragments)
        is_blank = np.array([not text for text in texts], dtype=bool)
        is_foreign = (_smoothed(found, total, self.usual_share) < self.least_share) | (found == 0)
        return unreadable | np.where(is_blank, not self.knows_blank_text, is_foreign)


def _row_texts(features: Features) -> list[str]:
    """The start of each text column, joined for each row."""
    rows = zip(*features.texts.values(), strict=True)
    return [" ".join(text[:_LEADING_CHARACTERS] for text in row).strip() for row in rows]


def _fragments(texts: list[str]) -> tuple[Array, Array]:
    """The hash of every four consecutive bytes of each word between spaces, and the text that it is in."""
    written = [unicodedata.normalize("NFKC", text).lower().encode() for text in texts]
    # A text with no letters, such as a list of codes, is judged as it is.
    spaced = [b" %b   " % (text.translate(_LETTERS_ONLY).strip() or text) for text in written]
    ends = np.fromiter(accumulate(map(len, spaced)), np.int64, len(spaced))
    return _hash_fragments(np.frombuffer(b"".join(spaced), np.uint8), ends)


@kernel
def _hash_fragments(content: Array, ends: Array) -> tuple[Array, Array]:
    hashes, owners = np.empty(len(content), np.int64), np.empty(len(content), np.int64)
    code, owner, found = np.int64(0), 0, 0
    for at in range(len(content)):
        code = (code << 8 | np.int64(content[at])) & 0xFFFFFFFF
        if at >= 3 and content[at - 2] != 32 and content[at - 1] != 32:
            while at - 3 >= ends[owner]:
                owner += 1
            hashes[found], owners[found] = (code * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - _TABLE_BITS), owner
            found += 1
    return hashes[:found], owners[:found]


def _common_fragments(texts: list[str]) -> Array:
    counts = np.bincount(_fragments(texts)[0], minlength=2**_TABLE_BITS)
    descending = np.sort(counts[counts > 0])[::-1]
    last = np.searchsorted(descending.cumsum(), _COMMON_SHARE * descending.sum())
    return np.packbits(counts >= np.append(descending, 1)[last], bitorder="little")


def _smoothed(found: Array, total: Array, usual: float) -> Array:
    """Shares drawn towards the usual one, so that one odd word does not make a short text foreign."""
    return (found + _PRIOR_FRAGMENTS * usual) / (total + _PRIOR_FRAGMENTS)


def _count_common(texts: list[str], common: Array) -> tuple[Array, Array]:
    """For each text, its common fragments and all its fragments."""
    return _tally(*_fragments(texts), common, len(texts))


@kernel
def _tally(hashes: Array, owners: Array, common: Array, n: int) -> tuple[Array, Array]:
    found, total = np.zeros(n), np.zeros(n)
    for at in range(len(hashes)):
        found[owners[at]] += common[hashes[at] >> 3] >> (hashes[at] & 7) & 1
        total[owners[at]] += 1
    return found, total
