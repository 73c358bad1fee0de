"""The speed table: `python -m benchmarks.speed [KEY ...]`. With no key, every row is measured."""

import argparse
import sys
import warnings
from collections.abc import Iterator

import numpy as np
from scipy.stats import gmean

from benchmarks import (
    baselines,
    cascade,
    engines,
    files,
    growth,
    metrics,
    partitions,
    projection,
    trees,
    tuning,
)
from benchmarks.harness import INPUT_SETS, Row, inputs, print_table

MODULES = trees, baselines, cascade, tuning, metrics, files, engines, growth, partitions, projection
BENCHMARKS = {key: run for module in MODULES for key, run in module.BENCHMARKS.items()}
# Randomised methods differ by about this much from run to run on one fold.
QUALITY_SLACK = 0.01


def cells(key: str, row: Row) -> list[str]:
    ratios = list(row.ratios.values())
    ratio = gmean(ratios)
    spread = f" ({min(ratios):.3g} to {max(ratios):.3g})" if len(ratios) > 1 else ""
    quality, holds = "", True
    if row.quality:
        ours, theirs = np.mean(list(row.quality.values()), axis=0)
        quality, holds = f"{ours:.3f} / {theirs:.3f}", ours >= theirs - QUALITY_SLACK
    verdict = "missed" if ratio < row.target else "met" if holds else "quality lower"
    return [
        f"`{key}`",
        row.work,
        row.peer,
        f"{row.target:.3g}",
        f"{ratio:.3g}{spread}",
        quality,
        verdict,
        row.note,
    ]


def measure(keys: list[str], quick: bool) -> Iterator[list[str]]:
    for key in keys:
        for row in BENCHMARKS[key](quick):
            print(key, {name: round(ratio, 2) for name, ratio in row.ratios.items()}, file=sys.stderr)
            yield cells(key, row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Keys: {', '.join(BENCHMARKS)}")
    parser.add_argument("keys", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="small inputs, to check that it runs")
    parser.add_argument("--inputs", choices=INPUT_SETS, help="time estimators on only these inputs")
    options = parser.parse_args()
    if options.inputs:
        inputs[:] = INPUT_SETS[options.inputs]
    warnings.simplefilter("ignore")
    header = ["key", "work", "beside", "target", "ratio", "quality: ours / theirs", "verdict", "note"]
    print_table(header, measure(options.keys, options.quick))
