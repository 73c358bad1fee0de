import logging

import pytest
from sklearn.neighbors import KNeighborsClassifier

from labelweave import UserError, load_model
from labelweave.flows import train
from tests.flows.tables import DIRECT, rule_table, saved


class Failing(KNeighborsClassifier):
    def fit(self, X, y):
        raise RuntimeError("out of luck")


def test_a_saved_model_has_learnt_the_rule(tmp_path, caplog):
    data = saved(rule_table(80), tmp_path / "rows.csv")
    with caplog.at_level(logging.INFO, "labelweave"):
        train(data, tmp_path / "m", labels="tags", method="br", **DIRECT)
    new = rule_table(30, first=80)
    found = load_model(tmp_path / "m").predict(new)
    assert [",".join(sorted(labels)) for labels in found["labels"]] == new["tags"].tolist()
    assert "80 rows, 3 labels" in caplog.text
    assert "number" in caplog.text


def test_an_estimator_is_copied_and_takes_settings():
    mine = KNeighborsClassifier()
    model = train(rule_table(40), labels="tags", method=mine, settings={"n_neighbors": 2}, **DIRECT)
    assert model.estimator.n_neighbors == 2
    assert mine.n_neighbors == 5
    assert not hasattr(mine, "classes_")


def test_a_failed_run_leaves_the_old_model(tmp_path):
    (tmp_path / "m").write_bytes(b"earlier")
    with pytest.raises(RuntimeError, match="out of luck"):
        train(rule_table(40), tmp_path / "m", labels="tags", method=Failing(), **DIRECT)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m", b"earlier")]


def test_the_model_may_not_overwrite_the_data(tmp_path):
    data = saved(rule_table(40), tmp_path / "rows.csv")
    before = data.read_bytes()
    with pytest.raises(UserError, match=r"rows\.csv"):
        train(data, tmp_path / "." / "rows.csv", labels="tags", method="br", **DIRECT)
    assert data.read_bytes() == before


def test_the_model_may_not_overwrite_a_file_of_label_names(tmp_path):
    with pytest.raises(UserError, match="would change the input"):
        train(tmp_path / "rows.arff.gz", tmp_path / "rows.xml", method="br", **DIRECT)
    with pytest.raises(UserError, match="would change the input"):
        train(
            rule_table(9),
            tmp_path / "names",
            options={"label_names": tmp_path / "names"},
            method="br",
            **DIRECT,
        )
