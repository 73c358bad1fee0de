"""Facts about a data set, for `labelweave describe`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelweave.data.dataset import Dataset
from labelweave.data.features.gaps import gap_counts
from labelweave.data.labels.matrix import Labels, row_counts
from labelweave.data.safeguards.leaks import find_leaks
from labelweave.data.safeguards.training_record import labelset_hashes

RARE_BELOW = 10
_MOST_PAIRS = 10
_FEWEST_TOGETHER = 3


def describe(dataset: Dataset) -> dict[str, Any]:
    """Size, columns, duplicates and label statistics, as JSON values."""
    layout, features = dataset.layout, dataset.features
    gaps = dict(zip([*features.names, *features.texts], gap_counts(features).tolist(), strict=True))
    rows = pd.DataFrame({"features": dataset.row_hashes(), "labels": labelset_hashes(dataset.labels.matrix)})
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
        "labelsets": rows["labels"].nunique(),
        **_label_facts(dataset.labels),
        "together": _pairs(dataset.labels),
        "leaks": [asdict(leak) for leak in find_leaks(dataset)],
    }


def _label_facts(labels: Labels) -> dict[str, Any]:
    n, names, counts = len(labels), labels.names, labels.counts()
    smaller = np.minimum(counts, n - counts)
    # The larger side of a label over its smaller one. A label that never varies has none.
    ratios = [(n - side) / side if side else None for side in smaller.tolist()]
    defined = [ratio for ratio in ratios if ratio is not None]
    return {
        "cardinality": float(counts.sum() / n),
        "density": float(counts.sum() / (n * len(names))),
        "rows_without_labels": int(np.sum(row_counts(labels.matrix) == 0)),
        "mean_imbalance_ratio": float(np.mean(defined)) if defined else None,
        "max_imbalance_ratio": max(defined, default=None),
        "label_counts": dict(zip(names, counts.tolist(), strict=True)),
        "imbalance_ratios": dict(zip(names, ratios, strict=True)),
        "rare_labels": [name for name, count in zip(names, counts, strict=True) if 0 < count < RARE_BELOW],
        "empty_labels": [name for name, count in zip(names, counts, strict=True) if count == 0],
    }


def _pairs(labels: Labels) -> list[dict[str, Any]]:
    """The pairs of labels with the highest correlation."""
    n, names, counts = len(labels), labels.names, labels.counts().astype(float)
    on = labels.matrix.astype(float)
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
