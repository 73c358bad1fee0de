import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from labelweave import C45, ECC, BinaryRelevance, ClassifierChain, UserError
from tests.samples import dense_problem, sparse_problem


def plain_chain(make_model, X, Y, order, weights=None):
    scores, d = np.zeros(Y.shape), X.shape[1]
    rows = np.arange(len(X)) if weights is None else np.repeat(np.arange(len(X)), weights)
    for position, label in enumerate(order):
        earlier = np.sort(order[:position]).astype(int)
        model = make_model(range(d, d + position)).fit(np.hstack([X, Y[:, earlier]])[rows], Y[rows, label])
        scores[:, label] = model.predict_proba(np.hstack([X, scores[:, earlier] >= 0.5]))[:, 1]
    return scores


def tree(nominal):
    return C45(categorical_features=list(nominal))


def logistic(nominal):
    return LogisticRegression(tol=1e-9)


@pytest.mark.parametrize("make_model", [tree, logistic])
def test_links_learn_from_true_labels_and_predict_from_decisions(make_model):
    X, Y = dense_problem(q=5)
    order = [3, 0, 4, 1, 2]
    fitted = ClassifierChain(make_model([]), order=order).fit(X, Y)
    assert_allclose(fitted.predict_proba(X), plain_chain(make_model, X, Y, order), atol=1e-6)


def test_ecc_averages_chains_on_bootstrap_samples():
    X, Y = sparse_problem(q=4)
    fitted = ECC(n_chains=3, random_state=0).fit(X, Y)
    orders, samples = fitted._draw_chains(*Y.shape)
    assert_array_equal(samples.sum(axis=1), 200)
    assert 0.3 < (samples == 0).mean() < 0.44
    chains = [plain_chain(tree, X.toarray(), Y, *chain) for chain in zip(orders, samples, strict=True)]
    assert_allclose(fitted.predict_proba(X), np.mean(chains, axis=0))


def test_a_chain_learns_a_label_that_follows_from_the_others():
    X = np.random.default_rng(0).normal(size=(600, 2))
    Y = np.column_stack([X > 0, (X > 0).all(axis=1)])
    chain, alone = (
        method(LogisticRegression(C=100)).fit(X, Y) for method in (ClassifierChain, BinaryRelevance)
    )
    assert chain.score(X, Y) > alone.score(X, Y) + 0.05


def test_an_order_must_have_each_label_once():
    with pytest.raises(UserError, match="each label number from 0 to 3 once"):
        ClassifierChain(order=[0, 1, 1, 2]).fit(*dense_problem())
