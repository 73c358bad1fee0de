"""Facts about a data set, for `labelweave describe`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.data.dataset import Dataset
from labelweave.data.safeguards.leaks import find_leaks

RARE_BELOW = 10
_MOST_PAIRS = 10
_FEWEST_TOGETHER = 3


def describe(dataset: Dataset) -> dict[str, Any]:
    """Size, columns, duplicates and label statistics, as JSON values."""
    layout, features = dataset.layout, dataset.features
    gaps = _count_gaps(dataset)
    labelsets = np.unique(np.packbits(dataset.Y, axis=1), axis=0, return_inverse=True)[1].ravel()
    rows = pd.DataFrame({"features": dataset.row_hashes(), "labels": labelsets})
    facts = {
        "name": dataset.name,
        "rows": len(dataset),
        "features": len(features.names) + len(features.texts),
        "labels": len(dataset.label_names),
        "columns": [
            {"name": name, "type": "category" if kind == "nominal" else kind, "missing": gaps.get(name)}
            for name, kind in zip(layout.names, layout.kinds, strict=True)
        ],
        "duplicate_rows": int(rows.duplicated("features").sum()),
        "duplicates_with_other_labels": int(rows.duplicated("features").sum() - rows.duplicated().sum()),
        "notes": dataset.notes,
    }
    if not dataset.label_names:
        return facts
    return {
        **facts,
        "labelsets": int(labelsets.max()) + 1,
        **_label_facts(dataset.Y, dataset.label_names),
        "together": _pairs(dataset.Y, dataset.label_names),
        "leaks": [asdict(leak) for leak in find_leaks(dataset)],
    }


def _count_gaps(dataset: Dataset) -> dict[str, int]:
    features, values = dataset.features, dataset.features.values
    if sparse.issparse(values):
        counts = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1])
    else:
        counts = np.isnan(values).sum(axis=0)
    gaps = dict(zip(features.names, counts.tolist(), strict=True))
    blank = [features.names[column] for column, levels in features.levels.items() if "" in levels]
    return gaps | {name: int(np.sum(features.column(name) == "")) for name in (*blank, *features.texts)}


def _label_facts(Y: Array, names: list[str]) -> dict[str, Any]:
    counts = Y.sum(axis=0, dtype=int)
    smaller = np.minimum(counts, len(Y) - counts)
    # The larger side of a label over its smaller one. A label that never varies has none.
    ratios = [(len(Y) - side) / side if side else None for side in smaller.tolist()]
    defined = [ratio for ratio in ratios if ratio is not None]
    return {
        "cardinality": float(counts.sum() / len(Y)),
        "density": float(Y.mean()),
        "rows_without_labels": int(np.sum(~Y.any(axis=1))),
        "mean_imbalance_ratio": float(np.mean(defined)) if defined else None,
        "max_imbalance_ratio": max(defined, default=None),
        "label_counts": dict(zip(names, counts.tolist(), strict=True)),
        "imbalance_ratios": dict(zip(names, ratios, strict=True)),
        "rare_labels": [name for name, count in zip(names, counts, strict=True) if 0 < count < RARE_BELOW],
        "empty_labels": [name for name, count in zip(names, counts, strict=True) if count == 0],
    }


def _pairs(Y: Array, names: list[str]) -> list[dict[str, Any]]:
    """The pairs of labels with the highest correlation."""
    n, counts = len(Y), Y.sum(axis=0, dtype=float)
    on = sparse.csr_array(Y).astype(float)
    both = sparse.triu(on.T @ on, k=1, format="coo")
    first, second = counts[both.row], counts[both.col]
    spread = np.sqrt(first * (n - first) * second * (n - second))
    correlation = (n * both.data - first * second) / np.maximum(spread, 1)
    correlation[both.data < _FEWEST_TOGETHER] = 0
    return [
        {
            "labels": [names[both.row[pair]], names[both.col[pair]]],
            "rows": int(both.data[pair]),
            "correlation": float(correlation[pair]),
        }
        for pair in np.argsort(-correlation, kind="stable")[:_MOST_PAIRS]
        if correlation[pair] > 0
    ]
