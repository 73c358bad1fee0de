"""An expert that is costly for the data's size is first fitted small, and grows only if that helps."""

import numpy as np

from labelweave.core.weave import costs
from labelweave.core.weave.calibration import blend_weights
from labelweave.core.weave.experts.base import Candidate
from labelweave.core.weave.training import Training

# Growing comes after a time budget's last check, so it needs this many times its cost to be left.
_ROOM_TO_GROW = 10


class Probe(Candidate):
    """A small fit, which `Expert.finish` grows, keeps or withdraws."""


class Outgrown(Candidate):
    """A fit that still improved fast when it reached its full size."""


def is_intricate(earlier: list[Candidate]) -> bool:
    """Whether the labels follow rules too fine for a small fit to show what a large one would add."""
    return any(isinstance(candidate, Outgrown) for candidate in earlier)


def is_costly(seconds: float, training: Training, allowance: float) -> bool:
    """Whether a fit that is estimated at `seconds` should be probed first.

    Never with unknown cells, which would count as "no" in the error that judges the probe.
    """
    routine = costs.routine_seconds(training.shape, training.Y.shape[1])
    return training.unknown is None and routine < seconds < allowance / _ROOM_TO_GROW


def blend_error(candidates: list[Candidate], training: Training) -> float:
    """The squared error of their best blend, out of fold. 1% less is worth about 0.001 average precision."""
    scores, truth = np.concatenate([c.out_of_fold for c in candidates]).clip(0, 1), training.validation_labels
    errors = np.tensordot(blend_weights(scores, truth), scores, axes=1) - truth
    return float((errors**2).sum(dtype=float)) + 1e-9


def gain(candidate: Candidate, others: list[Candidate], training: Training) -> float:
    """The share of the others' error that it removes."""
    return 1 - blend_error([*others, candidate], training) / blend_error(others, training)
