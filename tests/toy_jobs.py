"""Jobs whose steps can be watched, held up and broken from outside."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from uuid import uuid4

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from labelweave.core.errors import UserError, quote_cell
from labelweave.core.runner import Gathered, check_cancelled, running
from labelweave.flows.job import job
from labelweave.tasks.runners.checkpoints import LEAST_SECONDS


def numbers(seed=0):
    return np.random.default_rng(seed).normal(size=(2000, 12))


def gram(X):
    return X.T @ X


def leave_mark(folder, what):
    (Path(folder) / f"{what}.{os.getpid()}.{uuid4().hex}").touch()


def marks(folder, what):
    """The process id of each mark whose name starts with `what`."""
    return [int(path.name.split(".")[1]) for path in Path(folder).glob(f"{what}*.*.*")]


def wait_at_gate(folder):
    leave_mark(folder, "waiting")
    try:
        while (Path(folder) / "gate").exists():
            check_cancelled()
            time.sleep(0.02)
    finally:
        leave_mark(folder, "left")


def column_sum(column, G, X, folder, gated_from):
    if column >= gated_from:
        wait_at_gate(folder)
    time.sleep(1.2 * LEAST_SECONDS)
    leave_mark(folder, f"done{column:02}")
    return float(G[column].sum() + X[0, column])


def expected_sums(seed=0):
    X = numbers(seed)
    return (gram(X).sum(axis=1) + X[0]).tolist()


@job
def sums(folder, seed=0, gated_from=12, anything=None):
    """Twelve columns in a task each. Those from `gated_from` on wait while the file `gate` exists."""
    X = numbers(seed)
    with running() as runner:
        G = runner.submit("products", gram, X)
        columns = []
        for column in range(12):
            if column == gated_from:
                # Dask may start tasks in any order, and gated ones would keep the others from a worker.
                Gathered(columns).result()
            shared = G, X, folder, gated_from
            columns.append(
                runner.submit("sums", column_sum, column, *shared, detail=f"column {column + 1}", seconds=9)
            )
        return runner.submit("gather", list, Gathered(columns)).result()


def refuse(cell):
    raise UserError(f"Line 3: column 'age' holds {quote_cell(cell)}, which is not a number.")


class Greedy(ClassifierMixin, BaseEstimator):
    """Takes 2 GB, and keeps it for long enough that a worker's limit is noticed."""

    def fit(self, X, y):
        held = np.ones(250_000_000)
        time.sleep(60)
        raise AssertionError(f"No limit stopped {held.nbytes} bytes")

    def predict(self, X):
        raise AssertionError("It was never fitted")


@job
def single(function, *arguments):
    with running() as runner:
        return runner.submit("only step", function, *arguments).result()


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell job ignores Ctrl-C.
    print(json.dumps(sums(**json.loads(sys.argv[1]))))
