"""Which training rows the encoder expert reads, so that its memory and time stay within bounds."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.seeds import stream
from labelweave.core.weave.experts.encoder.attention import passes
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.text import encoding_seconds, estimated_tokens
from labelweave.core.weave.training import Training

# Of the rows beyond the validation rows. With the default encoder, their states take about 450 MB.
_MOST_TOKENS = 1_200_000
_MOST_KERNEL_ROWS = 8000
_FEWEST_ROWS = 500


def further_rows(splits: Splits, tokens: Array) -> Array:
    """The rows to encode besides the validation rows, in random order, given each row's `tokens`."""
    others = stream(splits.seed, "encoder").permutation(np.flatnonzero(splits.fold_of_row >= splits.folds))
    return others[tokens[others].cumsum() <= _MOST_TOKENS]


@dataclass(frozen=True)
class Sample:
    """All validation rows, and some of the others. Apart from `rows`, it numbers them among themselves."""

    rows: Array
    fold_of_row: Array
    folds: int
    groups: Array | None
    seed: int
    encoding_seconds: float
    attention_seconds: float  # for one fit

    @classmethod
    def of(cls, training: Training, allowance: float = np.inf) -> "Sample":
        """The largest that is expected to take under `allowance` seconds, or else the smallest."""
        assert training.text
        splits, texts, q = training.splits, training.text.texts, training.Y.shape[1]
        tokens = estimated_tokens(texts)
        others = further_rows(splits, tokens)
        while True:
            rows = np.sort(np.concatenate([splits.validation_rows, others]))
            groups = None if splits.groups is None else splits.groups[rows]
            attention = float(passes(len(rows)) * tokens[rows].sum() * (1e-6 + 3e-8 * q))
            seconds = encoding_seconds(texts[rows]), attention
            sample = cls(rows, splits.fold_of_row[rows], splits.folds, groups, splits.seed, *seconds)
            if sample.seconds <= allowance or len(others) <= _FEWEST_ROWS:
                return sample
            others = others[: len(others) * 3 // 4]

    @property
    def validation_rows(self) -> Array:
        return np.flatnonzero(self.fold_of_row < self.folds)

    @property
    def kernel_rows(self) -> Array:
        """All rows if they are few enough for an exact kernel, and otherwise some that are never held out."""
        others = np.flatnonzero(self.fold_of_row >= self.folds)
        if len(self.rows) <= _MOST_KERNEL_ROWS or not len(others):
            return np.arange(len(self.rows))
        return np.sort(stream(self.seed, "encoder kernel").permutation(others)[:_MOST_KERNEL_ROWS])

    @property
    def attention_folds(self) -> list[int | None]:
        """Each fold, and then None for all rows. A mean of the folds' heads would weaken rare labels."""
        return [*range(self.folds), None]

    @property
    def kernel_seconds(self) -> float:
        m = min(len(self.rows), _MOST_KERNEL_ROWS)
        return 0.1 + 0.05 * self.encoding_seconds + 7e-8 * m**2 + 1.5e-11 * m**3

    @property
    def seconds(self) -> float:
        return (
            self.encoding_seconds + self.kernel_seconds + len(self.attention_folds) * self.attention_seconds
        )
