"""Tells blank labels that mean "none applies" from those of rows that nobody has tagged yet.

A cheap model gives each row a score for being like a tagged row. A quarter of the tagged rows score above
their upper quartile, and hardly any row that truly has no label does. So four times the blank rows above it
estimates the untagged ones. Two models' estimates are averaged. One predicts the labels from the tagged
rows, and says too many where labels are hard to learn. One tells tagged rows from blank ones, and says too
few where the newest rows have new topics.
"""

import numpy as np

from labelweave.core.arrays import Array, dense
from labelweave.core.errors import UserError
from labelweave.core.parallel.seeds import stream
from labelweave.data.dataset import Dataset
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.typed import Features
from labelweave.data.labels.matrix import row_counts
from labelweave.data.safeguards.copies import find_copies

# As a share of all rows. Below it, the estimate is within what true blanks give.
_MOST_UNTAGGED = 0.13
_FEWEST_TAGGED, _FEWEST_SURE_BLANKS = 12, 4
_SAMPLE_ROWS = 800
_FOLDS = 4
_PENALTY = 0.5


def refuse_untagged_rows(dataset: Dataset) -> None:
    """Raises if many rows with blank labels look as if they had only not been tagged yet."""
    blank = dataset.blank_rows
    if blank is None or blank.mean() < _MOST_UNTAGGED:
        return
    untagged = estimate_untagged(dataset, blank)
    if untagged >= _MOST_UNTAGGED * len(dataset):
        raise UserError(
            f"{blank.sum():,} of the {len(dataset):,} rows have blank labels, and about {untagged:,} of "
            'those look like the tagged rows. Learning them as "no label" would spoil the model. If they '
            "have not been tagged yet, give --blank-labels skip. If a blank means that no label applies, "
            "give --blank-labels no. The model keeps the answer."
        )


def estimate_untagged(dataset: Dataset, blank: Array) -> int:
    """About how many of the `blank` rows would get a label if someone tagged them."""
    tagged = np.flatnonzero(row_counts(dataset.labels.matrix))
    if len(tagged) < _FEWEST_TAGGED:
        # Too few to learn from. Beside so few, a great many blanks are unlikely to be meant.
        return int(blank.sum()) if blank.sum() > 10 * _FEWEST_TAGGED else 0
    rng = stream(0, "untagged")
    tagged, blanks = (rng.permutation(rows)[:_SAMPLE_ROWS] for rows in (tagged, np.flatnonzero(blank)))
    sample = dataset.take(np.concatenate([tagged, blanks]))
    is_tagged = np.arange(len(sample)) < len(tagged)
    kernel, fold_of = _kernel(sample), _folds(sample)
    # Labels that the sample lacks all score 0, so one stands for them all.
    counts = sample.labels.counts()
    Y = dense(sample.labels.matrix[:, np.union1d(np.flatnonzero(counts), counts.argmin())]).astype(float)
    by_labels = _share_like_tagged(kernel, fold_of, is_tagged, Y, learn_from=is_tagged)
    contrast = is_tagged[:, None] - is_tagged.mean()
    by_contrast = _share_like_tagged(kernel, fold_of, is_tagged, contrast, learn_from=True)
    return round((by_labels + by_contrast) / 2 * blank.sum())


def _kernel(sample: Dataset) -> Array:
    """A Gaussian kernel, lowered so that a row unlike all training rows scores about 0."""
    X = FeatureSteps("scaled").fit_transform(_content(sample.features))
    products = dense(X @ X.T)
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    kernel = np.exp(-2 * distances / max(distances.mean(), 1e-12))
    return kernel - np.quantile(kernel, 0.1)


def _content(features: Features) -> Features:
    """The text, or else the numbers. A date or a status sets untagged rows apart just for being new."""
    if features.texts:
        return features.without(features.names)
    others = {
        name
        for name, kind in zip(features.names, features.kinds, strict=True)
        if kind in ("date", "category")
    }
    return features.without(others) if 2 * len(others) < len(features.names) else features


def _folds(sample: Dataset) -> Array:
    copies = find_copies(sample)
    return (np.arange(len(sample)) if copies is None else copies) % _FOLDS


def _share_like_tagged(
    kernel: Array, fold_of: Array, is_tagged: Array, targets: Array, learn_from: Array | bool
) -> float:
    """The share of blank rows, by the out-of-fold top scores of a kernel ridge regression on `targets`."""
    top = np.zeros(len(kernel))
    for fold in np.unique(fold_of):
        train, test = (fold_of != fold) & learn_from, fold_of == fold
        system = kernel[np.ix_(train, train)] + _PENALTY * np.eye(train.sum())
        top[test] = (kernel[np.ix_(test, train)] @ np.linalg.solve(system, targets[train])).max(axis=1)
    is_high = top >= np.quantile(top[is_tagged], 0.75)
    if is_high[~is_tagged].sum() < _FEWEST_SURE_BLANKS:
        return 0.0
    # Where few rows differ, scores tie, and well over a quarter of the tagged rows are high.
    return float(min(1, is_high[~is_tagged].mean() / is_high[is_tagged].mean()))
