"""Finds the rows whose labels are better explained by a slip than by the row's content.

Held-out probabilities give the chance of each set of labels. A slip turns a true set into the given one: a
label is left out, added or exchanged, or the whole set belongs to another row. How common each kind is in
this data is estimated by expectation-maximisation, and each row gets its posterior chance of a slip.
"""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.seeds import stream
from labelweave.core.rules import Rules
from labelweave.core.tagging.scores import LabelScores, Likeness

# The share of wrong rows is assumed, since probabilities that were learnt from them hide it.
_PRIOR = 0.2
# With that prior, a slip then explains a row's labels at least twice as well as no slip does.
LEAST_SUSPICION = 1 / 3
_PASSES, _MIXTURE_STEPS, _SIZE_STEPS = 6, 30, 5


@dataclass(frozen=True)
class Audit:
    """For n rows: the chance of a slip, the labels with it undone, the held-out probabilities, and whether
    the given labels break a rule."""

    suspicion: Array
    proposed: Array
    probabilities: Array
    forbidden: Array


@dataclass(frozen=True)
class Slip:
    """One kind of slip: how much likelier it makes each row's labels, and the labels with it undone."""

    ratios: Array
    undone: Array


def audit_labels(
    likeness: Likeness, Y: Array, groups: Array | None, unknown: Array | None, rules: Rules | None, seed: int
) -> Audit:
    """No row is scored by a model that has seen its group. `unknown` cells are no evidence of a slip.

    Every proposal keeps the `rules`, and a row that breaks one is certainly wrong.
    """
    scores, given = LabelScores(likeness, Y, groups), Y > 0
    draws = stream(seed, "audit").random(len(Y))
    forbidden = np.zeros(len(Y), bool) if rules is None else (given * (given @ rules.clashes)).any(axis=1)
    known = np.ones(Y.shape, bool) if unknown is None else ~unknown
    suspicion = np.zeros(len(Y))
    for _ in range(_PASSES):
        # Wrong rows blunt the probabilities, so each pass calibrates on those that still look right.
        sound = draws >= np.minimum(suspicion, np.quantile(draws, 0.9))
        probabilities = (scores.calibration(seed, sound).probabilities(scores.tagged) * known).clip(
            1e-5, 0.999
        )
        slips = possible_slips(probabilities, given, 1 - suspicion, known)
        if rules is not None:
            slips = [_within_rules(slip, given, probabilities, rules) for slip in slips]
        chances = slip_chances(np.array([slip.ratios for slip in slips]))
        suspicion = np.where(forbidden, 1, chances.sum(axis=0))
    changes = np.array([(slip.undone != Y).any(axis=1) for slip in slips])
    likeliest = np.where(changes, chances, -1).argmax(axis=0)
    proposed = np.array([slips[kind].undone[row] for row, kind in enumerate(likeliest)])
    return Audit(suspicion, proposed, probabilities, forbidden)


def possible_slips(probabilities: Array, given: Array, soundness: Array, known: Array) -> list[Slip]:
    """Each kind of slip. `soundness` weighs the rows from which the usual number of labels is learnt."""
    n, q = given.shape
    odds, sizes = probabilities / (1 - probabilities), given.sum(axis=1)
    rates = (given.sum(axis=0) + 0.5) / (n + 1)
    size_factors, totals = _size_factors(probabilities, sizes, soundness)
    larger, same, smaller = (size_factors[sizes + step] for step in (1, 0, -1))
    absent = odds * (known & ~given)
    missing, with_missing = absent.sum(axis=1), given | _greatest(absent)
    slips = [Slip(missing / (sizes + 1) * larger / same, with_missing)]
    # A wrong label is either drawn like the right ones, or is any label.
    for chance in (rates / rates.sum(), 1 / q):
        stray = given * chance / odds
        extra, kept = stray.sum(axis=1), ~_greatest(stray)
        slips.append(Slip(extra * smaller / same, given & kept))
        slips.append(Slip(extra * missing / np.maximum(sizes, 1), with_missing & kept))

    usual = np.where(known, rates, 1e-5)
    usual_factors, usual_totals = _size_factors(usual, sizes, soundness)
    log_ratios = np.log(np.where(given, usual / probabilities, (1 - usual) / (1 - probabilities))).sum(axis=1)
    of_another_row = np.exp(log_ratios.clip(-30, 30)) * (usual_factors[sizes] / usual_totals) * totals / same
    return [*slips, Slip(of_another_row, _likeliest_sets(odds, size_factors) & known)]


def slip_chances(ratios: Array) -> Array:
    """The posterior chance of each kind of slip in each row, from their likelihood ratios (kinds × n)."""
    shares = np.full(len(ratios), _PRIOR / len(ratios))
    for _ in range(_MIXTURE_STEPS):
        chances = shares[:, None] * ratios / (1 - _PRIOR + shares @ ratios)
        counts = chances.sum(axis=1) + 1
        shares = _PRIOR * counts / counts.sum()
    return chances


def size_distribution(probabilities: Array, largest: int) -> Array:
    """The chance that each row has 0, 1... `largest` labels, were they independent: sizes × n."""
    chances = np.zeros((largest + 1, len(probabilities)))
    chances[0] = 1
    for on in np.ascontiguousarray(probabilities.T):
        chances[1:] = chances[1:] * (1 - on) + chances[:-1] * on
        chances[0] *= 1 - on
    return chances


def _within_rules(slip: Slip, given: Array, probabilities: Array, rules: Rules) -> Slip:
    """A label that goes takes those that imply it along, and of two that clash the likelier stays.

    If the rules leave nothing of a change, there was no such slip.
    """
    implies_removed = (given & ~slip.undone) @ rules.brings.T > 0
    undone = rules.enforce(slip.undone & ~(given & implies_removed), probabilities) > 0
    is_barred = (undone == given).all(axis=1) & (slip.undone != given).any(axis=1)
    return Slip(np.where(is_barred, 0, slip.ratios), undone)


def _size_factors(probabilities: Array, sizes: Array, weights: Array) -> tuple[Array, Array]:
    """A factor for the chance of a set of each size, and each row's total chance after it.

    Labels are not independent: where nearly every row has one, two are rarer than their product says.
    """
    chances = size_distribution(probabilities, sizes.max() + 1) + 1e-100
    seen, factors = np.bincount(sizes, weights, len(chances)) + 0.01, np.ones(len(chances))
    for _ in range(_SIZE_STEPS):
        factors = seen / (chances @ (weights / (factors @ chances)) + 0.01 / factors)
    return factors, factors @ chances


def _greatest(values: Array) -> Array:
    """Marks each row's greatest value, if that is above 0."""
    return (np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]) & (values > 0)


def _likeliest_sets(odds: Array, size_factors: Array) -> Array:
    order = np.argsort(-odds, axis=1, kind="stable")[:, : len(size_factors) - 1]
    log_odds = np.pad(np.log(np.take_along_axis(odds, order, axis=1)), ((0, 0), (1, 0))).cumsum(axis=1)
    sizes = (log_odds + np.log(size_factors[: log_odds.shape[1]])).argmax(axis=1)
    sets = np.zeros(odds.shape, bool)
    np.put_along_axis(sets, order, np.arange(order.shape[1]) < sizes[:, None], axis=1)
    return sets
