import numpy as np
import pandas as pd

from labelweave.core.runner import SerialRunner
from labelweave.data.dataset import first_request
from labelweave.data.options import DataOptions
from labelweave.data.partitions.labelled import read_partitioned
from labelweave.data.partitions.planning import plan

QUICK = {"labels": "tags", "settings": {"encoder": "none", "experts": ["network"]}, "partitioned": True}


def texts(rows, seed=0, words_per_label=60):
    """Each of four labels has words of its own, too many for a small sample to meet."""
    rng = np.random.default_rng(seed)
    tags = np.sort(rng.integers(4, size=(rows, 2)))
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (5, words_per_label, 6))
    words = np.apply_along_axis("".join, 2, letters)
    chosen = words[
        np.column_stack([tags, np.full((rows, 3), 4)]), rng.integers(words_per_label, size=(rows, 5))
    ]
    return pd.DataFrame(
        {
            "text": [" ".join(row) for row in chosen],
            "tags": ["|".join(sorted({f"t{t}" for t in row})) for row in tags],
        }
    )


def saved_in_parts(frame, folder, rows=200, suffix="parquet"):
    """The folder for Parquet, and otherwise a glob."""
    folder.mkdir(exist_ok=True)
    for number, first in enumerate(range(0, len(frame), rows)):
        part, path = frame[first : first + rows], folder / f"part{number}.{suffix}"
        part.to_parquet(path, index=False) if suffix == "parquet" else part.to_csv(path, index=False)
    return str(folder if suffix == "parquet" else folder / f"*.{suffix}")


def surveyed(data, **options):
    given, runner = DataOptions.of({"labels": "tags", **options}), SerialRunner()
    return read_partitioned(plan(data, first_request(given), runner, True), given, None, runner)


def counts_of(data):
    return dict(zip(data.total.names, data.total.positives.tolist(), strict=True))
