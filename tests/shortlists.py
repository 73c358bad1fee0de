"""A cheap method whose predictions are sparse, and tagged texts with many labels."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.encoders.matrix import without_texts
from labelweave.core.label_matrices import keep_top
from labelweave.core.stored import stored


@stored("tests.Centroids")
class Centroids(MultiLabelClassifier):
    """Shortlists the labels whose mean row is most like the row. `as_arrays` gives the same answers dense."""

    _scores_are_probabilities = _takes_sparse_labels = _takes_unknown_cells = True
    n_jobs = None

    def __init__(self, length=6, threshold=0.4, as_arrays=False):
        self.length, self.threshold, self.as_arrays = length, threshold, as_arrays

    @property
    def shortlists_labels(self):
        return not self.as_arrays

    def fit(self, X, y):
        return super().fit(without_texts(X), y)

    def linear_view(self, X):
        return self._check(X), self.coef_.toarray() if self.as_arrays else self.coef_

    def _check(self, X):
        return super()._check(without_texts(X))

    def _fit(self, X, Y, runner, unknown=None):
        self.coef_ = normalize(keep_top(sparse.csr_array(Y.T @ X).sorted_indices(), 40))

    def _scores(self, X, runner):
        scores = keep_top(sparse.csr_array(normalize(X) @ self.coef_.T).sorted_indices(), self.length)
        return scores.toarray() if self.as_arrays else scores

    def _predict(self, X, runner):
        scores = self._scores(X, runner)
        on = scores > self.threshold
        doubtful = (scores > self.threshold - 0.1) > on
        doubt = doubtful.sum(axis=1).astype(float)
        return Prediction(on.astype(np.uint8), scores, doubtful, doubt, doubt > 1)


def tagged_texts(rows, labels, seed=0, tags_a_row=2):
    """Each tag brings its own word four times in five. Enough rows have every label between them."""
    rng = np.random.default_rng(seed)
    words = [
        "".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (labels, 6))
    ]
    tags = (labels ** rng.random((rows, tags_a_row))).astype(int) - 1
    tags.ravel()[rng.permutation(tags.size)[:labels]] = np.arange(min(labels, tags.size))
    said = np.where(rng.random(tags.shape) < 0.8, tags, rng.integers(labels, size=tags.shape))
    return pd.DataFrame(
        {
            "id": [f"{seed}-{row}" for row in range(rows)],
            "text": [
                " ".join([*(words[tag] for tag in row), f"case {seed}x{at}"]) for at, row in enumerate(said)
            ],
            "tags": ["|".join(f"t{tag}" for tag in sorted(set(row))) for row in tags],
        }
    )
