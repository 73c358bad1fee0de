"""Measures a model on its training data: the rates that drift checks compare with, and its quality."""

from typing import Any

import numpy as np

from labelweave.core.errors import UserError
from labelweave.core.label_matrices import row_sums
from labelweave.core.metrics import label_counts, label_metrics
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model, fit_model
from labelweave.flows.selection.cross_validation import splits_of, unfitted_copy
from labelweave.report.model_card import LABEL_FIGURES
from labelweave.tasks.errors import EngineError

MOST_ROWS = 1000
LEAST_ROWS_TO_HOLD_OUT = 20


def training_references(model: Model, dataset: Dataset) -> list[dict[str, Any]]:
    """One or two sets of label rates and review share. The last is from held-out rows, if any.

    A method with out-of-fold figures gives those. Any other treats the rows that it has seen unlike new
    ones, so a copy is fitted to a sample and tried on other rows. The model should lie between the two.
    The copy's `quality` is kept too.
    """
    if "predicted_rates" in model.summary and "review_share" in model.summary:
        rates, share = model.summary["predicted_rates"], model.summary["review_share"]
        return [{"label_rates": rates, "review_share": share, "rows": len(dataset), "held_out": True}]

    halves = _halves(dataset)
    if halves is None:
        return [_measure(model, dataset, held_out=False)]
    learnt, tried = halves

    def on_other_rows() -> list[dict[str, Any]]:
        try:
            return [_measure(fit_model(learnt, unfitted_copy(model)), tried, held_out=True)]
        except EngineError:
            raise
        except ValueError:
            # Settings that suit all rows may not suit a sample, as with more neighbours than it has rows.
            return []

    with running() as runner:
        seen, unseen = runner.concurrently(
            {
                "drift standard, seen rows": lambda: [_measure(model, tried, held_out=False)],
                "drift standard, unseen rows": on_other_rows,
            }
        )
    return seen + unseen


def _halves(dataset: Dataset) -> tuple[Dataset, Dataset] | None:
    """Samples to learn from and to try, which keep groups together and time in order."""
    if len(dataset) < 2 * LEAST_ROWS_TO_HOLD_OUT:
        return None
    try:
        split = splits_of(dataset, 2, 1, seed=0)[-1]
    except UserError:  # Too few groups or times.
        return None
    rng = stream(0, "reference")
    learnt, tried = (np.sort(rng.permutation(rows)[:MOST_ROWS]) for rows in (split.train, split.test))
    return dataset.take(learnt), dataset.take(tried)


def _measure(model: Model, dataset: Dataset, held_out: bool) -> dict[str, Any]:
    prediction = model.predict_all(dataset)
    rates, share = (row_sums(prediction.labels.T) / len(dataset)).tolist(), float(prediction.review.mean())
    reference = {"label_rates": rates, "review_share": share, "rows": len(dataset), "held_out": held_out}
    if held_out:
        counts = label_counts(dataset.truth, prediction.labels)
        reference["quality"] = {
            "training_rows": model.summary["rows"],
            "metrics": label_metrics(dataset.truth, prediction.labels),
            "labels": {part: getattr(counts, part).tolist() for part in LABEL_FIGURES},
        }
    return reference
