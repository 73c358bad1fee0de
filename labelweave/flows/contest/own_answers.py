"""Tags that are only a model's accepted answers: how many there are, and the scores without them."""

from collections.abc import Sequence

import numpy as np

from labelweave.core.arrays import Array

_STANDARD_ERRORS = 2
# Errors fall roughly as this power of the number of training rows.
_LEARNING_CURVE = 0.25


def accepted_share(on_new_rows: Array, on_old_rows: Array, size: float) -> float:
    """The share of new rows whose tags were taken unchecked from the model, or 0 if there is no sign of any.

    The arrays say which rows are exactly right: for the model, and for a stand-in that was trained on `size`
    times as many rows. If a model is right on a share p, and a share a of its answers is accepted regardless,
    it seems right on a + (1 − a) p.
    """
    seeming, usual = float(on_new_rows.mean()), float(1 - (1 - on_old_rows.mean()) * size**_LEARNING_CURVE)
    pooled = np.concatenate([on_new_rows, on_old_rows]).mean()
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(on_new_rows) + 1 / len(on_old_rows)))
    return (seeming - usual) / (1 - usual) if seeming - usual > _STANDARD_ERRORS * error else 0.0


def fair_score(
    share: float, against_tags: float, against_answers: float, on_old_rows: float, rows: Sequence[int]
) -> float:
    """A contestant's score on the new rows, less the accepted `share`, pooled with that on the old rows.

    Against the new tags it scores share × `against_answers` + (1 − share) × its true score. Solving for the
    true score multiplies the noise by 1 / (1 − share), so the new rows, `rows[0]`, count for that much less.
    """
    weight = rows[0] * (1 - share)
    on_new_rows = weight * (against_tags - share * against_answers)
    return (on_new_rows + rows[1] * on_old_rows) / (weight * (1 - share) + rows[1])
