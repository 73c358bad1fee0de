"""A small made-up export, and a way to compare two readings of it."""

import numpy as np
import pandas as pd

WORDS = ["café", "charged twice,", 'the "new" app', "crashes", "für", "refund", "please", "señor"]


def tickets(n=40, seed=0):
    rng = np.random.default_rng(seed)
    text = [" ".join(rng.choice(WORDS, 4)) for _ in range(n)]
    amount = np.round(rng.random(n) * 3000 - 200, 2)
    rules = {"billing": amount > 1500, "bug": ["crashes" in t for t in text], "sécurité": rng.random(n) < 0.3}
    return pd.DataFrame(
        {
            "id": [f"{i:03d}" for i in range(1, n + 1)],
            "text": text,
            "channel": rng.choice(["email", "chat", "téléphone"], n),
            "amount": np.where(np.arange(n) % 7 == 3, np.nan, amount),
            "created": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "vip": rng.random(n) < 0.4,
            "tags": [", ".join(tag for tag, on in rules.items() if on[row]) for row in range(n)],
        }
    )


def assert_same(found, expected):
    assert found.label_names == expected.label_names
    np.testing.assert_array_equal(found.Y, expected.Y)
    assert found.ids.tolist() == expected.ids.tolist()
    assert len(found.features.names) == len(expected.features.names)
    for name in [*expected.features.names, *expected.features.texts]:
        np.testing.assert_array_equal(found.column(name), expected.column(name), err_msg=name)
