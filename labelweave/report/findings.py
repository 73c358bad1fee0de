"""Everything that an evaluation found, ready to be shown."""

from dataclasses import asdict, dataclass
from typing import Any

from labelweave.report.analysis import Calibration, LabelResult, Review
from labelweave.report.intervals import Intervals, Metrics


@dataclass(frozen=True)
class Suspect:
    """A row whose given label the model confidently contradicts: a likely tagging mistake."""

    row: str
    excerpt: str
    given: list[str]
    label: str
    score: float


@dataclass(frozen=True)
class TopFeatures:
    by_label: dict[str, list[str]]
    from_weights: bool


@dataclass(frozen=True)
class Findings:
    data: str
    method: str
    settings: dict[str, Any]
    # How the rows were held out, in words that hold nothing from the data.
    protocol: str
    rows_scored: int
    mean: Metrics
    intervals: Intervals
    baseline: Metrics
    folds: list[dict[str, Any]]
    labels: list[LabelResult]
    unseen_labels: list[str]
    probabilities: bool
    calibration: Calibration
    review: Review
    top_features: TopFeatures
    suspects: list[Suspect]
    suspects_are_training_rows: bool
    columns: list[str]
    notes: list[str]
    model_notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return {
            "data": self.data,
            "method": self.method,
            "settings": self.settings,
            "protocol": self.protocol,
            "rows_scored": self.rows_scored,
            "mean": self.mean,
            "interval": {name: list(bounds) for name, bounds in self.intervals.items()},
            "baseline": self.baseline,
            "review_share": self.review.marked_share,
            "folds": self.folds,
            "labels": [asdict(label) for label in self.labels],
            "unseen_labels": self.unseen_labels,
            "notes": [*self.notes, *self.model_notes],
        }
