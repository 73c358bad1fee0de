"""Metrics and stratified folds on 100,000 rows × 100 labels, beside the usual libraries."""

from collections.abc import Callable

import numpy as np
from sklearn import metrics

from benchmarks.harness import Row, cpu_seconds
from labelweave.core.folds import split_rows
from labelweave.core.metrics import score_all


def made_up_labels(n: int, q: int = 100) -> np.ndarray:
    """About five labels a row, of falling frequency."""
    return (np.random.default_rng(0).random((n, q)) < np.geomspace(0.002, 0.25, q)).astype(np.int64)


def scikit_learn_metrics(Y: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    ranked = Y.any(axis=1) & ~Y.all(axis=1)
    some, their_scores = Y[ranked], scores[ranked]
    return {
        "hamming_loss": metrics.hamming_loss(Y, labels),
        "ranking_loss": metrics.label_ranking_loss(some, their_scores),
        "one_error": 1 - some[np.arange(len(some)), their_scores.argmax(axis=1)].mean(),
        "coverage": metrics.coverage_error(some, their_scores) - 1,
        "average_precision": metrics.label_ranking_average_precision_score(some, their_scores),
        "micro_f1": metrics.f1_score(Y, labels, average="micro", zero_division=0),
        "macro_f1": metrics.f1_score(Y, labels, average="macro", zero_division=0),
        "subset_accuracy": metrics.accuracy_score(Y, labels),
    }


def all_metrics(quick: bool) -> list[Row]:
    Y = made_up_labels(5_000 if quick else 100_000)
    scores = Y + np.random.default_rng(1).normal(scale=0.4, size=Y.shape)
    labels = (scores > 0.8).astype(np.int64)
    for measure in (score_all, scikit_learn_metrics):
        measure(Y[:100], labels[:100], scores[:100])
    ours, found = cpu_seconds(lambda: score_all(Y, labels, scores))
    theirs, expected = cpu_seconds(lambda: scikit_learn_metrics(Y, labels, scores))
    name = f"{len(Y):,} × 100"
    quality = {name: (found["average_precision"], expected["average_precision"])}
    difference = max(abs(found[metric] - expected[metric]) for metric in found)
    note = f"The largest difference in any of the eight is {difference:.0e}."
    return [Row("all metrics", "scikit-learn", 10, {name: theirs / ours}, quality, note)]


def evenness(Y: np.ndarray, tests: list[np.ndarray]) -> float:
    """1 less the mean relative error of a label's count in a fold."""
    counts = np.array([Y[test].sum(axis=0) for test in tests])
    return float(1 - np.abs(counts / counts.mean(axis=0) - 1).mean())


def stratification(quick: bool) -> list[Row]:
    from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

    def our_tests(Y: np.ndarray) -> list[np.ndarray]:
        return [split.test for split in split_rows(Y, 5)]

    def their_tests(Y: np.ndarray) -> list[np.ndarray]:
        return [test for _, test in MultilabelStratifiedKFold(5, shuffle=True, random_state=0).split(Y, Y)]

    Y = made_up_labels(5_000 if quick else 100_000)
    our_tests(Y[:100]), their_tests(Y[:100])
    ours, found = cpu_seconds(lambda: our_tests(Y))
    theirs, expected = cpu_seconds(lambda: their_tests(Y))
    name = f"{len(Y):,} × 100"
    quality = {name: (evenness(Y, found), evenness(Y, expected))}
    note = "Quality is 1 less the mean relative error of a label's count in a fold."
    return [Row("stratified folds", "iterative-stratification", 10, {name: theirs / ours}, quality, note)]


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {"metrics": all_metrics, "folds": stratification}
