import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from benchmarks.plain import samplers as plain
from labelweave import MLROS, MLRUS, MLSMOTE, MLkNN, UserError
from labelweave.core.arrays import dense

SAMPLERS = [MLROS, MLRUS, MLSMOTE]


def skewed(n=120, d=5, seed=0):
    rng = np.random.default_rng(seed)
    Y = rng.random((n, 5)) < [0.7, 0.5, 0.4, 0.08, 0.06]
    Y[:2] = True
    return rng.normal(size=(n, d)), Y.astype(int)


def exclusive(*counts):
    return np.arange(sum(counts))[:, None], np.repeat(np.eye(len(counts), dtype=int), counts, axis=0)


def test_mlros_goes_round_the_rare_labels_until_they_reach_the_mean_ratio():
    # IRLbl is 1, 1, 1, 15, 12 and MeanIR is 6, which a label reaches with 10 rows.
    X, Y = exclusive(60, 60, 60, 4, 5)
    new_X, new_Y = MLROS(share=1e9, random_state=0).fit_resample(X, Y)
    assert new_Y[len(Y) :].argmax(axis=1).tolist() == [3, 4] * 5 + [3]
    np.testing.assert_array_equal(Y[new_X[:, 0]], new_Y)
    assert MLROS(share=0.02).fit_resample(X, Y)[1].sum(axis=0).tolist() == [60, 60, 60, 6, 6]


def test_mlros_counts_every_label_of_a_copy():
    X, Y = exclusive(60, 60, 60, 4)
    # MeanIR is 6.6, which takes 10 rows, and each copy serves both rare labels.
    assert len(MLROS(share=1).fit_resample(X, Y[:, [0, 1, 2, 3, 3]])[0]) == len(X) + 6


@given(seed=st.integers(0, 99), share=st.sampled_from([0, 0.1, 0.5, 0.99]))
def test_mlrus_drops_its_budget_and_never_a_rare_label(seed, share):
    X, Y = skewed(100, seed=seed)
    rare = Y[:, plain.imbalance(Y)[0]].any(axis=1)
    sampler = MLRUS(share=share, random_state=seed)
    new_X, new_Y = sampler.fit_resample(X, Y)
    assert len(new_X) == max(100 - round(100 * share), rare.sum())
    assert set(np.flatnonzero(rare)) <= set(sampler.sample_indices_)
    np.testing.assert_array_equal(np.c_[new_X, new_Y], np.c_[X, Y][sampler.sample_indices_])


def test_mlrus_drops_each_common_row_equally_often():
    X, Y = exclusive(10, 2)
    kept = [MLRUS(share=0.5, random_state=seed).fit_resample(X, Y)[0][:, 0] for seed in range(1000)]
    np.testing.assert_allclose(np.bincount(np.concatenate(kept)) / 1000, [0.4] * 10 + [1, 1], atol=0.06)


