import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.harness import TEN
from benchmarks.plain.selection import plain_degrees, plain_selection
from labelweave import IFTWLE, LLSF, read_dataset
from labelweave.core.cascade.membership import Settings, find_degrees, fit_profiles
from labelweave.core.runner import SerialRunner
from labelweave.data.model import prepare_features
from tests.samples import dense_problem, sparse_problem

problems = st.sampled_from([dense_problem, sparse_problem])
radii = st.sampled_from([0.01, 0.7, 1.2, 2.1])
kernels = st.sampled_from(["linear", "rbf"])


def test_a_case_worked_by_hand():
    # One feature that is also the score. Pseudo-negative: 0, 0.2, 0.4. Pseudo-positive: 0.6, 1.0.
    X = np.array([[0.0], [0.2], [0.4], [0.6], [1.0]])
    runner = SerialRunner()
    profiles = fit_profiles(runner, X, np.ones((1, 1)), X, Settings(radius=0.25))
    mu, nu = find_degrees(runner, profiles, X, X, new_rows=False)
    # The row at 0.4 is 0.2 from its centre (radius 0.2) and 0.04 from that of all (radius 0.56); p = 3/4.
    expected = 1 - (0.75 * 1 + 0.25 * 0.04 / 0.56)
    # Its neighbours: two negative, itself included, and one positive. So a = 0.4 × 2 and b = 0.6 × 1.
    assert mu[2, 0] == pytest.approx(expected)
    assert nu[2, 0] == pytest.approx((1 - expected) * 0.6 / 1.4)
    np.testing.assert_array_equal(nu[[0, 1, 4], 0], 0)


@given(problem=problems, radius=radii, kernel=kernels, seed=st.integers(0, 1000))
def test_the_published_rule_equals_the_papers_equations(problem, radius, kernel, seed):
    X, Y = problem(n=150, d=8, q=10, seed=seed)
    model = IFTWLE(radius=radius, reference="batch", kernel=kernel, expert=LLSF()).fit(X[:90], Y[:90])
    found = model.explain(X[90:])
    mu, nu = plain_degrees(X[90:], None, model.base_.coef_, model.base_.intercept_, radius, kernel)
    np.testing.assert_allclose(found.membership, mu, atol=1e-8)
    np.testing.assert_allclose(found.non_membership, nu, atol=1e-8)
    np.testing.assert_allclose(found.hesitation, 1 - mu - nu, atol=1e-8)
    np.testing.assert_array_equal(found.deferred, plain_selection(mu, nu))


@given(problem=problems, radius=radii, kernel=kernels, seed=st.integers(0, 1000))
def test_the_default_rule_equals_the_equations_over_the_training_rows(problem, radius, kernel, seed):
    X, Y = problem(n=150, d=8, q=10, seed=seed)
    model = IFTWLE(radius=radius, kernel=kernel, expert=LLSF()).fit(X[:90], Y[:90])
    found = model.explain(X[90:])
    base = model.base_.coef_, model.base_.intercept_
    mu, nu = plain_degrees(X[:90], X[90:], *base, radius, kernel)
    np.testing.assert_allclose(found.membership, mu, atol=1e-8)
    np.testing.assert_allclose(found.non_membership, nu, atol=1e-8)
    trained_mu, trained_nu = plain_degrees(X[:90], None, *base, radius, kernel)
    counts = ((trained_mu > trained_nu) & (trained_nu > 0)).sum(axis=1)
    mean_count = counts[counts > 0].mean() if counts.any() else 1
    np.testing.assert_array_equal(found.deferred, ((mu > nu) & (nu > 0)).sum(axis=1) >= mean_count)


def test_deferred_rows_get_the_experts_scores_and_the_rest_llsfs():
    X, Y = dense_problem(n=300)
    model = IFTWLE().fit(X[:200], Y[:200])
    new = X[200:]
    deferred = model.explain(new).deferred
    assert 0 < deferred.mean() < 1
    expected = np.where(deferred[:, None], model.expert_.predict_scores(new), model.base_.predict_scores(new))
    np.testing.assert_allclose(model.predict_scores(new), expected, atol=1e-10)


def test_a_weighted_sample_stands_for_all_the_training_rows():
    X, Y = dense_problem(n=1500, d=3)
    whole, sampled = (
        IFTWLE(radius=0.8, reference_size=size, expert=LLSF()).fit(X[:1400], Y[:1400]).explain(X[1400:])
        for size in (2000, 300)
    )
    np.testing.assert_allclose(sampled.membership, whole.membership, atol=1e-10)
    assert (
        0 < np.abs(sampled.non_membership - whole.non_membership).mean() < 0.15 * whole.non_membership.mean()
    )


def test_a_far_outlier_is_not_deferred_but_is_marked_for_review():
    X, Y = dense_problem()
    model = IFTWLE().fit(X, Y)
    outlier = np.full((1, 10), 50.0)
    assert not model.explain(outlier).deferred[0]
    assert model.predict_all(outlier).review[0]


@pytest.mark.slow
def test_defaults_defer_a_useful_share_of_real_data(real_data):
    shares = []
    for name in TEN:
        dataset = read_dataset(real_data / f"{name}.arff.gz")
        held = np.arange(len(dataset)) % 5 == 0
        train = dataset.take(np.flatnonzero(~held))
        steps, X = prepare_features(train, "scaled")
        model = IFTWLE(expert=LLSF()).fit(X, train.Y)
        shares.append(
            model.explain(steps.transform(dataset.take(np.flatnonzero(held)).features)).deferred.mean()
        )
    assert sum(0.05 <= share <= 0.5 for share in shares) >= 8, shares
