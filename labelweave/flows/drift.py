"""Whether new predictions look like those on the training data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from labelweave.core.arrays import Array
from labelweave.core.seeds import stream
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model

REFERENCE_ROWS = 500
# A rate has drifted if it passes all three: the chance of a false alarm in a file, a difference, a ratio.
FALSE_ALARM_CHANCE = 0.001
LEAST_DIFFERENCE = 0.02
LEAST_ODDS_RATIO = 1.5


@dataclass
class Totals:
    """Counts over the rows predicted so far."""

    labels: Array
    rows: int = 0
    review: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Totals") -> None:
        self.labels = self.labels + other.labels
        self.rows += other.rows
        self.review += other.review
        self.notes += [note for note in other.notes if note not in self.notes]


def training_reference(model: Model, dataset: Dataset) -> dict[str, Any]:
    """The rates to expect: out of fold where the method has them, else on a sample of its training rows."""
    if "label_rates" in model.summary and "review_share" in model.summary:
        rates, review_share = model.summary["label_rates"], model.summary["review_share"]
        return {"label_rates": rates, "review_share": review_share, "rows": len(dataset), "held_out": True}
    rows = np.sort(stream(0, "reference").permutation(len(dataset))[:REFERENCE_ROWS])
    prediction = model.predict_all(dataset.take(rows))
    rates, review_share = prediction.labels.mean(axis=0).tolist(), float(prediction.review.mean())
    return {"label_rates": rates, "review_share": review_share, "rows": len(rows), "held_out": False}


def measure_drift(model: Model, totals: Totals) -> dict[str, Any]:
    """Each label's rate and the review share, now and in training, and which of them have drifted."""
    given = np.asarray(model.summary["label_counts"]) / model.summary["rows"]
    reference = model.summary.get("reference", {})
    expected = np.asarray(reference.get("label_rates", given))
    sizes = totals.rows, reference.get("rows", model.summary["rows"])
    tests = len(given) + 1
    rates = totals.labels / max(totals.rows, 1)
    # A model may give a label more or less often than people did: any rate between the two is normal.
    nearest = np.clip(rates, np.minimum(given, expected), np.maximum(given, expected))
    moved = _differs(rates, nearest, sizes, tests)
    review_share, usual_share = totals.review / max(totals.rows, 1), reference.get("review_share")
    # A model is surer of the rows that it has seen, so only a held-out share is a fair standard.
    review_moved = bool(reference.get("held_out") and _differs(review_share, usual_share, sizes, tests))
    columns = zip(model.label_names, expected.tolist(), rates.tolist(), moved.tolist(), strict=True)
    return {
        "drifted": bool(moved.any()) or review_moved,
        "review_share": {"training": usual_share, "now": review_share, "drifted": review_moved},
        "labels": [dict(zip(("label", "training", "now", "drifted"), row, strict=True)) for row in columns],
    }


def _differs(now: Any, then: Any, sizes: tuple[int, int], tests: int) -> Array:
    low, high = np.minimum(now, then), np.maximum(now, then)
    distance = np.abs(_anscombe(now, sizes[0]) - _anscombe(then, sizes[1]))
    noise = np.sqrt(1 / (sizes[0] + 0.5) + 1 / (sizes[1] + 0.5))
    beyond_chance = distance > -ndtri(FALSE_ALARM_CHANCE / tests / 2) * noise
    large = (high - low >= LEAST_DIFFERENCE) & (high * (1 - low) >= LEAST_ODDS_RATIO * low * (1 - high))
    return beyond_chance & large & (sizes[0] > 0)


def _anscombe(rate: Any, rows: int) -> Array:
    """Has the variance 1 / (rows + 0.5) at any rate, which keeps small files and rare labels quiet."""
    return 2 * np.arcsin(np.sqrt((rate * rows + 3 / 8) / (rows + 3 / 4)))