@pytest.mark.parametrize("rule", ["ranking", "union", "intersection"])
@given(seed=st.integers(0, 99), k=st.integers(1, 6), zeros=st.sampled_from([0, 80]))
def test_mlsmote_follows_the_paper(rule, seed, k, zeros):
    X, Y = skewed(seed=seed)
    X = np.c_[
        X[:, :3] * [1, 100, 0.01], X[:, 3] > 0, np.digitize(X[:, 4], [-1, 0, 1]), np.zeros((120, zeros))
    ]
    new_X, new_Y = MLSMOTE(k=k, labels=rule, categorical_features=[4], random_state=0).fit_resample(X, Y)
    scaled = X[:, :4] / np.ptp(X[:, :4], axis=0)
    distances = cdist(scaled, scaled, "sqeuclidean") + (X[:, 4:5] != X[:, 4])
    bags = [np.flatnonzero(Y[:, label]) for label in plain.imbalance(Y)[0]]
    sources = [(row, bag[bag != row]) for bag in bags for row in bag]
    np.testing.assert_array_equal(new_X[:120], X)
    for (row, others), x, y in zip(sources, new_X[120:], new_Y[120:], strict=True):
        near = others[np.argsort(distances[row, others])[:k]]
        share = Y[[row, *near]].mean(axis=0)
        assert (y == {"ranking": share > 0.5, "union": share > 0, "intersection": share == 1}[rule]).all()
        steps = (x[:3] - X[row, :3]) / (X[near, :3] - X[row, :3])
        assert ((steps > 0) & (steps < 1)).all(axis=1).any()
        for column in (3, 4):
            counts = np.bincount(X[near, column].astype(int))
            assert counts[int(x[column])] == counts.max()


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist])
def test_the_callers_container_comes_back_with_the_same_values(sampler, container):
    X, Y = skewed()
    X[X < 0] = 0
    expected = sampler(random_state=0).fit_resample(X, Y)
    assert len(expected[0]) != len(X)
    found = sampler(random_state=0).fit_resample(container(X), container(Y))
    for table, values in zip(found, expected, strict=True):
        assert type(table) is type(container(X))
        np.testing.assert_array_equal(dense(table), values)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_frame_keeps_its_types_its_gaps_and_its_label_coding(sampler):
    X, Y = skewed()
    frame = pd.DataFrame(
        {
            "size": np.where(X[:, 0] > 1, np.nan, X[:, 0]).astype(np.float32),
            "colour": pd.Categorical(np.where(X[:, 1] > 0, "red", "blue")),
            "town": pd.Series(np.where(X[:, 2] > 0, "Oslo", None), dtype="str"),
            "new": X[:, 3] > 0,
            "code": np.where(X[:, 4] > 0, 10, 20),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(120) % 3, "D"),
        }
    )
    options = {"categorical_features": ["code"]} if sampler is MLSMOTE else {}
    new, labels = sampler(random_state=0, **options).fit_resample(frame, pd.DataFrame(2 * Y - 1))
    pd.testing.assert_series_equal(new.dtypes, frame.dtypes)
    assert new.index.equals(labels.index)
    assert set(labels.to_numpy().ravel()) == {-1, 1}
    assert all(new[name].isin(frame[name]).all() for name in frame.columns[1:])
    assert new["size"].isna().equals(frame["size"].isna().loc[new.index])


def test_mlsmote_turns_counts_into_floats_rather_than_cutting_them():
    X, Y = exclusive(20, 20, 2)
    new = MLSMOTE(random_state=0).fit_resample(X, Y)[0][42:]
    assert len(new) == 2 and ((new > 40) & (new < 41)).all()


@pytest.mark.parametrize("sampler", [MLROS, MLSMOTE])
@pytest.mark.parametrize("Y", [np.zeros((21, 2)), np.ones(21), exclusive(7, 7, 7, 0)[1]])
def test_without_a_rare_label_nothing_is_added(sampler, Y):
    X = np.arange(21.0)[:, None]
    np.testing.assert_array_equal(sampler().fit_resample(X, Y)[0], X)


def test_bad_input_is_named():
    X, Y = skewed()
    with pytest.raises(UserError, match="does not fit the 5 columns"):
        MLSMOTE(categorical_features=[5]).fit_resample(X, Y)
    with pytest.raises(UserError, match="infinite"):
        MLSMOTE().fit_resample(X + np.inf, Y)
    with pytest.raises(ValueError, match="'share' parameter of MLRUS"):
        MLRUS(share=1).fit_resample(X, Y)
    with pytest.raises(UserError, match="119 and 120"):
        MLROS().fit_resample(X[1:], Y)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_imbalanced_learn_pipeline_resamples_only_for_training(sampler):
    X, Y = skewed()
    pipeline = make_pipeline(StandardScaler(), sampler(random_state=0), MLkNN()).fit(X, Y)
    scaled = StandardScaler().fit_transform(X)
    expected = MLkNN().fit(*sampler(random_state=0).fit_resample(scaled, Y)).predict_proba(scaled)
    np.testing.assert_allclose(pipeline.predict_proba(X), expected)
