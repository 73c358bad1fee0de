"""The interface between Weave and its experts. A new expert subclasses `Expert`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.training import Training


class FittedExpert(Protocol):
    def scores(self, inputs: Inputs) -> Array:
        """m × n × q: m scores for each deferred row and label, on the 0-1 scale. Usually m is 1.

        One that reads `inputs.texts` keeps its `Encoder` in the attribute `encoder`.
        """


@dataclass(frozen=True)
class Candidate:
    """A fitted model that the stack may keep, with the out-of-fold scores that decide whether it does."""

    name: str
    model: FittedExpert | None  # None for the first stage, and for a fit that `Expert.finish` completes
    out_of_fold: Array  # m × validation rows × q
    # Which of the m scores are probabilities, to be read as log-odds. Regression scores may leave 0 to 1.
    probabilistic: tuple[bool, ...]
    # Whether it can score a label that no training row has, from the label's name.
    reads_label_names: bool = False
    # Whether the fit left out `Training.unknown`. If not, the stack scales its scores up to make up for them.
    skips_unknown: bool = False
    # How many rows it learnt from, if it read `Training.partitions`.
    rows: int | None = None


class Expert(ABC):
    """How to fit one kind of model for the deferred rows. An instance holds settings only."""

    name: str
    # The first stage learns from at most this many rows when this expert is tried.
    most_first_stage_rows: float = np.inf
    # Whether it needs `Training.text`, which is prepared only if some expert does.
    reads_texts = False
    # Whether it learns from `Training.partitions`. Any other expert then sees only the sample.
    reads_partitions = False

    def suits(self, training: Training) -> bool:
        """Whether it can work on this data. If not, it is left out even when the user names it."""
        return True

    @abstractmethod
    def cost(self, training: Training) -> float:
        """Estimated seconds for one fit. It must follow from the data alone, never from a clock."""

    def cost_limit(self, training: Training) -> float:
        """The cost from which `experts="auto"` leaves it out."""
        return np.inf

    @abstractmethod
    def fit(self, training: Training, allowance: float) -> Candidate | None:
        """Fits through `training.runner`. None if it cannot, such as within `allowance` seconds."""

    def finish(
        self, training: Training, fitted: Candidate, earlier: list[Candidate], required: bool
    ) -> Candidate | None:
        """A second step, for an expert that does most of its work only if it adds to the `earlier` ones.

        None withdraws it, which a `required` expert should not do.
        """
        return fitted
