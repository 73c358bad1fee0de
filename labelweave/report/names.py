"""Display names of the metrics, and the formatting of numbers in reports."""

import math
from collections.abc import Mapping, Sequence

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


def percent(value: float | None, digits: int = 0) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{digits}%}"


def metric_rows(
    mean: Mapping[str, float], intervals: Mapping[str, Sequence[float]], baseline: Mapping[str, float]
) -> list[dict[str, str]]:
    return [
        {
            "metric": title,
            "value": number(mean[name]),
            "95% interval": " to ".join(map(number, intervals[name])),
            "baseline": number(baseline[name]),
        }
        for name, title in METRIC_TITLES.items()
    ]
