"""The feature step for free text: n-grams of words and of characters, counted in parallel over the rows."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.stored import derived, stored
from labelweave.data.features.base import Feature, FeatureStep
from labelweave.data.features.term_index import TermIndex
from labelweave.data.features.text import Frequencies, Vocabulary, count_terms, scale_runs
from labelweave.data.features.typed import Features
from labelweave.data.features.views import ViewRules

# Word n-grams may take this share of a column's terms. Character n-grams get the rest.
_WORD_SHARE = 0.6
# These two only size the tasks, and change no result.
_TASK_CHARACTERS = 1_000_000
_SECONDS_PER_CHARACTER = 3e-7


@stored("features.terms")
@dataclass(frozen=True, eq=False)
class TermStep(FeatureStep):
    """Gives one sparse block. Each text column has two vocabularies: its words, then its characters."""

    block_name = "terms"
    columns: list[str]
    vocabularies: list[Vocabulary]
    tf_idf: bool

    @classmethod
    def suits(cls, features: Features) -> bool:
        return bool(features.texts)

    @classmethod
    def fit(cls, features: Features, rules: ViewRules, runner: Runner) -> tuple[Handle[Any], Handle[Matrix]]:
        tasks = _split_rows(features)
        counts = [runner.submit("count words", _count, texts, **about) for texts, about in tasks]
        seconds = sum(about["seconds"] for _, about in tasks) / 4
        columns = list(features.texts)
        step = runner.submit("choose words", choose_terms, Gathered(counts), columns, rules, seconds=seconds)
        weighed = [runner.submit("weigh words", _weigh, texts, step, **about) for texts, about in tasks]
        return step, Gathered(weighed, _stack)

    def transform(self, features: Features, runner: Runner) -> Handle[Matrix]:
        tasks = _split_rows(features)
        weighed = [runner.submit("weigh words", _weigh, texts, self, **about) for texts, about in tasks]
        return Gathered(weighed, _stack)

    @derived
    def index(self) -> TermIndex:
        return TermIndex(self.vocabularies)

    def describe(self) -> list[Feature]:
        sources = zip(product(self.columns, ("word", "fragment")), self.vocabularies, strict=True)
        return [Feature(*source, term) for source, known in sources for term in known.terms.to_pylist()]


def _split_rows(features: Features) -> list[tuple[list[Array], dict[str, Any]]]:
    """Runs of rows with about as much text in each, and the name and cost of a task on them."""
    total = sum(sum(map(len, texts)) for texts in features.texts.values())
    count, cuts = total // _TASK_CHARACTERS + 1, []
    if count > 1:
        lengths = sum(np.fromiter(map(len, texts), int, len(texts)) for texts in features.texts.values())
        ends = np.searchsorted(np.cumsum(lengths), np.arange(1, count) * total / count)
        cuts = sorted(set(ends.tolist()) - {0})
    return [
        (
            [texts[first:last] for texts in features.texts.values()],
            {"detail": f"rows {first + 1}-{last}", "seconds": _SECONDS_PER_CHARACTER * total / count},
        )
        for first, last in pairwise([0, *cuts, len(features)])
    ]


def count_in_runs(features: Features) -> list[Frequencies]:
    """What `choose_terms` needs to know of these rows. Few of them are counted at a time, to save memory."""
    runs = [_count(texts) for texts, _ in _split_rows(features)]
    return [Frequencies.merge(parts) for parts in zip(*runs, strict=True)]


def _count(texts: list[Array]) -> list[Frequencies]:
    return [counts.frequencies() for column in texts for counts in count_terms(column)]


def choose_terms(runs: list[list[Frequencies]], columns: list[str], rules: ViewRules) -> TermStep:
    most = rules.most_terms // len(columns)
    vocabularies = []
    for k in range(0, 2 * len(columns), 2):
        words = Vocabulary.learn([run[k] for run in runs], int(_WORD_SHARE * most))
        vocabularies += [words, Vocabulary.learn([run[k + 1] for run in runs], most - len(words))]
    return TermStep(columns, vocabularies, rules.tf_idf)


def _weigh(texts: list[Array], step: TermStep) -> Matrix:
    """Sublinear TF-IDF, in which each vocabulary has an equal part of a row's length 1."""
    index, parts = step.index, len(step.vocabularies)
    counts, positions, starts = index.count(texts)
    if step.tf_idf:
        values = scale_runs((1 + np.log(counts)) * index.idf.take(positions), starts, parts**-0.5)
    else:
        values = np.ones(len(counts))
    indptr = starts[::parts].astype(np.int32)
    return sparse.csr_array((values, positions, indptr), shape=(len(texts[0]), len(index.idf)))


def _stack(runs: list[Matrix]) -> Matrix:
    return runs[0] if len(runs) == 1 else sparse.vstack(runs, format="csr")
