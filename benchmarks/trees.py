"""The tree ensembles beside their peers over scikit-learn's entropy tree: fit and predict, on one fold.

Both sides get the same matrix, dense or sparse. Where the peer would take minutes, both sides get fewer
labels, as each row's note says.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import multioutput
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import LARGER, Row, cpu_seconds, folds, inputs
from labelweave import COCOA, ECCRU, LDAMLIMB, BinaryRelevance, CCkEL, ClassifierChain, RAkEL
from labelweave.core.arrays import dense

Split = tuple[Any, np.ndarray, Any, np.ndarray]
# From the number of labels to an unfitted model.
Maker = Callable[[int], Any]
AT_LEAST_SECONDS = 0.15


def entropy_tree() -> DecisionTreeClassifier:
    return DecisionTreeClassifier(criterion="entropy", random_state=0)


def splits(quick: bool, most_labels: int | None) -> Iterator[tuple[str, Split]]:
    """The first fold of each data set, with evenly spaced labels if it has too many."""
    for name in ("emotions", "medical") if quick else inputs:
        X, Y, new, truth = folds(name)[0]
        q = Y.shape[1]
        labels = np.linspace(0, q - 1, min(q, 6 if quick or name in LARGER else most_labels or q)).astype(int)
        yield name, (X, Y[:, labels], new, truth[:, labels])


def measure(make: Maker, split: Split) -> tuple[float, float]:
    """CPU seconds and micro F1."""
    X, Y, new, truth = split
    make(3).fit(X[:60], Y[:60, :3]).predict(new[:5])
    seconds, labels = cpu_seconds(lambda: make(Y.shape[1]).fit(X, Y).predict(new), AT_LEAST_SECONDS)
    return seconds, f1_score(truth, dense(labels) > 0, average="micro", zero_division=0)


def compare(row: Row, ours: Maker, peer: Maker, quick: bool, most_labels: int | None = None) -> list[Row]:
    row.note = "Quality is micro F1." + (
        f" At most {most_labels} labels of each data set." if most_labels else ""
    )
    for name, split in splits(quick, most_labels):
        (our_seconds, our_f1), (peer_seconds, peer_f1) = measure(ours, split), measure(peer, split)
        row.ratios[name], row.quality[name] = peer_seconds / our_seconds, (our_f1, peer_f1)
    return [row]


class RakelPeer:
    """scikit-multilearn-ng's RakelO. Dense features reach its trees dense, and sparse ones sparse."""

    def __init__(self, size: int, count: int) -> None:
        self.size, self.count = size, count

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        from skmultilearn.ensemble import RakelO

        # It draws its labelsets from the global generator, and one more of them than it is asked for.
        random.seed(0)
        self.model = RakelO(entropy_tree(), self.count - 1, self.size, [not sparse.issparse(X), True])
        self.model.fit(as_matrix(X), Y)
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict(as_matrix(X))


def as_matrix(X: Any) -> Any:
    return sparse.csr_matrix(X) if sparse.issparse(X) else X


def cckel(quick: bool) -> list[Row]:
    def peer(q: int) -> RakelPeer:
        return RakelPeer(max(q // 3, 3), q if q > 3 else 2)

    row = Row("CCkEL: fit and predict", "scikit-multilearn-ng RakelO", 20)
    return compare(row, lambda q: CCkEL(), peer, quick, most_labels=75)


def rakel(quick: bool) -> list[Row]:
    def peer(q: int) -> RakelPeer:
        return RakelPeer(3, 2 * q if q > 3 else 2)

    row = Row("RAkEL: fit and predict", "scikit-multilearn-ng RakelO", 20)
    return compare(row, lambda q: RAkEL(random_state=0), peer, quick, most_labels=45)


def binary_relevance(quick: bool) -> list[Row]:
    row = Row("BinaryRelevance: fit and predict", "scikit-learn MultiOutputClassifier", 10)
    return compare(
        row, lambda q: BinaryRelevance(), lambda q: multioutput.MultiOutputClassifier(entropy_tree()), quick
    )


def classifier_chain(quick: bool) -> list[Row]:
    row = Row("ClassifierChain: fit and predict", "scikit-learn ClassifierChain", 10)
    return compare(
        row, lambda q: ClassifierChain(), lambda q: multioutput.ClassifierChain(entropy_tree()), quick, 75
    )


def imbalanced(method: Any, quick: bool) -> list[Row]:
    row = Row(f"{method.__name__}: fit and predict", "the same class over scikit-learn's tree", 5)
    return compare(
        row, lambda q: method(random_state=0), lambda q: method(entropy_tree(), random_state=0), quick, 27
    )


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "cckel": cckel,
    "rakel": rakel,
    "br": binary_relevance,
    "cc": classifier_chain,
    **{method.__name__.lower(): partial(imbalanced, method) for method in (COCOA, ECCRU, LDAMLIMB)},
}
