import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from labelweave import flows, load_model
from labelweave.cli.commands.describe import describe
from labelweave.report.model_card import model_facts, quality_sentences

OLD = Path(__file__).parents[1] / "data" / "fixtures" / "format1"


def test_sentences_from_hand_worked_figures():
    model = load_model(OLD / "weave.model")
    model.label_names = ["good", "poor", "rare"]
    model.summary = {
        "label_counts": [60, 36, 4],
        "out_of_fold": {"micro_f1": 0.714, "subset_accuracy": 0.5},
        "label_quality": {
            "precision": [1, 0.5, 0],
            "recall": [0.9, 0.25, 0],
            "f1": [0.95, 0.33, 0],
            "support": [60, 36, 4],
        },
    }
    overall, found, weak, rare = quality_sentences(model)
    assert "micro F1 was 0.71" in overall and "50% of rows" in overall
    assert "63%" in found
    assert weak.endswith("1 label: 'poor'.")
    assert rare.startswith("1 of its 3 labels")


def test_a_method_without_inner_folds_is_measured_on_rows_it_did_not_see(tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 300))
    frame = pd.DataFrame({"x": x, "noise": noise, "easy": 1 * (x > 0), "luck": rng.integers(0, 2, 300)})
    frame.to_csv(tmp_path / "march.csv", index=False)
    before = datetime.now(UTC).replace(microsecond=0)
    flows.train(tmp_path / "march.csv", tmp_path / "m", labels="easy,luck", method="br", direct=True)
    facts = json.loads(CliRunner().invoke(describe, [str(tmp_path / "m"), "--json"]).output)
    easy, luck = facts["labels"]
    assert easy["f1"] > 0.95 and luck["f1"] < 0.75
    assert (easy["training_rows"], facts["trained_on"]) == ((x > 0).sum(), "march")
    assert before <= datetime.fromisoformat(facts["trained_at"]) <= datetime.now(UTC)


@pytest.mark.parametrize(("name", "measured"), [("weave", True), ("mlknn", False)])
def test_an_old_model_shows_what_it_has(name, measured):
    result = CliRunner().invoke(describe, [str(OLD / f"{name}.model")])
    assert result.exit_code == 0
    assert ("micro F1 was" in result.output) == measured
    assert model_facts(load_model(OLD / f"{name}.model"))["trained_at"] is None
