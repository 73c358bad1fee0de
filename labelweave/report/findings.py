"""Everything that an evaluation found, ready to be shown."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from labelweave.core.metrics import METRICS, TAIL_METRICS, TOP_K_METRICS
from labelweave.report.analysis import Band, Calibration, LabelResults, Review, Shortlist
from labelweave.report.intervals import Intervals, Metrics

_MOST_LISTED_IN_FULL, _COMMONEST_LISTED = 1000, 200


def labels_listed(q: int) -> int:
    """How many of q labels a report lists one by one."""
    return q if q <= _MOST_LISTED_IN_FULL else _COMMONEST_LISTED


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
    labels: LabelResults
    bands: list[Band]
    shortlist: Shortlist | None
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
            **self._figures(METRICS),
            "top_k": self._figures(TOP_K_METRICS),
            **(
                {"shortlist": asdict(self.shortlist) | {"upper_bounds": list(TAIL_METRICS)}}
                if self.shortlist
                else {}
            ),
            "review_share": self.review.marked_share,
            "folds": self.folds,
            "labels": [label._asdict() for label in self.labels],
            "unseen_labels": self.unseen_labels,
            "notes": [*self.notes, *self.model_notes],
        }

    def _figures(self, names: Iterable[str]) -> dict[str, Any]:
        return {
            "mean": {name: self.mean[name] for name in names},
            "interval": {name: list(self.intervals[name]) for name in names},
            "baseline": {name: self.baseline[name] for name in names},
        }
