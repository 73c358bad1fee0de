"""The metrics of multi-label classification, and the per-row and per-label values behind them.

Conventions
-----------
- The four ranking metrics cover the rows that have some labels but not all, since no other row can be
  ranked wrongly. Where there is no such row they are NaN.
- A label's rank is the number of labels scored at least as high, so ties count against the model, as in
  scikit-learn. One-error is the share of wrong labels among those tied at the top.
- Coverage is the deepest rank of a true label less 1, and is not divided by the number of labels.
- An F1 with no true and no predicted positive is 0.
- NaN in the true labels marks an unknown cell, which no metric counts. A row is ranked, and is exactly right
  or not, by its known labels. A label with no known cell is left out of macro F1.
- Labels and scores may be sparse. A score that is not stored ranks below all that are, tied with its like.
- The metrics at k judge what `predict_top_k` gives, so of tied labels the earlier comes first, and a label
  with no stored score is never among the k. They cover the rows that have a label.
"""

from labelweave.core.metrics.counts import ConfusionCounts, label_counts, label_metrics, row_counts
from labelweave.core.metrics.ranking import (
    RANKING_METRICS,
    TAIL_METRICS,
    RowRanking,
    ranking_metrics,
    row_ranking,
)
from labelweave.core.metrics.scoring import (
    ALL_METRICS,
    METRICS,
    SCORERS,
    Scorer,
    check_metric,
    comparable,
    score_all,
    score_with_top_k,
    scores_of,
)
from labelweave.core.metrics.top_k import (
    TOP_K_METRICS,
    inverse_propensities,
    ndcg_at_k,
    precision_at_k,
    top_k_metrics,
)

__all__ = [
    "ALL_METRICS", "METRICS", "RANKING_METRICS", "SCORERS", "TAIL_METRICS", "TOP_K_METRICS",
    "ConfusionCounts", "RowRanking", "Scorer", "check_metric", "comparable", "inverse_propensities",
    "label_counts", "label_metrics", "ndcg_at_k", "precision_at_k", "ranking_metrics", "row_counts",
    "row_ranking", "score_all", "score_with_top_k", "scores_of", "top_k_metrics",
]  # fmt: skip
