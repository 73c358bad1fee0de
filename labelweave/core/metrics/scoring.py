"""The metrics by name: all at once, one at a time, and as scorers for scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, dense
from labelweave.core.errors import UserError
from labelweave.core.metrics.counts import label_metrics
from labelweave.core.metrics.ranking import RANKING_METRICS, TAIL_METRICS, ranking_metrics
from labelweave.core.metrics.top_k import TOP_K_METRICS, top_k_metrics

# For each metric, whether higher is better.
METRICS = {
    "hamming_loss": False,
    "ranking_loss": False,
    "one_error": False,
    "coverage": False,
    "average_precision": True,
    "micro_f1": True,
    "macro_f1": True,
    "subset_accuracy": True,
}
ALL_METRICS = METRICS | dict.fromkeys(TOP_K_METRICS, True)


def score_all(Y: Any, labels: Any, scores: Any) -> dict[str, float]:
    """The eight metrics, from true labels, predicted labels and scores, each n × q."""
    found = {**label_metrics(Y, labels), **ranking_metrics(Y, scores)}
    return {name: found[name] for name in METRICS}


def score_with_top_k(Y: Any, labels: Any, scores: Any, weights: Any = None) -> dict[str, float]:
    """The eight metrics and those at 1, 3 and 5, of which the propensity-scored ones need `weights`."""
    return score_all(Y, labels, scores) | top_k_metrics(Y, scores, weights)


def comparable(found: dict[str, float], scores: Any) -> dict[str, float]:
    """`found`, with NaN for the metrics that would count against `scores` merely for being a shortlist."""
    return found | dict.fromkeys(TAIL_METRICS, np.nan) if sparse.issparse(scores) else found


def check_metric(name: str) -> None:
    if name not in ALL_METRICS:
        raise UserError(f"There is no metric {name!r}. Choose from: {', '.join(ALL_METRICS)}.")


@dataclass(frozen=True)
class Scorer:
    """One metric as `scoring=` for scikit-learn, which maximises: a loss is negated."""

    metric: str

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise UserError(f"There is no metric {self.metric!r}. Choose from: {', '.join(METRICS)}.")

    def __call__(self, estimator: Any, X: Any, Y: Any) -> float:
        # A pipeline or a search has only dense answers.
        found = estimator.predict_all(X) if getattr(estimator, "shortlists_labels", False) else None
        if self.metric in RANKING_METRICS:
            value = ranking_metrics(Y, found.scores if found else scores_of(estimator, X))[self.metric]
        else:
            value = label_metrics(Y, found.labels if found else estimator.predict(X))[self.metric]
        return value if METRICS[self.metric] else -value


SCORERS = {name: Scorer(name) for name in METRICS}


def scores_of(estimator: Any, X: Any) -> Array:
    """The n × q scores of a fitted multi-label estimator, pipeline or search, ours or scikit-learn's."""
    if hasattr(estimator, "predict_scores"):
        return estimator.predict_scores(X)
    if hasattr(estimator, "best_estimator_"):
        return scores_of(estimator.best_estimator_, X)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps[:-1]:
            # Samplers and skipped steps have no `transform`.
            X = step.transform(X) if hasattr(step, "transform") else X
        return scores_of(estimator.steps[-1][1], X)
    if not hasattr(estimator, "predict_proba"):
        return dense(getattr(estimator, "decision_function", estimator.predict)(X))
    found = estimator.predict_proba(X)
    if not isinstance(found, list):
        return dense(found)
    # One table for each label, with a single column where that label never varied.
    tables = zip(found, estimator.classes_, strict=True)
    return np.column_stack([table @ (np.asarray(classes) == 1) for table, classes in tables])
