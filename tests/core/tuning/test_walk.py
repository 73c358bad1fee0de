from collections import Counter

import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from labelweave import LLSF
from labelweave.core.methods import METHODS, make_estimator
from labelweave.core.metrics import score_all, scores_of
from labelweave.core.runner import SerialRunner
from labelweave.core.tuning.spaces import candidates_of, space_for
from labelweave.core.tuning.walk import Fold, plan_walks, walk
from tests.samples import dense_problem

X, Y = dense_problem(n=160, d=8, q=5)
FOLD = Fold(X[:110], Y[:110], X[110:], Y[110:])


@pytest.fixture
def computed(monkeypatch):
    """How often each stage was really computed."""
    counts, start = Counter(), SerialRunner.start

    def counting(runner, task):
        counts[task.stage] += 1
        return start(runner, task)

    monkeypatch.setattr(SerialRunner, "start", counting)
    return counts


def in_order(estimator, space):
    candidates = candidates_of(space)
    return [candidates[number] for number in plan_walks(estimator, candidates, 1)[0]]


def fitted_alone(estimator, candidate):
    fitted = clone(estimator).set_params(**candidate).fit(FOLD.X, FOLD.Y)
    return score_all(FOLD.Y_test, fitted.predict(FOLD.X_test), scores_of(fitted, FOLD.X_test))


@pytest.mark.parametrize(
    ("method", "space", "shared"),
    [
        ("llsf", {"eta": [0.1, 4.0, 1.0], "delta": [0.0, 2.0], "tol": [1e-9]}, {"feature products": 1}),
        ("lemll", {"beta": [0.25, 2.0], "alpha": [0.1, 1.0]}, {"row products": 1, "factorise": 2}),
        ("mlknn", {"k": [3, 5, 12]}, {"neighbours": 2}),
        ("mltsvm", {"c": [0.1, 1.0], "gamma": [0.05, 0.2], "kernel": ["rbf"]}, {"row products": 2}),
        ("cckel", {"lambda2": [1, 10], "k": [2, 3]}, {"prepare features": 1}),
        (RandomForestClassifier(3, warm_start=True), {"max_depth": [1, 6]}, {}),
    ],
)
def test_sharing_work_changes_no_score(method, space, shared, computed):
    estimator = make_estimator(method)
    candidates = in_order(estimator, space)
    found = walk(estimator, candidates, FOLD)
    assert {stage: computed[stage] for stage in shared} == shared
    assert found == [pytest.approx(fitted_alone(estimator, candidate)) for candidate in candidates]
    assert any(result != found[0] for result in found)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_spoils_the_results_that_it_shares(method):
    estimator = make_estimator(method)
    first, second = candidates_of(space_for(estimator, "default"))[:2]
    found = walk(estimator, [first, second, first], FOLD)
    assert found[0] == found[2]
    assert found[1] == pytest.approx(fitted_alone(estimator, second))


def test_cckels_lambdas_cost_no_new_tasks(computed):
    estimator = make_estimator("cckel")
    walk(estimator, [{}], FOLD)
    for_one = computed.total()
    found = walk(estimator, in_order(estimator, {"lambda1": [0.01, 0.2], "lambda2": [1, 4, 20]}), FOLD)
    assert computed.total() == 2 * for_one > 0
    assert len({result["micro_f1"] for result in found}) > 1


def test_eta_falls_along_a_walk_and_no_cut_parts_its_path():
    candidates = candidates_of({"eta": [1.0, 4.0, "auto", 2.0], "delta": [0.1, 0.2, 0.3]})
    walks = plan_walks(make_estimator("llsf"), candidates, most=2)
    paths = [[candidates[number]["eta"] for number in numbers] for numbers in walks]
    assert sorted(paths, key=len) == [["auto", 4.0, 2.0, 1.0], ["auto", 4.0, 2.0, 1.0] * 2]


def test_a_candidate_that_fails_gives_its_reason_and_the_rest_go_on():
    failed, scored = walk(make_estimator("mlknn"), [{"k": -1}, {"k": 3}], FOLD)
    assert "'k' parameter" in failed
    assert scored == pytest.approx(fitted_alone(make_estimator("mlknn"), {"k": 3}))


def test_a_bad_penalty_fails_alone_and_a_cut_between_paths_changes_no_score():
    candidates = in_order(LLSF(), {"eta": [4.0, 0.5, 0.01, -1.0], "delta": [0.1, 30.0]})
    found = walk(LLSF(), candidates, FOLD)
    assert ["'eta' parameter" in result for result in found] == [False, False, False, True] * 2
    assert found[4:] == walk(LLSF(), candidates[4:], FOLD)
