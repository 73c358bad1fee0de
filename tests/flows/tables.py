"""Small made-up tables, and a cheap method, for tests of the flows."""

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

DIRECT = {"direct": True, "workers": 1}


def rule_table(rows, seed=0, first=0, noise=0.0):
    """Tags follow the signs of `a` and `b`, but for a share `noise` of the rows. `c` tells rows apart."""
    rng = np.random.default_rng([seed, first])
    signs = rng.choice([-1, 1], size=(rows, 2))
    values = signs * rng.choice([1.25, 1.5], size=(rows, 2))
    signs[rng.random(rows) < noise] *= -1
    tags = [",".join(["high" if a > 0 else "low", *["wide"] * int(b > 0)]) for a, b in signs]
    ids = [f"{number:05d}" for number in range(first, first + rows)]
    return pd.DataFrame(
        {"id": ids, "a": values[:, 0], "b": values[:, 1], "c": rng.random(rows).round(7), "tags": tags}
    )


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def read_predictions(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def nearest_row():
    return KNeighborsClassifier(1)
