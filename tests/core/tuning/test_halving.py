import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from labelweave.core.tuning.halving import race


def run(scores, halving):
    asked = np.zeros(scores.shape, dtype=int)

    def evaluate(candidates, folds):
        asked[np.ix_(candidates, folds)] += 1
        return scores[np.ix_(candidates, folds)]

    return race(*scores.shape, evaluate, halving), asked


def test_a_large_space_is_halved_and_a_small_one_is_not():
    scores = np.arange(90.0)[:, None] + np.zeros(5)
    standings, asked = run(scores, None)
    assert (standings.rounds, asked.sum(), standings.order[:3]) == ([90, 30, 10, 4], 138, [89, 88, 87])
    assert run(scores[:24], None)[1].all()


@given(st.integers(1, 60), st.integers(1, 6), st.booleans(), st.integers(0, 1000))
def test_the_winner_is_the_best_of_those_tried_on_every_fold(n_candidates, n_folds, halving, seed):
    scores = np.random.default_rng(seed).random((n_candidates, n_folds))
    standings, asked = run(scores, halving)
    assert asked.max() == 1
    assert halving or asked.all()
    assert standings.order[0] == np.where(asked.all(axis=1), scores.mean(axis=1), -1).argmax()


def test_ties_go_to_the_first_and_failures_go_last():
    standings, _ = run(np.array([[9, np.nan], [1, 1], [2, 2], [2, 2]]), False)
    assert standings.order == [2, 3, 1, 0]
