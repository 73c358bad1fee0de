import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from labelweave import UserError, flows, load_model
from labelweave.cli.commands.compare import compare
from labelweave.report.paired import paired_scores


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The poor model lacks a column and a label. They were trained on rows 0-99 and 50-149."""
    folder, x = tmp_path_factory.mktemp("models"), np.random.default_rng(0).normal(size=(300, 3))
    tags = [[name for name, value in zip("abc", row, strict=True) if value > 0] for row in x]
    data = pd.DataFrame(x, columns=["u", "v", "w"]).assign(tags=tags)
    data.to_parquet(folder / "all.parquet")
    older = data[:100].assign(tags=[[tag for tag in row if tag != "a"] for row in tags[:100]])
    flows.train(older, folder / "poor", labels="tags", ignore="v", method="br", direct=True)
    flows.train(data[50:150], folder / "<good>", labels="tags", method="br", direct=True)
    return folder


def test_models_are_scored_by_label_name_on_rows_that_neither_saw(folder):
    models = {name: load_model(folder / name) for name in ("poor", "<good>")}
    result = flows.compare(folder / "all.parquet", models=models, direct=True)
    new, as_matrix = (
        pd.read_parquet(folder / "all.parquet")[150:],
        MultiLabelBinarizer().fit(["abc"]).transform,
    )
    for name, model in models.items():
        expected = f1_score(as_matrix(new["tags"]), as_matrix(model.predict(new)["labels"]), average="micro")
        assert result["mean"][name]["micro_f1"] == pytest.approx(expected)
    assert result["rows"] == 150
    assert {gap["verdict"] for gap in result["differences"]["<good>"].values()} == {"better"}


def test_the_command_concludes_in_words(folder, monkeypatch):
    monkeypatch.chdir(folder)
    words = ["all.parquet", "--models", "poor,<good>", "--control", "<good>", "--out", "duel", "--direct"]
    assert "poor is worse than <good>" in CliRunner().invoke(compare, words).stdout
    assert "poor is worse than &lt;good&gt;" in (folder / "duel" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({}, "none of the models was trained on"), ({"folds": 3}, "--folds"), ({"methods": "br"}, "either")],
)
def test_refusals(folder, arguments, cause):
    seen = pd.read_parquet(folder / "all.parquet")[:160]
    with pytest.raises(UserError, match=cause):
        flows.compare(seen, models=[folder / "poor", folder / "<good>"], direct=True, **arguments)


def test_with_a_row_in_each_part_the_interval_is_that_of_the_paired_t_test():
    Y, first, second = np.random.default_rng(0).integers(0, 2, (3, 20, 5))
    result = paired_scores(Y, {"first": (first, first), "second": (second, second)}, "first", None)
    expected = stats.ttest_rel((second != Y).mean(axis=1), (first != Y).mean(axis=1)).confidence_interval()
    gap = result["differences"]["second"]["hamming_loss"]
    assert (gap["interval"], gap["verdict"]) == (pytest.approx(tuple(expected)), "unclear")
