"""Finds the terms of fitted vocabularies in texts, in one compiled pass with almost no fixed cost."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, kernel
from labelweave.data.features.text import (
    LONGEST_FRAGMENT,
    LONGEST_PHRASE,
    SHORTEST_FRAGMENT,
    Vocabulary,
    fold_characters,
)

_SPACE, _LINE_FEED = ord(" "), ord("\n")
_WORDS, _FRAGMENTS = 0, 1
# What each code point is in words and in fragments: its lower case, or a space. Filled in as they are met.
_FOLDED = np.zeros((0x110000, 2), np.uint32)
_IS_MET = np.zeros(0x110000, bool)


class TermIndex:
    """A hash table of all the terms. Each text column has two vocabularies: words, then fragments."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        self.idf = np.concatenate([vocabulary.idf for vocabulary in vocabularies])
        self._firsts = np.cumsum([0, *map(len, vocabularies)])
        self._terms = _code_points("".join(v.packed_terms.tobytes().decode() for v in vocabularies))
        self._starts = np.append(0, np.flatnonzero(self._terms == _LINE_FEED) + 1)
        self._slots = np.zeros(2 << len(self.idf).bit_length(), np.uint64)
        _fill_slots(self._slots, self._terms, self._starts, self._firsts)

    def count(self, columns: Sequence[Array]) -> tuple[Array, Array, Array]:
        """Counts, the terms' positions, and starts: a CSR matrix with a row for each row and vocabulary."""
        texts = [unicodedata.normalize("NFKC", text) for row in zip(*columns, strict=True) for text in row]
        codes = _code_points("".join(texts))
        if not (is_met := _IS_MET.take(codes)).all():
            new = np.unique(codes[~is_met])
            _FOLDED[new] = fold_characters(new)
            _IS_MET[new] = True
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return _count(codes, lengths, _FOLDED, self._slots, self._terms, self._starts, self._firsts)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


@inlined
def _extend(hashed: np.uint64, code: int) -> np.uint64:
    return (hashed + np.uint64(code) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)


@inlined
def _first_slot(hashed: np.uint64, slots: Array) -> np.int64:
    return np.int64(hashed >> np.uint64(33)) & (len(slots) - 1)


@inlined
def _tag(hashed: np.uint64) -> np.uint64:
    return hashed << np.uint64(32)


@kernel
def _fill_slots(slots: Array, terms: Array, starts: Array, firsts: Array) -> None:
    """A slot holds a term's position plus one, under a tag that spares most comparisons of characters."""
    for vocabulary in range(len(firsts) - 1):
        for position in range(firsts[vocabulary], firsts[vocabulary + 1]):
            hashed = _extend(np.uint64(0), vocabulary)
            for at in range(starts[position], starts[position + 1] - 1):
                hashed = _extend(hashed, terms[at])
            slot = _first_slot(hashed, slots)
            while slots[slot]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = _tag(hashed) | np.uint64(position + 1)


@inlined
def _find(
    hashed: np.uint64, text: Array, first: int, last: int, slots: Array, terms: Array, starts: Array,
    lowest: int, end: int,
) -> np.int64:  # fmt: skip
    """The position of the term `text[first:last]` among those from `lowest` to `end`, or −1."""
    slot = _first_slot(hashed, slots)
    while slots[slot]:
        position = np.int64(slots[slot] ^ _tag(hashed)) - 1
        if lowest <= position < end and starts[position + 1] - starts[position] - 1 == last - first:
            at, shift = first, starts[position] - first
            while at < last and text[at] == terms[at + shift]:
                at += 1
            if at == last:
                return position
        slot = (slot + 1) & (len(slots) - 1)
    return np.int64(-1)


@inlined
def _spaced(codes: Array, first: int, last: int, folded: Array, kind: int, out: Array) -> int:
    """Writes the folded text with one space at each end and between its pieces, and returns its length."""
    out[0], size = _SPACE, 1
    for at in range(first, last + 1):
        code = folded[codes[at], kind] if at < last else np.uint32(_SPACE)
        if code != _SPACE or out[size - 1] != _SPACE:
            out[size] = code
            size += 1
    return size


@kernel
def _count(
    codes: Array, lengths: Array, folded: Array, slots: Array, terms: Array, starts: Array, firsts: Array
) -> tuple[Array, Array, Array]:
    most = longest = 0
    for length in lengths:
        most += min((LONGEST_FRAGMENT + LONGEST_PHRASE) * (length + 2), firsts[-1])
        longest = max(longest, length)
    positions, counts = np.empty(most, np.int32), np.empty(most)
    ends, tally = np.zeros(2 * len(lengths) + 1, np.int64), np.zeros(firsts[-1], np.int32)
    text, offset, found = np.empty(longest + 2, np.uint32), 0, 0
    for segment in range(2 * len(lengths)):
        kind, vocabulary, length = segment % 2, segment % (len(firsts) - 1), lengths[segment // 2]
        size = _spaced(codes, offset, offset + length, folded, kind, text)
        lowest, end = firsts[vocabulary], firsts[vocabulary + 1]
        for first in range(size - 1):
            if kind == _WORDS and (first == 0 or text[first - 1] != _SPACE):
                continue
            hashed, words = _extend(np.uint64(0), vocabulary), 0
            for last in range(first + 1, size + 1):
                hashed = _extend(hashed, text[last - 1])
                if kind == _WORDS:
                    is_term = last < size and text[last] == _SPACE
                    words += is_term
                    is_longest = words == LONGEST_PHRASE
                else:
                    is_term = last - first >= SHORTEST_FRAGMENT
                    is_longest = last - first == LONGEST_FRAGMENT or (is_term and text[last - 1] == _SPACE)
                if is_term:
                    position = _find(hashed, text, first, last, slots, terms, starts, lowest, end)
                    if position >= 0:
                        if not tally[position]:
                            positions[found] = position
                            found += 1
                        tally[position] += 1
                if is_longest:
                    break
        positions[ends[segment] : found].sort()
        for at in range(ends[segment], found):
            counts[at], tally[positions[at]] = tally[positions[at]], 0
        ends[segment + 1] = found
        offset += length * (kind == _FRAGMENTS)
    return counts[:found].copy(), positions[:found].copy(), ends
