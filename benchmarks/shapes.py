"""Made-up inputs, in shapes that the public data sets lack. Nothing is tuned to them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_multilabel_classification


def measurements(rows: int, features: int, labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy readings of eight hidden causes, and labels that follow curved rules in those causes."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(rows, 8))
    X = causes @ rng.normal(size=(8, features)) + rng.normal(size=(rows, features))
    signal = causes @ rng.normal(size=(8, labels)) + np.abs(causes @ rng.normal(size=(8, labels)))
    signal += rng.normal(size=signal.shape)
    ranks = signal.argsort(axis=0).argsort(axis=0) / rows
    return X, (ranks > np.linspace(0.7, 0.97, labels)).astype(np.uint8)


def word_counts(rows: int, features: int, labels: int) -> tuple[Any, np.ndarray]:
    X, Y = make_multilabel_classification(
        rows, features, n_classes=labels, length=150, sparse=True, random_state=0
    )
    return sparse.csr_array(X), Y.astype(np.uint8)


SHAPES: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    "tall": partial(measurements, 25_000, 12, 6),
    "wide": partial(measurements, 300, 4000, 6),
    "dense": partial(measurements, 1500, 200, 8),
    "sparse counts": partial(word_counts, 2500, 2000, 8),
    "many labels": partial(measurements, 800, 30, 120),
}
