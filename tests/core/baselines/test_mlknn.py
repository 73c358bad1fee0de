import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.preprocessing import MinMaxScaler

from labelweave import MLkNN, read_dataset
from labelweave.core.arrays import dense
from tests.samples import dense_problem, sparse_problem


def by_the_equations(X, Y, X_test, k, s):
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    seen = Y[np.argsort(distances, kind="stable")[:, :k]].sum(axis=1)
    asked = Y[np.argsort(cdist(X_test, X), kind="stable")[:, :k]].sum(axis=1)
    scores = np.empty(asked.shape)
    for (row, label), count in np.ndenumerate(asked):
        joint = []
        for value in (0, 1):
            counts = seen[Y[:, label] == value, label]
            prior = (s + len(counts)) / (2 * s + len(X))
            joint.append(prior * (s + (counts == count).sum()) / (s * (k + 1) + len(counts)))
        scores[row, label] = joint[1] / sum(joint)
    return scores


@given(seed=st.integers(0, 99), k=st.integers(1, 25), s=st.floats(0.1, 2), words=st.booleans())
def test_scores_follow_the_equations_with_ties_to_the_earlier_row(seed, k, s, words):
    X, Y = sparse_problem(60, seed=seed, density=0.08) if words else dense_problem(60, seed=seed)
    found = MLkNN(k=k, smoothing=s).fit(X[:45], Y[:45]).predict_proba(X[45:])
    np.testing.assert_allclose(found, by_the_equations(dense(X[:45]), Y[:45], dense(X[45:]), k, s))


def test_few_rows_use_all_the_others_and_one_row_gives_the_prior():
    X, Y = dense_problem(6)
    np.testing.assert_allclose(MLkNN().fit(X, Y).predict_proba(X), by_the_equations(X, Y, X, 5, 1))
    found = MLkNN().fit([[0.0]], [[1, 0]]).predict_proba([[3.0]])
    np.testing.assert_allclose(found, [[2 / 3, 1 / 3]])


@pytest.mark.parametrize("name", ["emotions", "yeast", "birds"])
def test_gives_mulans_scores(real_data, name):
    oracle = pd.read_csv(real_data.parent / "oracles" / f"{name}.csv.gz").query("method == 'mlknn'")
    dataset = read_dataset(real_data / f"{name}.arff.gz")
    X, test = dense(dataset.X), oracle["row"].to_numpy()
    train = np.setdiff1d(np.arange(len(X)), test)
    X = MinMaxScaler().fit(X[train]).transform(X)
    # Mulan counts two unequal nominal values as 1 apart, and one-hot columns would make that √2.
    X[:, ["=" in feature for feature in dataset.feature_names]] /= np.sqrt(2)
    found = MLkNN().fit(X[train], dataset.Y[train]).predict_proba(X[test])
    assert (np.abs(found - oracle.iloc[:, 2:].to_numpy()) < 1e-5).mean() >= 0.99
