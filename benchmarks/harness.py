"""What the benchmarks share: the data protocol, timing, and the form of a result."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from benchmarks.shapes import SHAPES

TEN = (
    "emotions", "birds", "genbase", "medical", "scene", "yeast", "enron", "languagelog", "slashdot", "bibtex",
)  # fmt: skip
LARGER = ("ohsumed", "tmc2007-500")
INPUT_SETS = {"ten": TEN, "others": (*LARGER, *SHAPES)}
# What estimators are timed on. The command line can narrow it.
inputs = [*chain(*INPUT_SETS.values())]


@dataclass
class Row:
    """One line of the speed table. `ratios` has the peer's cost over ours for each input."""

    work: str
    peer: str
    target: float
    ratios: dict[str, float] = field(default_factory=dict)
    # For each input, our quality and the peer's, by one measure where higher is better.
    quality: dict[str, tuple[float, float]] = field(default_factory=dict)
    note: str = ""


def data_file(name: str) -> Path:
    return Path(os.environ["LABELWEAVE_DATA"]) / name


@cache
def load(name: str) -> tuple[Any, np.ndarray]:
    """A made-up shape, or a public data set: one-hot, with no ids, and sparse if under a fifth full."""
    from labelweave import read_dataset

    if name in SHAPES:
        return SHAPES[name]()
    dataset = read_dataset(data_file(f"{name}.arff.gz"))
    X = sparse.csr_array(dataset.X)
    return X if X.nnz < 0.2 * np.prod(X.shape) else X.toarray(), np.asarray(dataset.Y)


def folds(name: str) -> list[tuple[Any, np.ndarray, Any, np.ndarray]]:
    """Training features and labels, then test features and labels, for five shuffled folds."""
    X, Y = load(name)
    splits = KFold(5, shuffle=True, random_state=0).split(Y)
    return [(X[train], Y[train], X[test], Y[test]) for train, test in splits]


def cpu_seconds(work: Callable[[], Any], at_least: float = 0.3) -> tuple[float, Any]:
    """CPU seconds on one thread, and the result. Short work is repeated, and its best time is kept."""
    times = []
    with threadpool_limits(1):
        while sum(times) < at_least and len(times) < 50:
            start = time.process_time()
            result = work()
            times.append(time.process_time() - start)
    return min(times), result


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Markdown, a line at a time, so that a long run shows its progress."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(row), "|", flush=True)
