import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from labelweave import COCOA, ECCRU, LDAMLIMB, BinaryRelevance
from labelweave.core.ensembles.balancing import best_thresholds, undersample
from labelweave.core.ensembles.topics import topic_bits, topic_shares
from tests.samples import dense_problem


class Witness(GaussianNB):
    """Remembers what it was trained on."""

    def fit(self, X, y):
        self.X_, self.y_ = X.copy(), y.copy()
        return super().fit(X, y)


def witnesses(models):
    return [member.estimator for member in models.members]


def rows_seen(witness, X):
    return (witness.X_[:, None, 0] == X[:, 0]).argmax(axis=1)


def two_themes(n=200):
    """Labels 0 to 3 go together, and so do 4 to 7. The first feature hints at which."""
    rng = np.random.default_rng(0)
    theme = np.arange(n) % 2
    Y = (np.arange(8) // 4 == theme[:, None]) & (rng.random((n, 8)) < 0.8)
    return rng.normal(size=(n, 3)) + np.outer(theme, [2, 0, 0]), Y.astype(np.uint8), theme


@given(counts=st.lists(st.integers(0, 30), min_size=3, max_size=3).filter(any), bootstrap=st.booleans())
def test_undersampling_evens_out_the_classes_present(counts, bootstrap):
    rng = np.random.default_rng(sum(counts))
    classes = rng.permutation(np.repeat([0, 1, 2], counts))
    rows = rng.integers(len(classes), size=len(classes)) if bootstrap else np.arange(len(classes))
    weights = undersample(classes, 3, rng, rows if bootstrap else None)
    sizes = np.bincount(classes[rows], minlength=3)
    assert_array_equal(np.bincount(classes, weights, 3), np.where(sizes, sizes[sizes > 0].min(), 0))
    assert (weights <= np.bincount(rows, minlength=len(classes))).all()


def test_thresholds_have_the_best_f1_and_are_lowest_on_ties():
    rng = np.random.default_rng(0)
    Y = (rng.random((60, 4)) < [0.5, 0.2, 0.05, 0]).astype(np.uint8)
    scores = (rng.integers(15, size=Y.shape) + 6 * Y) / 20
    grid = [step / 20 for step in range(1, 20)]
    expected = [max(grid, key=lambda t, c=c: f1_score(Y[:, c], scores[:, c] >= t)) for c in range(3)]
    assert_array_equal(best_thresholds(scores, Y), [*expected, 0.75])
    assert_array_equal(best_thresholds(0 * scores[:, 1:], Y[:, 1:]), 0.5)


@pytest.mark.parametrize("method", [COCOA, ECCRU, LDAMLIMB])
@pytest.mark.parametrize("positives", [1, 2, 3])
def test_a_label_too_rare_to_learn_is_not_on_for_most_rows(method, positives):
    X, Y = dense_problem()
    Y[:, 0] = np.arange(200) < positives
    assert method(random_state=0).fit(X, Y).predict(X)[:, 0].mean() <= 0.5


def test_cocoa_averages_balanced_couplings_with_other_labels():
    X, Y = dense_problem(q=5, noise=2)
    fitted = COCOA(Witness(), n_partners=3, random_state=0).fit(X, Y)
    models, scores = witnesses(fitted.models_), np.zeros(Y.shape)
    for label, partners in enumerate(fitted.partners_):
        assert len({label, *partners}) == 4
        couplings = [np.select([Y[:, label] == 1, Y[:, partner] == 1], [1, 2]) for partner in partners]
        for model, classes in zip(models[4 * label :], [Y[:, label], *couplings], strict=False):
            assert_array_equal(model.y_, classes[rows_seen(model, X)])
            assert_array_equal(np.bincount(model.y_), np.bincount(classes).min())
            scores[:, label] += model.predict_proba(X)[:, 1] / 4
    assert_allclose(fitted.predict_scores(X), scores)
    assert_array_equal(fitted.predict(X), scores >= best_thresholds(scores, Y))


def test_eccru_links_learn_from_earlier_decisions_on_balanced_samples():
    X, Y = dense_problem(q=4)
    fitted = ECCRU(Witness(), n_chains=3, random_state=0).fit(X, Y)
    models, scores = iter(witnesses(fitted.models_)), np.zeros(Y.shape)
    for order in fitted.orders_:
        widened = X
        for label, model in zip(order, models, strict=False):
            rows = rows_seen(model, X)
            assert_array_equal(model.X_, widened[rows])
            assert_array_equal(model.y_, Y[rows, label])
            assert model.y_.mean() == 0.5
            assert len(set(rows)) < len(rows)
            probability = model.predict_proba(widened)[:, 1]
            scores[:, label] += probability / 3
            widened = np.column_stack([widened, probability >= 0.5])
    assert_allclose(fitted.predict_scores(X), scores)


@pytest.mark.parametrize(
    ("variant", "chains"), [(1, [10, 10, 10, 10, 10]), (2, [4, 8, 40, 40, 10]), (3, [5, 8, 40, 40, 10])]
)
def test_eccru_variants_spend_more_chains_on_rarer_labels(variant, chains):
    # The minorities are 100, 50, 10 and 1, with mean 40.25. The rarest label runs out of company.
    Y = np.arange(200)[:, None] < [100, 150, 10, 1, 0]
    fitted = ECCRU(variant=variant, random_state=0).fit(dense_problem(d=2)[0], Y)
    assert np.bincount(np.concatenate(fitted.orders_)).tolist() == chains


def test_topics_agree_with_scikit_learn():
    _, Y, theme = two_themes()
    Y[:20, 0] = 1
    ours = topic_shares(Y, 2, 0.5, 0.5, seed=0)
    theirs = LatentDirichletAllocation(2, max_iter=40, mean_change_tol=1e-5, random_state=0).fit_transform(Y)
    assert min(np.abs(ours - theirs).max(), np.abs(ours[:, ::-1] - theirs).max()) < 5e-3
    assert abs(np.corrcoef(ours[:, 0], theme)[0, 1]) > 0.95


def test_a_topic_is_on_near_the_largest_share():
    shares = np.array([[0.5, 0.5], [0.74, 0.26], [0.76, 0.24]])
    assert topic_bits(shares).tolist() == [[1, 1], [1, 1], [1, 0]]


def test_ldamlimb_learns_from_true_topics_and_predicts_from_predicted_ones():
    X, Y, _ = two_themes()
    fitted = LDAMLIMB(Witness(var_smoothing=0.1), n_partners=1, random_state=0).fit(X, Y)
    true = topic_bits(topic_shares(Y, 2, 0.5, 0.5, seed=0))
    predicted = np.column_stack([model.predict(X) for model in witnesses(fitted.topic_models_)])
    assert 0.7 < (predicted == true).mean() < 1
    models = witnesses(fitted.models_)
    for model in models:
        assert_array_equal(model.X_[:, 3:], true[rows_seen(model, X)])
    each = np.array([model.predict_proba(np.hstack([X, predicted]))[:, 1] for model in models])
    scores = each.reshape(8, 2, -1).mean(axis=1).T
    assert_allclose(fitted.predict_scores(X), scores)
    assert_array_equal(fitted.thresholds_, best_thresholds(scores, Y))


@pytest.mark.parametrize("method", [COCOA, ECCRU])
def test_balancing_finds_rare_labels_that_single_trees_miss(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 6))
    Y = X @ rng.normal(size=(6, 6)) + 2 * rng.normal(size=(1600, 6))
    Y = np.quantile(Y, 0.93, axis=0) < Y
    balanced, single = (
        f1_score(Y[600:], model.fit(X[:600], Y[:600]).predict(X[600:]), average="macro")
        for model in (method(random_state=0), BinaryRelevance())
    )
    assert balanced > single + 0.05
