"""Free text as sublinear TF-IDF of word 1-2-grams and character 2-5-grams.

The values are those of scikit-learn's `TfidfVectorizer` with the "word" and "char_wb" analysers. This module
discovers terms, on Arrow arrays. Once they are chosen, `term_index` finds them in any text.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.stored import derived, stored
from labelweave.data.schema.cells import TEXT, slices_of, to_numpy

_BETWEEN_WORDS = r"[^\pL\pN\pM_]+"
# The same for ASCII text. Arrow compiles a pattern on each call, and the general one takes a millisecond.
_BETWEEN_ASCII_WORDS = r"\W+"
# With fewer texts than this, even a term that occurs once is worth keeping.
_FEW_TEXTS = 50
LONGEST_PHRASE = 2
SHORTEST_FRAGMENT, LONGEST_FRAGMENT = 2, 5


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each of some texts holds each of the terms found in them."""

    terms: pa.Array
    matrix: Matrix

    def frequencies(self) -> "Frequencies":
        texts = np.bincount(self.matrix.indices, minlength=len(self.terms))
        return Frequencies(self.terms, texts.astype(np.int32), self.matrix.shape[0])


@dataclass(frozen=True, eq=False)
class Frequencies:
    """In how many of `total` texts each term is."""

    terms: pa.Array
    texts: Array
    total: int

    @classmethod
    def merge(cls, parts: Sequence["Frequencies"]) -> "Frequencies":
        terms = pa.concat_arrays([part.terms for part in parts]).dictionary_encode()
        texts = np.bincount(to_numpy(terms.indices), np.concatenate([part.texts for part in parts]))
        return cls(terms.dictionary, texts.astype(np.int32), sum(part.total for part in parts))


@stored("Vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms that training kept, in alphabetical order, with their inverse document frequencies."""

    # The terms in order as UTF-8, each followed by a line feed.
    packed_terms: Array
    idf: Array

    @classmethod
    def learn(cls, blocks: list[Frequencies], most: int) -> "Vocabulary":
        """Keeps the `most` terms that are in the most texts."""
        whole = Frequencies.merge(blocks)
        terms, texts, n = whole.terms, whole.texts, whole.total
        common = np.flatnonzero(texts >= (1 if n < _FEW_TEXTS else 2))
        common = common[to_numpy(pc.sort_indices(terms.take(common)))]
        kept = common[np.sort(np.argsort(-texts[common], kind="stable")[:most])]
        packed = "".join(f"{term}\n" for term in terms.take(kept).to_pylist()).encode()
        return cls(np.frombuffer(packed, np.uint8), np.log((1 + n) / (1 + texts[kept])) + 1)

    def __len__(self) -> int:
        return len(self.idf)

    @derived
    def terms(self) -> pa.Array:
        return pc.split_pattern(pa.array([self.packed_terms.tobytes()], TEXT), "\n").flatten()[:-1]


def with_row_length(matrix: Matrix, length: float) -> Matrix:
    """A sparse matrix with each row that is not all zeros scaled to this Euclidean length."""
    values = scale_runs(matrix.data, matrix.indptr, length)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def scale_runs(values: Array, starts: Array, length: float) -> Array:
    """The values, with each run between two `starts` that is not all zeros scaled to this length."""
    sizes = starts[1:] - starts[:-1]
    filled = sizes.nonzero()[0]
    norms = np.sqrt(np.add.reduceat(values**2, starts[filled]))
    return values * (length / np.where(norms > 0, norms, 1)).repeat(sizes[filled])


def fold_characters(codes: Array) -> Array:
    """For each code point, what stands for it in words and in fragments: its lower case, or a space."""
    lower = pc.utf8_lower(pa.array(list(map(chr, codes.tolist())), TEXT))
    folded = np.array(list(map(ord, lower.to_pylist())))
    parts = pc.match_substring_regex(lower, _BETWEEN_WORDS), pc.utf8_is_space(lower)
    return np.column_stack([np.where(to_numpy(is_gap), ord(" "), folded) for is_gap in parts])


def count_terms(texts: Array) -> tuple[Counts, Counts]:
    """The word n-grams and the character n-grams of each text."""
    different, chunk_numbers, text_of_chunk = chunks = _chunks(texts)
    word_counts = _count_ngrams(*_words(*chunks), len(texts), range(1, LONGEST_PHRASE + 1), " ")
    sizes = range(SHORTEST_FRAGMENT, LONGEST_FRAGMENT + 1)
    in_chunks = _count_ngrams(*_characters(different), len(different), sizes, "")
    chunk_counts = _tally(text_of_chunk, chunk_numbers, (len(texts), len(different)))
    return word_counts, Counts(in_chunks.terms, chunk_counts @ in_chunks.matrix)


def count_words(texts: Array) -> Counts:
    """The single words of each text."""
    return _count_ngrams(*_words(*_chunks(texts)), len(texts), range(1, 2), " ")


def _chunks(texts: Array) -> tuple[pa.Array, Array, Array]:
    """Splits at spaces. Gives the distinct chunks, then each occurrence's chunk number and text number."""
    column = pa.array(texts, TEXT)
    if not pc.all(pc.string_is_ascii(column)).as_py():
        column = pa.array([unicodedata.normalize("NFKC", text) for text in texts], TEXT)
    chunks, text_of_chunk = _flatten(pc.utf8_split_whitespace(pc.utf8_lower(column)))
    encoded = chunks.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices), text_of_chunk


