"""Weave on raw text, beside a fine-tuned transformer.

    python -m benchmarks.text [samples | whole | NAME:ROWS ...] [--peer] [--set NAME=VALUE ...]

Both sides get the same rows and the names of all labels. Average precision is over the test rows that have a
label. Times are CPU seconds on one thread, with the cache of encodings off unless --cached is given.
"""

import argparse
import os
import time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from benchmarks.text_data import Texts, load
from labelweave import Weave, read_dataset
from labelweave.cli.shared import parse_settings
from labelweave.core.metrics import label_metrics, row_ranking
from labelweave.data.model import Model, fit_model

GROUPS = {
    "samples": [
        "banking:200", "goemotions:200", "goemotions:1000", "reuters:200", "reuters:1000", "cooking:1000",
    ],
    "whole": ["banking", "cooking", "goemotions"],
}  # fmt: skip


def fit_weave(data: Texts, settings: dict[str, Any]) -> Model:
    frame = pd.DataFrame({"text": data.train, "tags": "any"})
    dataset = read_dataset(frame, labels="tags", types={"text": "text"}).relabelled(data.Y, data.names)
    return fit_model(dataset, Weave(**settings))


def average_precision(Y: np.ndarray, scores: np.ndarray) -> float:
    return float(np.nanmean(row_ranking(Y, np.asarray(scores, float)).average_precision))


def weave_cells(data: Texts, settings: dict[str, Any]) -> list[str]:
    started = time.process_time()
    model = fit_weave(data, settings)
    fitted = time.process_time()
    prediction = model.predict_all(pd.DataFrame({"text": data.test}))
    rate = len(data.test) / (time.process_time() - fitted)
    return [
        f"{average_precision(data.test_Y, prediction.scores):.3f}",
        f"{label_metrics(data.test_Y, prediction.labels)['micro_f1']:.3f}",
        f"{model.summary['deferred_share']:.0%}",
        f"{fitted - started:.1f}",
        f"{rate:.0f}",
    ]


def peer_cells(data: Texts) -> list[str]:
    from benchmarks.finetuned_peer import fit

    started = time.process_time()
    score = fit(data.train, data.Y)
    fitted = time.process_time()
    scores = score(data.test)
    rate = len(data.test) / (time.process_time() - fitted)
    return [f"{average_precision(data.test_Y, scores):.3f}", f"{fitted - started:.1f}", f"{rate:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["samples"])
    parser.add_argument(
        "--peer", action="store_true", help="also run the peer, which needs the finetune extra"
    )
    parser.add_argument("--cached", action="store_true", help="keep encodings, which makes the times unfair")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of Weave")
    arguments = parser.parse_args()
    if not arguments.cached:
        os.environ["LABELWEAVE_ENCODER_CACHE_MB"] = "0"
    settings = parse_settings(arguments.set)

    def row(case: str) -> list[str]:
        name, _, rows = case.partition(":")
        data = load(name).sample(int(rows or 0))
        cells = weave_cells(data, settings) + (peer_cells(data) if arguments.peer else [])
        return [name, f"{len(data.train):,}", *cells]

    header = ["data", "rows", "average precision", "micro F1", "deferred", "fit, s", "texts a second"]
    header += ["peer's average precision", "fit, s", "texts a second"] if arguments.peer else []
    with threadpool_limits(1):
        # Compiling, and opening the encoder, are not timed.
        fit_weave(load("banking").sample(60), settings)
        print_table(header, (row(case) for entry in arguments.cases for case in GROUPS.get(entry, [entry])))


if __name__ == "__main__":
    main()
