"""Latent Dirichlet allocation over labels: rows are the documents, and their labels the words.

Most rows repeat another's labels, so each distinct row is fitted once, with a weight, which
scikit-learn's implementation does not take.
"""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.ensembles.labelsets import list_positives, powerset_classes
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream

MOST_ROUNDS = 300
TOLERANCE = 1e-4


def topic_shares(Y: Array, n_topics: int, row_prior: float, label_prior: float, seed: int) -> Array:
    """Each row's share of each topic, n × n_topics, by variational Bayes (Blei, Ng and Jordan, 2003)."""
    q = Y.shape[1]
    classes, examples = powerset_classes(list_positives(Y), np.arange(q))
    documents, words = (np.ascontiguousarray(part) for part in np.nonzero(Y[examples]))
    of_labels = stream(seed, "topics").gamma(100, 0.01, (q, n_topics))
    of_rows = np.ones((len(examples), n_topics))
    _fit(documents, words, np.bincount(classes), of_rows, of_labels, row_prior, label_prior)
    return (of_rows / of_rows.sum(axis=1, keepdims=True))[classes]


def topic_bits(shares: Array) -> Array:
    """A topic is on when its share is within 1 / n_topics of the row's largest."""
    return (shares.max(axis=1, keepdims=True) - shares < 1 / shares.shape[1]).astype(np.uint8)


@kernel
def _fit(
    documents: Array,
    words: Array,
    repeats: Array,
    of_rows: Array,
    of_labels: Array,
    row_prior: float,
    label_prior: float,
) -> None:
    """Iterates the Dirichlet parameters of the rows and of the topics, in place, to their fixed point."""
    n_topics = of_rows.shape[1]
    row_terms, label_terms = np.full(of_rows.shape, np.inf), np.empty(of_labels.shape)
    for _ in range(MOST_ROUNDS):
        change = 0.0
        for topic in range(n_topics):
            scale = _exp_digamma(of_labels[:, topic].sum())
            for label in range(len(of_labels)):
                label_terms[label, topic] = _exp_digamma(of_labels[label, topic]) / scale
                of_labels[label, topic] = label_prior
            for row in range(len(of_rows)):
                term = _exp_digamma(of_rows[row, topic])
                change = max(change, abs(term - row_terms[row, topic]))
                row_terms[row, topic], of_rows[row, topic] = term, row_prior
        for i in range(len(words)):
            row, label, total = documents[i], words[i], 0.0
            for topic in range(n_topics):
                total += row_terms[row, topic] * label_terms[label, topic]
            for topic in range(n_topics):
                share = row_terms[row, topic] * label_terms[label, topic] / total
                of_rows[row, topic] += share
                of_labels[label, topic] += repeats[row] * share
        if change < TOLERANCE:
            return


@kernel
def _exp_digamma(x: float) -> float:
    """exp(ψ(x)), by the recurrence up to 6 and the asymptotic series from there."""
    shift = 0.0
    while x < 6:
        shift -= 1 / x
        x += 1
    square = 1 / (x * x)
    return max(x * np.exp(shift - 0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))), 1e-100)
