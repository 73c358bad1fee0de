"""`train`, `evaluate`, `retrain` and `predict` on partitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from labelweave import load_model, read_dataset
from labelweave.core.errors import UserError
from labelweave.core.metrics import score_all
from labelweave.core.weave.experts.partitioned.network import plan_rounds
from labelweave.data.partitions import planning
from labelweave.flows import evaluate, predict, retrain, train
from tests.flows.partitioned.tables import QUICK, saved_in_parts, surveyed, texts

DIRECT = {"direct": True, "workers": 1, "fresh": True}


def precision(model, frame):
    test = read_dataset(frame, like=model)
    prediction = model.predict_all(test)
    return score_all(test.Y, prediction.labels, prediction.scores)["average_precision"]


def test_rounds_grow_with_the_rows_done():
    rounds = plan_rounds(list(range(20)), [100] * 20)
    assert list(map(len, rounds)) == [5, 2, 2, 3, 4, 4]
    assert [number for numbers in rounds for number in numbers] == list(range(20))


def test_sorted_files_teach_more_than_the_sample_and_the_model_is_the_same_on_any_threads(tmp_path):
    frame = texts(2000).sort_values("tags")
    frame = pd.concat([frame[:-12], frame[-12:].assign(text="zebra " + frame["text"], tags="late")])
    data, test = saved_in_parts(frame, tmp_path / "data"), texts(300, seed=1)
    model = train(data, tmp_path / "model", **QUICK, **DIRECT)
    on_sample = train(texts(2000)[:150], **{**QUICK, "partitioned": False}, **DIRECT)
    assert precision(model, test) > max(0.97, precision(on_sample, test) + 0.03)
    assert model.summary["rows"] == 2000 and model.summary["label_counts"][0] == 12
    assert model.summary["rows_by_part"]["network"] == 2000 - model.summary["sample_rows"]
    assert len(model.row_hashes) == model.summary["sample_rows"] < 200
    again = train(data, **QUICK, **{**DIRECT, "workers": 3})
    assert again.predict(test, scores=True).equals(load_model(tmp_path / "model").predict(test, scores=True))


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"method": "llsf", "settings": None}, "only Weave learns from partitions"),
        ({"settings": {"time_budget": 5}}, "time budget"),
        ({"settings": {"defer": 0}}, "defer=0"),
        ({"settings": {"experts": ["forest"]}}, "only network and logistic"),
        ({"corrections": "sheet.csv"}, "--corrections"),
    ],
)
def test_what_cannot_use_partitions_says_so(asked, reason, tmp_path):
    with pytest.raises(UserError, match=reason):
        train(saved_in_parts(texts(300), tmp_path), **{**QUICK, **asked}, **DIRECT)


def test_another_method_reads_large_data_whole_only_if_it_fits(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(planning, "MOST_ROWS_READ_WHOLE", 100)
    data = dd.from_pandas(texts(300), npartitions=2)
    assert train(data, labels="tags", method="llsf", **DIRECT).summary["rows"] == 300
    assert "Reading all 300 rows into memory" in caplog.text
    monkeypatch.setattr("labelweave.core.memory._NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr("labelweave.core.memory.cgroup_limits", lambda: [20_000])
    with pytest.raises(UserError, match=r"whole needs about .* only Weave learns from partitions"):
        train(data, labels="tags", method="llsf", **DIRECT)


def test_a_glob_and_a_dask_frame_are_predicted_as_one_file_would_be(tmp_path):
    frame = texts(700)
    model, data = (
        train(frame, labels="tags", method="llsf", **DIRECT),
        saved_in_parts(frame, tmp_path, 300, "csv"),
    )
    expected = predict(model, frame, scores=True, **DIRECT)
    assert predict(model, data, scores=True, **DIRECT).equals(expected)
    out = tmp_path / "out"
    out.mkdir()
    (out / "predictions-00009.parquet").write_text("from an earlier run")
    result = predict(
        model, dd.from_pandas(frame, npartitions=3), out, scores=True, out_format="parquet", **DIRECT
    )
    written = pd.read_parquet(out)
    assert result["rows"] == 700 and (out / "_SUCCESS").exists()
    assert written["row"].tolist() == expected["row"].tolist()
    np.testing.assert_array_equal(written["score_t1"], expected["score_t1"])
    with pytest.raises(UserError, match="a folder of its own"):
        predict(model, data, tmp_path, **DIRECT)


@pytest.mark.slow
def test_numbers_with_unknown_labels_and_weights_are_learnt_from_all_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 6)), columns=list("abcdef"))
    frame = frame.assign(y1=(frame.a * frame.b > 0) * 1.0, y2=(frame.c + frame.d > 1) * 1.0, w=1.0)
    test, frame = frame[3000:], frame[:3000].copy()
    frame.loc[frame.index % 3 == 0, "y1"] = np.nan
    # Where a row hardly counts, its second label is wrong.
    frame.loc[frame.index % 2 == 1, ["y2", "w"]] = np.column_stack([1 - frame.y2[1::2], np.full(1500, 1e-4)])
    options = {**QUICK, "labels": "y*", "options": {"weight": "w", "blank_labels": "unknown"}}
    model = train(saved_in_parts(frame, tmp_path), **options, **DIRECT)
    assert model.summary["known_counts"] == [2000, 3000]
    assert ((model.predict_all(test).labels == test[["y1", "y2"]]).mean() > 0.85).all()


@pytest.mark.slow
def test_the_logistic_expert_is_the_mean_of_its_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("labelweave.core.weave.experts.partitioned.logistic._MOST_SHARD_ROWS", 1000)
    settings = {"encoder": "none", "experts": ["logistic"]}
    model = train(saved_in_parts(texts(2000), tmp_path), **{**QUICK, "settings": settings}, **DIRECT)
    assert model.summary["rows_by_part"]["logistic"] > 1800
    assert precision(model, texts(300, seed=1)) > 0.97


@pytest.mark.slow
def test_evaluation_is_not_flattered_by_copies_or_by_the_future(tmp_path):
    frame = texts(500).assign(tags=texts(500, seed=1)["tags"])
    data = saved_in_parts(pd.concat([frame] * 3), tmp_path / "noise")
    found = evaluate(data, folds=2, **QUICK, **DIRECT)
    chance = score_all(*[read_dataset(frame, labels="tags").Y] * 2, np.random.default_rng(0).random((500, 4)))
    assert found["mean"]["average_precision"] < chance["average_precision"] + 0.06

    data = saved_in_parts(texts(1500).assign(day=np.arange(1500)), tmp_path / "days")
    folds = evaluate(data, folds=2, time="day", **QUICK, **DIRECT)["folds"]
    assert [fold["training_rows"] for fold in folds] == pytest.approx([500, 1000], abs=150)


@pytest.mark.slow
def test_a_saved_model_knows_its_rows_beyond_the_sample(tmp_path):
    old, new, path = texts(600, words_per_label=200), texts(1500, 1, 200), tmp_path / "model"
    data = saved_in_parts(old, tmp_path / "data")
    assert retrain(data, path, **QUICK, **DIRECT)["outcome"] == "created"
    assert evaluate(pd.concat([old, new[:100]]), model=path, **DIRECT)["rows_scored"] == pytest.approx(
        100, abs=3
    )
    assert retrain(data, path, **DIRECT)["outcome"] == "unchanged"
    saved_in_parts(pd.concat([new[:10], old]), tmp_path / "data")
    result = retrain(data, path, **DIRECT)
    assert (result["outcome"], result["new_rows"]) == ("too_few_new_rows", pytest.approx(10, abs=1))
    with pytest.raises(UserError, match="only on partitions"):
        retrain(data, path, method="llsf", **DIRECT)

    saved_in_parts(pd.concat([new, old]), tmp_path / "data")
    result = retrain(data, path, **DIRECT)
    assert (result["outcome"], result["tested_on"]) == ("replaced", "new_rows")
    assert result["new_rows"] == pytest.approx(1500, abs=20) and load_model(path).summary["rows"] == 2100

    saved_in_parts(pd.concat([new, old, texts(300, 2, 200)]), tmp_path / "data")
    result = retrain(data, path, test=texts(300, 2, 200)[:200], **DIRECT)
    assert result["tested_on"] == "test_file" and result["new_rows"] == pytest.approx(100, abs=3)


@pytest.mark.slow
def test_a_label_that_the_sample_lacks_is_still_learnt(tmp_path):
    frame = texts(3000)
    sampled = surveyed(saved_in_parts(frame, tmp_path)).survey.positions
    rows = np.setdiff1d(np.arange(2900, 3000), sampled)[:60]
    frame.loc[rows, "text"], frame.loc[rows, "tags"] = "zebra quagga " + frame["text"][rows].str[-13:], "late"
    model = train(saved_in_parts(frame, tmp_path), **QUICK, **DIRECT)
    assert model.record.labels[:, [model.label_names.index("late")]].sum() == 0
    assert model.predict(frame.iloc[rows[:5]])["labels"].tolist() == [["late"]] * 5
