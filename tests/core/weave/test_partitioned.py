"""The parts of the network on partitions, against plain equations."""

import numpy as np
import pytest
from scipy import sparse

from labelweave.core.weave.experts.network import FittedNetwork, Progress
from labelweave.core.weave.experts.partitioned import keywords, steps
from labelweave.core.weave.experts.partitioned.keywords import Cooccurrences, NetworkAndKeywords
from labelweave.core.weave.inputs.partitions import ScaledRows
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.data.storage.soundness.cascades import _check_expert


def counted(X, Y, repeats):
    return Cooccurrences.of(ScaledRows(sparse.csr_array(X), sparse.csr_array(Y), None, repeats))


def test_counts_of_partitions_add_up_to_the_weights_of_all_rows(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((400, 30)) * (rng.random((400, 30)) < 0.2)
    Y = ((X[:, :3] > 0) ^ (rng.random((400, 3)) < 0.1)).astype(np.uint8)
    twice = np.tile(np.arange(150), 2)
    merged = counted(X[:150], Y[:150], twice) + counted(X[150:], Y[150:], np.arange(250))
    rows = np.r_[twice, 150:400]
    present, Y = (X[rows] > 0) * 1.0, Y[rows]
    with_feature = present.sum(axis=0)[:, None]
    expected = with_feature * Y.mean(axis=0)
    weights = np.maximum(present.T @ Y - expected - 2 * np.sqrt(expected) - 1, 0) / (with_feature + 5)
    assert weights.diagonal().min() > 0.3
    np.testing.assert_allclose(merged.weights().toarray(), weights, atol=1e-6)

    monkeypatch.setattr(keywords, "_MOST_PAIRS", 4)
    assert np.argwhere((merged + merged).pairs.toarray()).tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_merge_averages_shared_weights_and_keeps_the_whole_change_of_a_feature_met_once():
    def network(value):
        return [np.full(shape, value, np.float32) for shape in ((2, 4), 4, (1, 4), 1)]

    def change(value, met):
        inputs, *shared = network(value)
        met = np.array(met, np.float32)
        squares = [np.append(met, 1) * 1e4, np.ones(1)]
        return steps.Change([inputs * met[:, None], *shared], squares, None, 10, 1, met, 100 * met)

    start = steps.Learnt(Progress(FittedNetwork(*network(1)), [np.zeros(3), np.zeros(1)], 1.0), None, 5)
    rows = np.eye(2, dtype=np.float32)
    merged = steps.merge(
        start, steps.add_changes(change(2, [1, 1]), change(4, [1, 0])), Inputs(rows, rows), rows[:, :1]
    )
    assert merged.progress.network.inputs[:, 0].tolist() == [1 + 3, 1 + 2]
    assert merged.progress.network.output_bias.tolist() == [1 + 3] and merged.rows == 25


def test_keywords_of_another_width_are_refused_at_load():
    network = FittedNetwork(np.ones((5, 4)), np.ones(4), np.ones((3, 4)), np.ones(3))
    assert _check_expert(NetworkAndKeywords(network, sparse.csr_array(np.ones((5, 3)))), 5, 3) == 2
    with pytest.raises(ValueError, match="weights"):
        _check_expert(NetworkAndKeywords(network, sparse.csr_array(np.ones((4, 3)))), 5, 3)