def _words(different: pa.Array, chunk_numbers: Array, text_of_chunk: Array) -> tuple[pa.Array, Array]:
    """Every word in order, and the text that it is in."""
    between = _BETWEEN_ASCII_WORDS if pc.all(pc.string_is_ascii(different)).as_py() else _BETWEEN_WORDS
    words, chunk_of_word = _flatten(pc.split_pattern_regex(different, between).take(chunk_numbers))
    return words, text_of_chunk[chunk_of_word]


def _flatten(lists: pa.Array) -> tuple[pa.Array, Array]:
    """The items that are not empty, and the list that each came from."""
    items = lists.flatten()
    kept = to_numpy(pc.binary_length(items)) > 0
    return items.filter(kept), to_numpy(pc.list_parent_indices(lists))[kept]


def _characters(chunks: pa.Array) -> tuple[pa.Array, Array]:
    """The characters of each chunk between two spaces, and the chunk that each came from."""
    content = np.frombuffer("".join(f" {chunk} " for chunk in chunks.to_pylist()).encode(), np.uint8)
    # In UTF-8, every byte of a character but its first starts with the bits 10.
    offsets = np.append(np.flatnonzero(content >> 6 != 2), len(content))
    owners = np.repeat(np.arange(len(chunks)), to_numpy(pc.utf8_length(chunks)) + 2)
    return slices_of(content, offsets), owners


def _count_ngrams(units: pa.Array, owners: Array, n_owners: int, sizes: range, joint: str) -> Counts:
    """Counts the runs of consecutive units that lie within one owner."""
    grams, gram_owners = [], []
    run = units
    for size in range(1, sizes.stop):
        if size > 1:
            run = pc.binary_join_element_wise(run[:-1], units[size - 1 :], pa.scalar(joint, TEXT))
        if size in sizes:
            within = owners[: len(run)] == owners[size - 1 :]
            grams.append(run.filter(within))
            gram_owners.append(owners[: len(run)][within])
    encoded = pa.concat_arrays(grams).dictionary_encode()
    shape = n_owners, len(encoded.dictionary)
    return Counts(encoded.dictionary, _tally(np.concatenate(gram_owners), to_numpy(encoded.indices), shape))


def _tally(rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows.astype(np.int32), columns)), shape=shape)
