import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from labelweave import UserError
from labelweave.core.runner import SerialRunner, use_runner
from labelweave.data.io.blocks import read_blocks
from labelweave.data.options import DataOptions
from labelweave.flows import predict, train
from labelweave.flows.batch import inbox, streaming
from labelweave.report.drift import Totals, measure_drift
from labelweave.tasks.errors import EngineError
from labelweave.tasks.prefect import artifacts
from tests.flows.tables import DIRECT, read_predictions, rule_table, saved


@pytest.fixture(scope="module")
def model():
    return train(rule_table(200), labels="tags", method="br", **DIRECT)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streaming, "read_blocks", partial(read_blocks, rows=7))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    (tmp_path / "in").mkdir()
    return tmp_path / "in", tmp_path / "out"


def tags_in(path):
    return [",".join(sorted(labels.split("|"))) for labels in read_predictions(path)["labels"]]


def test_blocks_come_out_in_order_with_their_ids(model, tmp_path, small_blocks):
    new = rule_table(60, first=500)
    result = predict(model, saved(new, tmp_path / "new.csv"), tmp_path / "p.csv", direct=True, workers=3)
    assert read_predictions(tmp_path / "p.csv")["id"].tolist() == new["id"].tolist()
    assert tags_in(tmp_path / "p.csv") == new["tags"].tolist()
    assert result["rows"] == 60


def test_only_a_few_blocks_are_in_flight(model, small_blocks):
    class Counting(SerialRunner):
        slots, blocks = 2, 0

        def start(self, task):
            self.blocks += task.stage == "predict"
            return super().start(task)

    started_at_write = []
    with use_runner(Counting()) as runner:
        predictor = streaming.StreamingPredictor(model, DataOptions())
        predictor.stream(rule_table(70), lambda table: started_at_write.append(runner.blocks))
    assert started_at_write == [3, 4, 5, 6, 7, 8, 9, 10, 10, 10]


def test_a_frame_in_gives_a_frame_out_with_the_same_index(model):
    new = rule_table(5, first=500).set_axis([9, 7, 5, 3, 1])
    found = predict(model, new, scores=True, **DIRECT)
    assert found.index.tolist() == [9, 7, 5, 3, 1]
    assert [sorted(labels) for labels in found["labels"]] == [tags.split(",") for tags in new["tags"]]
    assert ((found["score_high"] > 0.5) == (new["a"] > 0)).all()


def test_a_late_bad_row_leaves_the_earlier_output(model, tmp_path, small_blocks):
    new = rule_table(60).astype({"a": object})
    new.loc[50, "a"] = "plenty"
    (tmp_path / "p.csv").write_text("earlier")
    with pytest.raises(UserError, match="plenty"):
        predict(model, saved(new, tmp_path / "new.csv"), tmp_path / "p.csv", **DIRECT)
    assert (tmp_path / "p.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.csv", "p.csv"]


def test_explanations_name_the_feature_behind_each_label():
    linear = train(rule_table(200), labels="tags", method="llsf", **DIRECT)
    new = pd.DataFrame({"id": ["1", "2"], "a": [1.5, -1.5], "b": [1.5, -1.5], "c": 0.5})
    because = predict(linear, new, explain=True, **DIRECT)["because"]
    leading = [sorted(reason.split(",")[0] for reason in row) for row in because]
    assert leading == [["high: a", "wide: b"], ["low: low a"]]


def test_each_file_of_a_folder_is_predicted_once(model, folders):
    source, out = folders
    first = saved(rule_table(10), source / "one.csv")
    assert list(predict(model, source, out, **DIRECT)["predicted"]) == ["one.csv"]

    second = rule_table(12, first=10)
    saved(second, source / "two.csv")
    os.utime(first, (1, 1))
    (out / "one.csv.predictions.csv").unlink()
    assert list(predict(model, source, out, **DIRECT)["predicted"]) == ["two.csv"]
    assert tags_in(out / "two.csv.predictions.csv") == second["tags"].tolist()
    assert predict(model, source, out, **DIRECT)["predicted"] == {}

    saved(rule_table(15), first)
    assert predict(model, source, out, **DIRECT)["predicted"]["one.csv"]["rows"] == 15


