import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from labelweave import read_dataset
from labelweave.cli.commands.describe import describe as command
from labelweave.data.description import describe
from labelweave.data.safeguards.leaks import find_leaks
from tests.data.tables import tickets


def test_the_facts_of_a_hand_worked_file(write):
    rows = "x,a,b,c,d\n1,1,1,0,0\n1,1,1,0,0\n1,1,1,1,0\n,1,0,0,0\n5,0,0,0,0\n"
    result = CliRunner().invoke(command, [str(write(rows)), "--labels", "a,b", "--labels", "c,d", "--json"])
    facts = json.loads(result.output)
    assert (facts["rows"], facts["features"], facts["labels"], facts["labelsets"]) == (5, 1, 4, 4)
    assert (facts["cardinality"], facts["density"], facts["rows_without_labels"]) == (1.6, 0.4, 1)
    assert facts["imbalance_ratios"] == {"a": 4, "b": 1.5, "c": 4, "d": None}
    assert (facts["rare_labels"], facts["empty_labels"]) == (["a", "b", "c"], ["d"])
    assert (facts["duplicate_rows"], facts["duplicates_with_other_labels"]) == (2, 1)
    assert facts["columns"][0] == {"name": "x", "type": "number", "missing": 1}
    correlation = np.corrcoef([1, 1, 1, 1, 0], [1, 1, 1, 0, 0])[0, 1]
    assert facts["together"] == [{"labels": ["a", "b"], "rows": 3, "correlation": pytest.approx(correlation)}]


def test_columns_that_give_a_label_away_are_found_and_others_are_not():
    rng = np.random.default_rng(0)
    on = rng.random(200) < 0.3
    frame = pd.DataFrame(
        {
            "hint": on + rng.normal(size=200),
            "plan": rng.choice(["free", "team", "pro"], 200),
            "queue": np.where(on, "money", rng.choice(["first", "second"], 200)),
            "refunded": np.where(on, rng.normal(size=200), np.nan),
            "closing_note": np.where(on, "sent on to finance", "sent on to others"),
            "tags": np.where(on, "billing", ""),
        }
    )
    leaks = find_leaks(read_dataset(frame, "tags"))
    assert {leak.column: leak.labels for leak in leaks} == {n: ["billing"] for n in list(frame)[2:5]}


def test_the_command_shows_columns_and_suggests_labels(write):
    path = str(write(tickets().to_csv(index=False)))
    unlabelled = CliRunner().invoke(command, [path, "--type", "amount=category"]).output
    assert "40 rows" in unlabelled and "'channel', 'amount'" in unlabelled and "Likely: 'tags'" in unlabelled
    assert (
        "possible leak: 'text' gives away 'bug'"
        in CliRunner().invoke(command, [path, "--labels", "tags"]).output
    )


@pytest.mark.parametrize(
    ("name", "ratio", "duplicates"), [("slashdot", 125.04, 42), ("genbase", 143.46, 456)]
)
def test_imbalance_of_public_data(real_data, name, ratio, duplicates):
    facts = describe(read_dataset(real_data / f"{name}.arff.gz"))
    assert (round(facts["mean_imbalance_ratio"], 2), facts["duplicate_rows"]) == (ratio, duplicates)
