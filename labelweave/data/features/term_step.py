"""The feature step for free text: n-grams of words and of characters, counted in parallel over the rows."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.stored import stored
from labelweave.data.features.base import Feature, FeatureStep
from labelweave.data.features.text import Counts, Vocabulary, count_terms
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
        step = runner.submit("choose words", _learn, Gathered(counts), columns, rules, seconds=seconds)
        weighed = [
            runner.submit("weigh words", _weigh, counted, step, **about)
            for counted, (_, about) in zip(counts, tasks, strict=True)
        ]
        return step, Gathered(weighed, _stack)

    def transform(self, features: Features, runner: Runner) -> Handle[Matrix]:
        weighed = [
            runner.submit("weigh words", _count_and_weigh, texts, self, **about)
            for texts, about in _split_rows(features)
        ]
        return Gathered(weighed, _stack)

    def describe(self) -> list[Feature]:
        sources = zip(product(self.columns, ("word", "fragment")), self.vocabularies, strict=True)
        return [Feature(*source, term) for source, known in sources for term in known.terms.to_pylist()]


def _split_rows(features: Features) -> list[tuple[list[Array], dict[str, Any]]]:
    """Runs of rows with about as much text in each, and the name and cost of a task on them."""
    lengths = sum(np.fromiter(map(len, texts), int, len(texts)) for texts in features.texts.values())
    total = int(np.sum(lengths))
    count = total // _TASK_CHARACTERS + 1
    cuts = sorted(
        set(np.searchsorted(np.cumsum(lengths), np.arange(1, count) * total / count).tolist()) - {0}
    )
    return [
        (
            [texts[first:last] for texts in features.texts.values()],
            {"detail": f"rows {first + 1}-{last}", "seconds": _SECONDS_PER_CHARACTER * total / count},
        )
        for first, last in pairwise([0, *cuts, len(features)])
    ]


def _count(texts: list[Array]) -> list[Counts]:
    return [counts for column in texts for counts in count_terms(column)]


def _learn(runs: list[list[Counts]], columns: list[str], rules: ViewRules) -> TermStep:
    most = rules.most_terms // len(columns)
    vocabularies = []
    for k in range(0, 2 * len(columns), 2):
        words = Vocabulary.learn([run[k] for run in runs], int(_WORD_SHARE * most))
        vocabularies += [words, Vocabulary.learn([run[k + 1] for run in runs], most - len(words))]
    return TermStep(columns, vocabularies, rules.tf_idf)


def _weigh(counted: list[Counts], step: TermStep) -> Matrix:
    pairs = zip(step.vocabularies, counted, strict=True)
    if step.tf_idf:
        parts = [vocabulary.weigh(counts, len(counted) ** -0.5) for vocabulary, counts in pairs]
    else:
        parts = [vocabulary.select(counts).sign().astype(float) for vocabulary, counts in pairs]
    return sparse.hstack(parts, format="csr")


def _count_and_weigh(texts: list[Array], step: TermStep) -> Matrix:
    return _weigh(_count(texts), step)


def _stack(runs: list[Matrix]) -> Matrix:
    return runs[0] if len(runs) == 1 else sparse.vstack(runs, format="csr")
