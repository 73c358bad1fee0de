"""Thresholds that hold a label's recall or precision, from out-of-fold probabilities."""

import numpy as np
from scipy.special import betainc

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import quote_cell
from labelweave.core.metrics import ConfusionCounts
from labelweave.core.rules import Rules

# A target counts as held if a true rate below it would seldom give so many hits.
_RISK = 0.1
# Above every probability that the calibration gives, and still of finite odds.
_NEVER = 1 - 1e-15


def ruled_thresholds(thresholds: Array, rules: Rules, probabilities: Matrix, Y: Matrix) -> Array:
    """The `thresholds`, with labels' own in their place, and moved as far as each target needs."""
    moved = np.where(rules.thresholds > 0, np.nextafter(rules.thresholds, 0), thresholds)
    for label in np.flatnonzero(rules.recalls + rules.precisions):
        own, y = (dense(M[:, [label]]).ravel() for M in (probabilities, Y))
        if rules.recalls[label]:
            moved[label] = min(moved[label], recall_threshold(own[y == 1], rules.recalls[label]))
        if rules.precisions[label]:
            known = ~np.isnan(y)
            moved[label] = precision_threshold(own[known], y[known], rules.precisions[label], moved[label])
    return moved


def recall_threshold(of_positives: Array, target: float) -> float:
    """The highest threshold that holds the recall or, if the rows are too few to show it, keeps them all."""
    n = len(of_positives)
    if not n:
        return _NEVER
    holds = _holds(np.arange(1, n + 1), n, target)
    kept = holds.argmax() if holds.any() else n - 1
    return float(np.sort(of_positives)[::-1][kept]) * (1 - 1e-9)


def precision_threshold(probabilities: Array, y: Array, target: float, usual: float) -> float:
    """The threshold nearest the `usual` one, and above it if possible, that holds the precision."""
    order = np.argsort(-probabilities, kind="stable")
    descending, tags = probabilities[order], np.arange(1, len(y) + 1)
    # A cut cannot part equal probabilities.
    holds = _holds(y[order].cumsum(dtype=float), tags, target) & (np.diff(descending, append=-1) < 0)
    usual_tags = np.count_nonzero(descending > usual)
    if usual_tags and holds[usual_tags - 1]:
        return usual
    if not holds.any():
        return _NEVER
    stricter = np.flatnonzero(holds[:usual_tags])
    return float(descending[stricter[-1] if len(stricter) else holds.argmax()]) * (1 - 1e-9)


def target_notes(rules: Rules, thresholds: Array, counts: ConfusionCounts) -> list[str]:
    """A sentence for each target, from the out-of-fold `counts` with all rules applied."""
    notes = []
    for kind, targets in (("recall", rules.recalls), ("precision", rules.precisions)):
        for label in np.flatnonzero(targets):
            hits, target = counts.true_positives[label], targets[label]
            wrong = counts.false_negatives if kind == "recall" else counts.false_positives
            goal = f"a {kind} of {target:g} for {quote_cell(rules.names[label])}"
            found = (
                f"On held-out rows its recall was {counts.recall[label]:.2f}, and its precision "
                f"{counts.precision[label]:.2f}."
            )
            if thresholds[label] == _NEVER:
                notes.append(f"No threshold holds {goal}, so it will never be given. Lower it, or add rows.")
            elif _holds(hits, hits + wrong[label], target):
                notes.append(f"A threshold of {thresholds[label]:.2g} holds {goal}. {found}")
            else:
                needed = int(np.ceil(np.log(_RISK) / np.log(target)))
                few = counts.support[label] < needed
                cause = (
                    f"that takes {needed:,} held-out rows with it" if few else "other limits get in its way"
                )
                notes.append(f"The model cannot promise {goal}: {cause}. {found}")
    return notes


def _holds(hits: Array, trials: Array | int, target: float) -> Array:
    """An exact one-sided binomial test."""
    return (hits > 0) & (betainc(np.maximum(hits, 1), trials - hits + 1, target) <= _RISK)
