"""A feature matrix that carries the texts which it was made from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix


class TextMatrix(sparse.csr_array):
    """An ordinary sparse matrix to any estimator. One that has an encoder also reads its `texts`.

    Choosing rows keeps their texts. Any other operation gives a matrix without them.
    """

    texts: Sequence[Array] = ()  # for each text column, one str for each row

    @classmethod
    def of(cls, X: Matrix, texts: Sequence[Array]) -> "TextMatrix":
        matrix = cls(X)
        matrix.texts = list(texts)
        return matrix

    def __getitem__(self, key: Any) -> Any:
        chosen = super().__getitem__(key)
        if isinstance(chosen, TextMatrix) and chosen.ndim == 2 and not isinstance(key, tuple):
            chosen.texts = [column[key] for column in self.texts]
        return chosen


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """The rows of all parts, with their texts if they carry any."""
    if not sparse.issparse(parts[0]):
        return np.vstack(parts)
    X = sparse.vstack(parts, format="csr")
    if not isinstance(parts[0], TextMatrix):
        return X
    return TextMatrix.of(
        X, [np.concatenate(column) for column in zip(*(p.texts for p in parts), strict=True)]
    )


def without_texts(X: Any) -> Any:
    return sparse.csr_array(X) if isinstance(X, TextMatrix) else X


def texts_of(X: Any) -> Array | None:
    """One text for each row, or None if `X` carries none.

    Several columns are joined shortest first, so that a long body leaves room for its subject.
    """
    if not isinstance(X, TextMatrix) or not X.texts:
        return None
    if len(X.texts) == 1:
        return X.texts[0]
    joined = (". ".join(sorted(filter(None, cells), key=len)) for cells in zip(*X.texts, strict=True))
    return np.fromiter(joined, object, X.shape[0])
