import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from labelweave.data.features.term_index import TermIndex
from labelweave.data.features.text import Vocabulary, count_terms, fold_characters

TEXTS = st.text("abAB_1 \t\n\0,'éİẞΣﬁ日😀\u0301\u00a0\u2028\u200b", max_size=30) | st.text(max_size=12)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4), st.integers(0, 300))
@example([("a a a a", ""), ("", "ab,ab ab")], 300)
def test_the_index_finds_what_training_counted(rows, most):
    columns = [np.array(column, dtype=object) for column in zip(*rows, strict=True)]
    counted = [counts for column in columns for counts in count_terms(column)]
    vocabularies = [Vocabulary.learn([counts.frequencies()], most) for counts in counted]
    expected = [
        counts.matrix.toarray()[:, pc.index_in(vocabulary.terms, counts.terms).to_pylist()]
        for counts, vocabulary in zip(counted, vocabularies, strict=True)
    ]
    counts, positions, starts = TermIndex(vocabularies).count(columns)
    found = sparse.csr_array((counts, positions, starts[::4]), shape=(len(rows), sum(map(len, vocabularies))))
    assert found.has_canonical_format
    np.testing.assert_array_equal(found.toarray(), np.hstack(expected))


def test_every_character_that_parts_chunks_also_parts_words_and_fragments():
    codes = np.arange(0x3100)
    around = pa.array([f"a{chr(code)}b" for code in codes])
    splits = pc.list_value_length(pc.utf8_split_whitespace(around)).to_numpy() == 2
    in_words, in_fragments = fold_characters(codes).T
    np.testing.assert_array_equal(in_fragments == ord(" "), splits)
    assert (in_words[splits] == ord(" ")).all()
