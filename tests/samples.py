"""Made-up arrays for tests."""

import joblib
import numpy as np
from scipy import sparse

from labelweave.core.runner import SerialRunner


def dense_problem(n=200, d=10, q=4, seed=0, noise=0.5):
    """Correlated labels of falling frequency, from a noisy linear rule."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, _labels(X, q, rng, noise)


def sparse_problem(n=200, d=40, q=4, seed=0, noise=0.3, density=0.15):
    rng = np.random.default_rng(seed)
    X = (rng.random((n, d)) < density).astype(float)
    return sparse.csr_array(X), _labels(X, q, rng, noise)


def _labels(X, q, rng, noise):
    d = X.shape[1]
    weights = rng.normal(size=(d, q)) * (rng.random((d, q)) < 0.5) + 0.5 * rng.normal(size=(d, 1))
    signal = X @ weights
    signal += noise * signal.std(axis=0) * rng.normal(size=signal.shape)
    cuts = [np.quantile(signal[:, c], share) for c, share in enumerate(np.linspace(0.55, 0.85, q))]
    return (signal > cuts).astype(np.int64)


class WatchingRunner(SerialRunner):
    """Remembers each result as its task gave it, which is what a checkpoint must hold."""

    def __init__(self):
        self._results = []

    def start(self, task):
        handle = super().start(task)
        self._results.append((task.name, handle.result(), joblib.hash(handle.result())))
        return handle

    def changed_results(self):
        return [name for name, result, first in self._results if joblib.hash(result) != first]
