"""Tests whether the predictions for a file differ from those on the training data, beyond chance."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from labelweave.core.arrays import Array
from labelweave.data.model import Model
from labelweave.data.score_columns import MOST_SCORE_COLUMNS
from labelweave.report.names import percent

# A rate has drifted if it passes all three: the chance of a false alarm in a file, a difference, a ratio.
FALSE_ALARM_CHANCE = 0.001
LEAST_DIFFERENCE = 0.02
LEAST_ODDS_RATIO = 1.5
_MOST_DESCRIBED = 10
_COMMONEST_LISTED = 200


@dataclass
class Totals:
    """Counts over the rows predicted so far."""

    labels: Array
    rows: int = 0
    review: int = 0
    notes: list[str] = field(default_factory=list)
    # For each column, the rows in which it is empty.
    gaps: Array | int = 0

    def add(self, other: "Totals") -> None:
        self.labels = self.labels + other.labels
        self.gaps = self.gaps + other.gaps
        self.rows += other.rows
        self.review += other.review
        self.notes += [note for note in other.notes if note not in self.notes]


def measure_drift(model: Model, totals: Totals) -> dict[str, Any]:
    """Each label's rate and the review share, now and in training, and which of them have drifted.

    A rate is normal anywhere between the model's references and a label's rate in the training labels.
    Of very many labels, all are tested, but only the commonest and those that drifted are listed.
    """
    references = model.summary.get("references", [])
    given = np.asarray(model.summary["label_counts"]) / model.summary["rows"]
    usual_rates = [given, *(np.asarray(reference["label_rates"]) for reference in references)]
    usual_shares = [reference["review_share"] for reference in references]
    sizes = totals.rows, min([model.summary["rows"], *(reference["rows"] for reference in references)])
    tests = len(given) + 1

    rates, share = totals.labels / max(totals.rows, 1), totals.review / max(totals.rows, 1)
    moved = _is_outside(rates, usual_rates, sizes, tests)
    # A model is surer of the rows that it has seen, so only a held-out share is a fair standard.
    is_fair = any(reference["held_out"] for reference in references)
    share_moved = is_fair and bool(_is_outside(share, usual_shares, sizes, tests))
    listed = np.arange(len(given))
    if len(given) > MOST_SCORE_COLUMNS:
        listed = np.union1d(np.argsort(-given, kind="stable")[:_COMMONEST_LISTED], np.flatnonzero(moved))
    figures = (values[listed].tolist() for values in (usual_rates[-1], rates, moved))
    columns = zip([model.label_names[label] for label in listed], *figures, strict=True)
    emptied = _emptied_columns(model, totals)
    return {
        "drifted": bool(moved.any() or share_moved or emptied),
        "empty_columns": emptied,
        "review_share": {
            "training": usual_shares[-1] if references else None,
            "now": share,
            "drifted": share_moved,
        },
        "labels": [dict(zip(("label", "training", "now", "drifted"), row, strict=True)) for row in columns],
    }


def named_rates(drift: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Every rate in a result of `measure_drift`, after what it is the rate of."""
    columns = [(f"column {r['column']!r} empty", {**r, "drifted": True}) for r in drift["empty_columns"]]
    labels = [(f"label {rate['label']}", rate) for rate in drift["labels"]]
    return [*columns, ("review share", drift["review_share"]), *labels]


def describe_drift(drift: dict[str, Any]) -> list[str]:
    """A phrase for each thing that has drifted, as in "label bug 12.0% to 31.5%"."""
    moved = [(what, rate) for what, rate in named_rates(drift) if rate["drifted"]]
    phrases = [f"{what} {percent(rate['training'], 1)} to {percent(rate['now'], 1)}" for what, rate in moved]
    rest = len(phrases) - _MOST_DESCRIBED
    return phrases if rest <= 0 else [*phrases[:_MOST_DESCRIBED], f"and {rest:,} more"]


def _emptied_columns(model: Model, totals: Totals) -> list[dict[str, Any]]:
    """The columns that are empty far more often than in training, and on most rows."""
    names, _, texts = model.layout.features()
    # A model of format 1 knows only that none of its columns was wholly empty.
    then = model.familiarity.gap_shares if model.familiarity else np.zeros(len(names) + len(texts))
    now = np.broadcast_to(totals.gaps / max(totals.rows, 1), then.shape)
    moved = _is_outside(now, [then], (totals.rows, model.summary["rows"]), len(then))
    emptied = moved & (now > (1 + then) / 2 if model.familiarity else now == 1)
    return [
        {
            "column": [*names, *texts][column],
            "training": float(then[column]) if model.familiarity else None,
            "now": float(now[column]),
        }
        for column in np.flatnonzero(emptied)
    ]


def _is_outside(now: Any, usual: list[Any], sizes: tuple[int, int], tests: int) -> Array:
    then = np.clip(now, np.min(usual, axis=0), np.max(usual, axis=0))
    low, high = np.minimum(now, then), np.maximum(now, then)
    distance = np.abs(_anscombe(now, sizes[0]) - _anscombe(then, sizes[1]))
    noise = np.sqrt(1 / (sizes[0] + 0.5) + 1 / (sizes[1] + 0.5))
    beyond_chance = distance > -ndtri(FALSE_ALARM_CHANCE / tests / 2) * noise
    large = (high - low >= LEAST_DIFFERENCE) & (high * (1 - low) >= LEAST_ODDS_RATIO * low * (1 - high))
    return beyond_chance & large & (sizes[0] > 0)


def _anscombe(rate: Any, rows: int) -> Array:
    """Anscombe's transform, whose variance is 1 / (rows + 0.5) at any rate, even a rare label's."""
    return 2 * np.arcsin(np.sqrt((rate * rows + 3 / 8) / (rows + 3 / 4)))
