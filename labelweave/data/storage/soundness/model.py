"""The check of a whole model: its feature steps, and every estimator in it."""

from typing import Any

import numpy as np

from labelweave.core.rules import Rules
from labelweave.core.stored import stored_within
from labelweave.data.features.column_step import ColumnStep
from labelweave.data.features.term_step import TermStep
from labelweave.data.features.views import VIEWS
from labelweave.data.model import Model
from labelweave.data.safeguards.familiarity import TABLE_BYTES
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.storage.soundness.arrays import indices, label_rows, numbers, require
from labelweave.data.storage.soundness.estimators import check_estimator, check_size

_DATE_PARTS = 5


def check_model(model: Any) -> None:
    if not isinstance(model, Model) or vars(model).keys() != Model.__dataclass_fields__.keys():
        raise ValueError("it holds no model")
    require(model.steps.view in VIEWS and model.steps.steps, model.steps, "steps")
    width = sum(
        _STEP_CHECKS.get(type(step), _count_features)(step, model.layout) for step in model.steps.steps
    )
    check_size(model.estimator, width, len(model.label_names))
    if model.familiarity is not None:
        _check_familiarity(model.familiarity, len(model.layout.named(*FEATURE_KINDS)))
    if model.record is not None and (seen := model.record.all_rows) is not None:
        require(seen.bits.dtype == np.uint8 and seen.bits.ndim == 1 and len(seen.bits), seen, "bits")
    for part in stored_within(model.estimator):
        if hasattr(part, "n_features_in_"):
            check_estimator(part)
        if isinstance(part, Rules):
            _check_rules(part, len(model.label_names))


def _check_rules(rules: Rules, q: int) -> None:
    for name in ("brings", "clashes"):
        require(label_rows(rules, name, q) == q, rules, name)
    for name in ("thresholds", "recalls", "precisions"):
        numbers(rules, name, q)


def _check_familiarity(familiarity: Any, n_columns: int) -> None:
    numbers(familiarity, "gap_shares", n_columns)
    table = familiarity.common_fragments
    require(
        table.dtype == np.uint8 and table.shape in ((0,), (TABLE_BYTES,)), familiarity, "common_fragments"
    )


def _check_columns(step: Any, layout: Layout) -> int:
    names, kinds, _ = layout.features()
    encoder, n_columns = step.encoder, len(kinds)
    require(encoder.columns == names, encoder, "columns")
    for name in ("plain", "dates", "gaps"):
        indices(encoder, name, n_columns, None)
    categories = indices(encoder, "categories", n_columns, len(encoder.levels))
    require(all(kinds[column] not in ("number", "date") for column in categories), encoder, "categories")
    indices(encoder, "date_parts", _DATE_PARTS * len(encoder.dates), None)
    spread = indices(encoder, "spread", len(encoder.levels), None)
    for name in ("plain", "dates", "gaps", "categories", "date_parts", "spread"):
        require(len(np.unique(chosen := getattr(encoder, name))) == len(chosen), encoder, name)
    width = len(encoder.plain) + len(encoder.date_parts) + len(encoder.gaps)
    width += sum(len(encoder.levels[k]) for k in spread)
    indices(encoder, "sources", n_columns, width)
    numbers(encoder, "is_category", width)
    if step.scaler is not None:
        for name in ("fill", "centre", "factor"):
            numbers(step.scaler, name, width)
    return width


def _check_terms(step: Any, layout: Layout) -> int:
    require(step.columns == layout.named("text"), step, "columns")
    require(len(step.vocabularies) == 2 * len(step.columns), step, "vocabularies")
    # Decoding refuses bytes that are not text.
    return sum(numbers(v, "idf", v.packed_terms.tobytes().decode().count("\n"))[0] for v in step.vocabularies)


def _count_features(step: Any, layout: Layout) -> int:
    return len(step.describe())


# Each checks a feature step, and returns the width of its block.
_STEP_CHECKS = {ColumnStep: _check_columns, TermStep: _check_terms}
