"""Partly unknown labels and rules on text: what Weave gains from known cells, and whether targets hold.

    python -m benchmarks.partial_labels FOLDER [--rows 1000] [--seeds 3] [--trials half,mixed,late,rules]

FOLDER has reuters.csv.gz, cooking.txt.gz and goemotions.tsv.gz, there or in a folder below it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from labelweave import Weave, read_dataset
from labelweave.core.metrics import label_counts, label_metrics
from labelweave.data.dataset import Dataset
from labelweave.data.labels.rules_file import read_rules
from labelweave.data.model import fit_model

FILES = {"reuters.csv.gz": "tags", "cooking.txt.gz": None, "goemotions.tsv.gz": "2"}
MOST_LABELS = 20
TEST_ROWS = 2000
RECALL, PRECISION = 0.9, 0.8


def split(data: Dataset, rows: int, seed: int) -> tuple[Dataset, Dataset]:
    """Training and test rows, with the commonest labels, the commonest first."""
    common = np.argsort(-data.labels.counts(), kind="stable")[:MOST_LABELS]
    order = np.random.default_rng(seed).permutation(len(data))
    names = [data.label_names[label] for label in common]
    training, test = data.take(order[:rows]), data.take(order[rows : rows + TEST_ROWS])
    return training.relabelled(training.Y[:, common], names), test.relabelled(test.Y[:, common], names)


def predicted(training: Dataset, test: Dataset, seed: int) -> np.ndarray:
    return fit_model(training, Weave(random_state=seed)).predict_all(test).labels


def with_hidden(training: Dataset, test: Dataset, hidden: np.ndarray, seed: int) -> dict[str, float]:
    """Micro F1 on wholly known test rows, for each way of treating the `hidden` cells."""
    ways = {
        "known cells": training.relabelled(np.where(hidden, np.nan, training.Y)),
        "filled with 0": training.relabelled(training.Y * ~hidden),
    }
    if (complete := ~hidden.any(axis=1)).sum() >= 30:
        ways["rows dropped"] = training.take(complete)
    else:
        # Dropping rows would leave none. This is what tagging as many cells row by row would have given.
        ways["as many cells, by row"] = training.take(slice(round((1 - hidden.mean()) * len(training))))
    return {way: label_metrics(test.Y, predicted(rows, test, seed))["micro_f1"] for way, rows in ways.items()}


def half(training: Dataset, test: Dataset, seed: int) -> dict[str, float]:
    """Each cell is unknown with a chance of one half."""
    return with_hidden(training, test, np.random.default_rng(seed).random(training.Y.shape) < 0.5, seed)


def mixed(training: Dataset, test: Dataset, seed: int) -> dict[str, float]:
    """Half of the cells are unknown, but a quarter of the rows are complete."""
    hidden = np.random.default_rng(seed).random(training.Y.shape) < 2 / 3
    hidden[::4] = False
    return with_hidden(training, test, hidden, seed)


def late(training: Dataset, test: Dataset, seed: int) -> dict[str, float]:
    """Every second label was added when two thirds of the rows had been tagged."""
    hidden = np.zeros(training.Y.shape, bool)
    hidden[: 2 * len(training) // 3, 1::2] = True
    return with_hidden(training, test, hidden, seed)


def rules(training: Dataset, test: Dataset, seed: int) -> dict[str, float]:
    """The commonest label stands alone and holds a precision, and the next holds a recall."""
    first, second = training.label_names[:2]
    written = read_rules({"alone": first, "precision": {first: PRECISION}, "recall": {second: RECALL}})
    layout = replace(training.layout, options={**training.layout.options, "rules": written})
    labels = predicted(replace(training, layout=layout), test, seed)
    counts = label_counts(test.Y, labels)
    return {
        "rows that break a rule": float(np.sum(labels[:, 0] & labels[:, 1:].any(axis=1))),
        f"recall ({RECALL})": counts.recall[1],
        f"precision ({PRECISION})": counts.precision[0] if labels[:, 0].any() else np.nan,
    }


def main() -> None:
    trials = {trial.__name__: trial for trial in (half, mixed, late, rules)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", default=",".join(trials))
    parser.add_argument("--files", default=",".join(FILES))
    arguments = parser.parse_args()
    for file in arguments.files.split(","):
        data = read_dataset(next(arguments.folder.rglob(file)), labels=FILES[file]).take(slice(20_000))
        for name in arguments.trials.split(","):
            runs = [trials[name](*split(data, arguments.rows, seed), seed) for seed in range(arguments.seeds)]
            for measure in runs[0]:
                values = [run[measure] for run in runs]
                each = " ".join(f"{value:.3f}" for value in values)
                print(f"{data.name:12}{name:7}{measure:24}{np.mean(values):.3f}  ({each})", flush=True)


if __name__ == "__main__":
    main()
