"""Writes the model files that every later release must open: `python -m tests.data.make_fixtures`.

Run it when a format is released or a method is added. It never replaces a file: the old one is the test.
"""

import json
from pathlib import Path

from labelweave import read_dataset
from labelweave.core.methods import METHODS, make_estimator
from labelweave.data.model import fit_model
from labelweave.data.model_file import FORMAT, save_model
from tests.data.tables import tickets

FIXTURES = Path(__file__).parent / "fixtures"
# One method for each view of text. The others go without, which keeps their files small.
WITH_TEXT = ("weave", "llsf", "binaryrelevance")


def main():
    folder = FIXTURES / f"format{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    rows = folder / "rows.csv"
    if not rows.exists():
        tickets(6, seed=1).to_csv(rows, index=False)
    for method in METHODS:
        if (folder / f"{method}.model").exists():
            continue
        data = read_dataset(tickets(36), "tags", ignore=() if method in WITH_TEXT else "text")
        model = fit_model(data, make_estimator(method))
        found = model.predict_all(rows)
        expected = {
            "labels": found.labels.tolist(),
            "scores": found.scores.round(8).tolist(),
            "row_hashes": read_dataset(rows, like=model).row_hashes().tolist(),
        }
        (folder / f"{method}.json").write_text(json.dumps(expected) + "\n")
        save_model(model, folder / f"{method}.model")


if __name__ == "__main__":
    main()