def test_bad_and_unfinished_files_do_not_hold_up_the_rest(model, folders):
    source, out = folders
    saved(rule_table(10).drop(columns="b"), source / "bad.csv")
    for name in ("good.csv", "upload.csv.part", ".hidden.csv"):
        saved(rule_table(10), source / name)
    (source / "empty.csv").touch()
    result = predict(model, source, out, **DIRECT)
    assert (list(result["predicted"]), list(result["failed"])) == (["good.csv"], ["bad.csv"])
    assert "'b'" in json.loads((out / "scored.json").read_text())["bad.csv"]["error"]

    saved(rule_table(10), source / "bad.csv")
    result = predict(model, source, out, **DIRECT)
    assert (list(result["predicted"]), result["failed"]) == (["bad.csv"], {})


def test_a_file_that_grows_while_it_is_read_waits(model, folders, monkeypatch):
    source, out = folders
    path = saved(rule_table(10), source / "growing.csv")

    def read_and_append(*arguments, **keywords):
        yield from read_blocks(*arguments, **keywords)
        with path.open("a") as file:
            file.write("99999,1.5,1.5,0.5,high\n")

    with monkeypatch.context() as patch:
        patch.setattr(streaming, "read_blocks", read_and_append)
        assert predict(model, source, out, **DIRECT)["waiting"] == ["growing.csv"]
    assert not list(out.glob("*.csv"))
    assert predict(model, source, out, **DIRECT)["predicted"]["growing.csv"]["rows"] == 11


def test_a_crash_on_one_file_spares_the_next_but_a_lost_cluster_ends_the_run(model, folders, monkeypatch):
    source, out = folders
    failures = [EngineError("The scheduler is gone."), OverflowError("too large")]

    def fail_twice(*arguments, **keywords):
        if failures:
            raise failures.pop(0)
        return read_blocks(*arguments, **keywords)

    monkeypatch.setattr(streaming, "read_blocks", fail_twice)
    for name in ("1.csv", "2.csv"):
        saved(rule_table(10), source / name)
    with pytest.raises(EngineError):
        predict(model, source, out, **DIRECT)
    result = predict(model, source, out, **DIRECT)
    assert (list(result["failed"]), list(result["predicted"])) == (["1.csv"], ["2.csv"])


def test_a_folder_cannot_be_its_own_output(model, folders):
    with pytest.raises(UserError, match="folder of its own"):
        predict(model, folders[0], folders[0], **DIRECT)


def test_drift_raises_an_event_and_usual_data_does_not(model, folders, monkeypatch):
    source, out = folders
    events = []
    monkeypatch.setattr(artifacts, "event", lambda name, resource, payload: events.append((name, payload)))
    usual = rule_table(300, first=1000)
    saved(usual, source / "1.csv")
    saved(usual.assign(b=usual["b"].abs()), source / "2.csv")
    predict(model, source, out, **DIRECT)
    assert [name for name, _ in events] == ["drift.none", "drift.detected"]
    assert [(rate["label"], rate["now"]) for rate in events[1][1]["labels"]] == [("wide", 1.0)]


def test_a_model_that_knows_its_training_rows_by_heart_raises_no_false_alarm(tmp_path):
    # The rare tag is noise. The model gives it to the training rows that have it, and to hardly any other.
    table = rule_table(1000)
    table.loc[table.sample(100, random_state=0).index, "tags"] += ",rare"
    by_heart = train(table, labels="tags", method=KNeighborsClassifier(200, weights="distance"), **DIRECT)
    drift = predict(by_heart, rule_table(1000, first=1000), tmp_path / "p.csv", **DIRECT)["drift"]
    assert next(rate["now"] for rate in drift["labels"] if rate["label"] == "rare") < 0.02
    assert not drift["drifted"]


def test_settings_too_large_for_half_of_the_rows_still_train():
    model = train(rule_table(60), labels="tags", method=KNeighborsClassifier(50), **DIRECT)
    assert [reference["held_out"] for reference in model.summary["references"]] == [False]


@pytest.mark.parametrize("rows", [0, 1, 5, 50, 5000])
def test_chance_alone_is_seldom_taken_for_drift(model, rows):
    rates = np.asarray(model.summary["label_counts"]) / model.summary["rows"]
    rng = np.random.default_rng(0)
    alarms = [measure_drift(model, Totals(rng.binomial(rows, rates), rows))["drifted"] for _ in range(300)]
    assert sum(alarms) <= 2
