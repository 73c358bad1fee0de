import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import label_ranking_average_precision_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from labelweave import ACkEL, CCkEL, RAkEL, load_model
from labelweave.data.storage.migrations import migrate_foreign
from tests.data.make_fixtures import FIXTURES
from tests.samples import dense_problem

VOTERS = [
    CCkEL(lambda2=3),
    CCkEL(GaussianNB()),
    RAkEL(random_state=0),
    RAkEL(disjoint=True, random_state=0),
    ACkEL(random_state=0),
    ACkEL(disjoint=True, random_state=0),
]


@pytest.mark.parametrize("voter", VOTERS, ids=repr)
@pytest.mark.parametrize("q", [6, 12])
def test_confidence_orders_ties_and_changes_nothing_else(voter, q):
    X, Y = dense_problem(400, q=q, seed=q)
    ordered = clone(voter).fit(X[:200], Y[:200])
    found = ordered.predict_all(X[200:])
    plain = clone(voter).set_params(order_ties=False).fit(X[:200], Y[:200]).predict_all(X[200:])
    for name in ("labels", "review", "doubt", "doubtful"):
        assert_array_equal(getattr(found, name), getattr(plain, name))
    assert_array_equal(ordered._decide(found.scores), plain.labels)
    assert_array_equal(ordered.predict_scores(X[200:]), found.scores)
    assert (np.diff(plain.scores.ravel()[found.scores.ravel().argsort()]) >= 0).all()
    assert 0 <= found.scores.min() <= found.scores.max() <= 1
    before, after = (label_ranking_average_precision_score(Y[200:], p.scores) for p in (plain, found))
    assert after > before + 0.005


def test_ordered_scores_by_hand():
    # One tree with two leaves of 10 rows. The labels' rates are 0.5, 0.15 and 0.05.
    X = np.repeat([[0.0], [1.0]], 10, axis=0)
    Y = np.zeros((20, 3), int)
    Y[:10, 0], Y[:3, 1], Y[10, 2] = 1, 1, 1
    # Each leaf gets 10 more rows at those rates. A score spreads over a tenth of the way from 0 to 1.
    confidence = np.array([[10 + 5, 3 + 1.5, 0.5], [5, 1.5, 1 + 0.5]]) / 20
    expected = 0.9 * np.array([[1, 0, 0], [0, 0, 0]]) + 0.1 * confidence
    model = RAkEL().fit(X, Y)
    assert_allclose(model.predict_scores([[0.0], [1.0]]), expected)


def test_a_model_of_format_1_keeps_plain_votes_but_a_retrained_copy_does_not():
    old = load_model(FIXTURES / "format1" / "cckel.model").estimator
    assert old.ties_ is None
    assert clone(old).fit(*dense_problem()).ties_ is not None


def test_a_voter_inside_a_pipeline_of_format_1_is_migrated():
    X, Y = dense_problem()
    pipeline = make_pipeline(CCkEL(order_ties=False)).fit(X, Y)
    expected = pipeline.decision_function(X)
    del pipeline[0].order_ties, pipeline[0].ties_, pipeline[0].ballots_.rates
    migrate_foreign([pipeline], 1)
    assert_array_equal(pipeline.decision_function(X), expected)
