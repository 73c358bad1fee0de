"""Sparse labels and scores give the dense answers, and the metrics at k follow their equations."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import ndcg_score

from labelweave import LLSF
from labelweave.core import metrics
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import keep_top, take_labels
from labelweave.data.labels.rules import resolve_rules


def shortlisted(seed, n=60, q=12):
    """True labels, predicted labels, and scores with ties, of which about half are 0. Some rows are empty."""
    rng = np.random.default_rng(seed)
    Y = (rng.random((n, q)) < rng.choice([0, 0.2, 0.5, 1], (n, 1))).astype(np.float32)
    scores = rng.integers(1, 9, (n, q)) / 10 * (rng.random((n, q)) < rng.choice([0, 0.3, 0.7, 1], (n, 1)))
    return Y, (scores > 0.5).astype(np.uint8), scores


@pytest.mark.parametrize("unknown", [0, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_metrics_equal_dense_ones(seed, unknown):
    Y, labels, scores = shortlisted(seed)
    Y[np.random.default_rng(seed + 9).random(Y.shape) < unknown] = np.nan
    for truth in (Y, sparse.csr_array(Y)):
        found = metrics.score_all(truth, sparse.csr_array(labels), sparse.coo_matrix(scores))
        assert found == pytest.approx(metrics.score_all(Y, labels, scores))
        for measure, answer in (
            (metrics.row_ranking, scores), (metrics.row_counts, labels), (metrics.label_counts, labels)
        ):  # fmt: skip
            np.testing.assert_allclose(measure(truth, sparse.csr_array(answer)), measure(Y, answer))


def test_metrics_of_a_million_rows_and_labels_make_nothing_dense():
    Y = sparse.eye_array(10**6, format="csr")
    scores = sparse.csr_array(0.5 * Y + 0.9 * sparse.eye_array(10**6, k=1))
    assert metrics.score_all(Y, Y, scores)["average_precision"] == pytest.approx(0.5, abs=1e-5)
    assert metrics.precision_at_k(Y, scores, 2) == 0.5


def test_a_sparse_nan_score_is_refused_by_its_row():
    with pytest.raises(UserError, match="row 2 include NaN"):
        metrics.row_ranking(np.eye(2), sparse.csr_array([[1, 0], [0, np.nan]]))


def test_metrics_at_k_by_hand():
    Y = [[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    scores = sparse.csr_array([[0.9, 0.8, 0.1, 0], [0.3, 0, 0, 0], [0.5, 0.5, 0, 0]])
    second = 1 / np.log2(3)
    assert metrics.top_k_metrics(Y, scores, [1, 2, 4, 8], ks=[2, 9]) == pytest.approx(
        {
            "precision_at_2": 1 / 4,
            "precision_at_9": 2 / 18,
            "ndcg_at_2": 1 / (1 + second) / 2,
            "ndcg_at_9": 1.5 / (1 + second) / 2,
            "ps_precision_at_2": 1 / 7,
            "ps_precision_at_9": 5 / 7,
            "ps_ndcg_at_2": (1 / (1 + second)) / ((4 + second) / (1 + second) + 2),
            "ps_ndcg_at_9": (3 / (1 + second)) / ((4 + second) / (1 + second) + 2),
        }
    )


@pytest.mark.parametrize("k", [1, 3, 5])
def test_ndcg_is_that_of_scikit_learn(k):
    Y = shortlisted(k)[0]
    scores, tagged = np.random.default_rng(k).normal(size=Y.shape), Y.any(axis=1)
    expected = ndcg_score(Y[tagged], scores[tagged], k=k)
    assert metrics.ndcg_at_k(Y, scores, k) == pytest.approx(expected)
    assert metrics.ndcg_at_k(Y, keep_top(scores, k), k) == pytest.approx(expected)


def test_an_unknown_cell_takes_no_place_among_the_k():
    for form in (np.array, sparse.csr_array):
        assert metrics.precision_at_k([[np.nan, 1, 0]], form([[0.9, 0.8, 0.7]]), 1) == 1


def test_propensities_follow_the_paper():
    C = (np.log(1000) - 1) * 2.5**0.55
    expected = [1 + C * np.exp(-0.55 * np.log(count + 1.5)) for count in (0, 1, 500)]
    np.testing.assert_allclose(metrics.inverse_propensities([0, 1, 500], 1000), expected)


def test_top_k_keeps_scores_of_zero_or_less_and_the_earlier_of_a_tie():
    kept = keep_top(np.array([[-1.0, 0, -1, -2], [3, 3, 3, 4]]), 2)
    assert (kept.indices.tolist(), kept.data.tolist()) == ([0, 1, 0, 3], [-1, 0, 3, 4])
    assert keep_top(sparse.csr_array([[0, 0.2, 0], [0, 0, 0]]), 2).indptr.tolist() == [0, 1, 1]
    assert keep_top(sparse.csr_array((2, 3)), 2).nnz == 0


def test_any_method_gives_its_top_k():
    X, Y = make_multilabel_classification(80, n_classes=6, random_state=0)
    model = LLSF().fit(X, Y)
    top, scores = model.predict_top_k(X, 2), model.predict_scores(X)
    np.testing.assert_array_equal(top.indices.reshape(-1, 2), np.sort(np.argsort(-scores)[:, :2]))
    np.testing.assert_array_equal(top.data, scores[np.repeat(np.arange(80), 2), top.indices])
    with pytest.raises(UserError, match="1 or more"):
        model.predict_top_k(X, 0)


def test_taking_labels_adds_empty_columns():
    M = np.array([[1, 2, 0], [0, 3, 4]])
    expected = [[0, 0, 1, 0], [4, 0, 0, 0]]
    assert take_labels(M, [2, -1, 0, -1]).tolist() == expected
    assert take_labels(sparse.csr_array(M), [2, -1, 0, -1]).toarray().tolist() == expected


@pytest.mark.parametrize("seed", range(4))
def test_rules_give_sparse_labels_equal_to_dense_ones(seed):
    written = {
        "implies": {"a": ["b"], "b": ["c"], "h": ["i"]}, "excludes": {"c": ["d"], "e": ["f"]},
        "alone": ["g"], "threshold": {"i": 0.25, "j": 0.75},
    }  # fmt: skip
    rules = resolve_rules(written, list("abcdefghijkl"))
    _, on, scores = shortlisted(seed)
    for fewest, most, rows in ((0, None, slice(None)), (0, 3, slice(None)), (2, 4, scores.all(axis=1))):
        found = rules.enforce(sparse.csr_array(on[rows]), sparse.csr_array(scores[rows]), fewest, most)
        assert found.dtype == np.uint8 and found.has_canonical_format and found.data.all()
        np.testing.assert_array_equal(found.toarray(), rules.enforce(on[rows], scores[rows], fewest, most))
