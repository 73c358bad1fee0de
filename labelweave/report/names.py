"""Display names of the metrics, and the formatting of numbers in reports."""

import math
from collections.abc import Mapping
from typing import Any

METRIC_TITLES = {
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "average_precision": "Average precision",
    "subset_accuracy": "Subset accuracy",
    "hamming_loss": "Hamming loss",
    "ranking_loss": "Ranking loss",
    "one_error": "One-error",
    "coverage": "Coverage",
}
_AT_K = {
    "precision": "Precision",
    "ndcg": "nDCG",
    "ps_precision": "Propensity-scored precision",
    "ps_ndcg": "Propensity-scored nDCG",
}
# For each kind of metric at k, by its title, the names of those at 1, 3 and 5.
TOP_K_NAMES = {title: [f"{kind}_at_{k}" for k in (1, 3, 5)] for kind, title in _AT_K.items()}
ALL_TITLES = METRIC_TITLES | {
    name: f"{title} at {name.rpartition('_')[2]}" for title, names in TOP_K_NAMES.items() for name in names
}
# With fewer labels, nobody reads only the best five, and those rows would crowd the table.
_MOST_LABELS_WITHOUT_TOP_K = 30
TOP_K_MEANINGS = {
    _AT_K["precision"]: "Share of a row's k best labels that are true",
    _AT_K["ndcg"]: "The same with earlier places counting more, as a share of a perfect ranking",
    _AT_K["ps_precision"]: "Precision in which rare labels count more, as a share of the best possible",
    _AT_K["ps_ndcg"]: "nDCG in which rare labels count more, as a share of the best possible",
}
METRIC_MEANINGS = {
    "micro_f1": "Balance of precision and recall over all labels given",
    "macro_f1": "The same for each label, averaged: rare labels count as much as common ones",
    "average_precision": "How near the top of a row's ranking its true labels are",
    "subset_accuracy": "Share of rows with every label right",
    "hamming_loss": "Share of yes-or-no decisions that are wrong",
    "ranking_loss": "Share of true and false label pairs ranked the wrong way round",
    "one_error": "Share of rows whose top label is wrong",
    "coverage": "How far down a row's ranking its last true label is",
}


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:,.{digits}f}"


def metric_value(value: float | None) -> str:
    """Three decimals, or two significant digits for a value as small as Hamming loss is with many labels."""
    is_small = value is not None and 0 < abs(value) < 0.001
    return number(value, min(9, 1 - math.floor(math.log10(abs(value)))) if value and is_small else 3)


def percent(value: float | None, digits: int = 0) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{digits}%}"


def metric_rows(result: Mapping[str, Any]) -> list[dict[str, str]]:
    """The table of an evaluation, from the content of its metrics.json."""
    bounds = result.get("shortlist", {}).get("upper_bounds", ())
    parts = [(result, [name for name in METRIC_TITLES if name not in bounds])]
    if len(result["labels"]) > _MOST_LABELS_WITHOUT_TOP_K:
        at_k = [name for names in TOP_K_NAMES.values() for name in names if "ndcg_at_1" not in name]
        parts.append((result["top_k"], at_k))
    return [
        {
            "metric": ALL_TITLES[name],
            "value": metric_value(part["mean"][name]),
            "95% interval": " to ".join(map(metric_value, part["interval"][name])),
            "baseline": metric_value(part["baseline"][name]),
        }
        for part, names in parts
        for name in names
    ]
