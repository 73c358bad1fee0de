from dataclasses import dataclass

import numpy as np
import pytest

from labelweave import Weave
from labelweave.core.weave.experts.base import Candidate, Expert

X = np.random.default_rng(0).normal(size=(600, 2))
# Exclusive or and its opposite, of which the linear first stage can learn nothing.
Y = np.column_stack([X[:, 0] * X[:, 1] > 0, X[:, 0] * X[:, 1] < 0]).astype(int)


def quadrants(inputs):
    return (inputs.standardised > 0) @ np.array([1, 2])


@dataclass
class QuadrantRates:
    rates: np.ndarray

    @classmethod
    def of(cls, inputs, Y):
        return cls(np.array([Y[quadrants(inputs) == quadrant].mean(axis=0) for quadrant in range(4)]))

    def scores(self, inputs):
        return self.rates[quadrants(inputs)][None]


class QuadrantExpert(Expert):
    name = "quadrants"

    def cost(self, training):
        return 1e-8 * training.shape.rows

    def fit(self, training, allowance):
        inputs, Y, splits = training.inputs.result(), training.Y.toarray(), training.splits
        folds = map(splits.split, range(splits.folds))
        parts = [QuadrantRates.of(inputs[train], Y[train]).scores(inputs[held]) for train, held in folds]
        return Candidate(self.name, QuadrantRates.of(inputs, Y), splits.join(parts, axis=1), (True,))


class Unsuited(QuadrantExpert):
    def suits(self, training):
        return False


class Costly(QuadrantExpert):
    def cost_limit(self, training):
        return self.cost(training) / 2


def is_used(*experts):
    return "quadrants" in Weave(experts=experts).fit(X[:200], Y[:200]).training_summary()["expert_weights"]


@pytest.mark.parametrize("time_budget", [None, 1e6])
def test_a_new_expert_needs_only_the_interface(time_budget):
    model = Weave(experts=[QuadrantExpert()], time_budget=time_budget).fit(X[:400], Y[:400])
    assert model.training_summary()["expert_weights"]["quadrants"] > 0.8
    assert (model.predict(X[400:]) == Y[400:]).mean() > 0.9


def test_an_expert_that_does_not_suit_is_left_out_even_when_named():
    assert not is_used(Unsuited())


def test_a_cost_limit_holds_only_where_the_choice_is_left_to_weave():
    assert is_used(Costly())
    assert is_used("auto", QuadrantExpert())
    assert not is_used("auto", Costly())
