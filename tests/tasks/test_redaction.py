import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from labelweave.tasks import publish
from labelweave.tasks.redaction import describe, redact, without_data


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:hunter2@host/d.csv", "https://***@host/d.csv"),
        ("ftp://ann:hun@ter2@host/d.csv", "ftp://***@host/d.csv"),
        ("s3://KEY:hun/ter2@bucket/d.csv", "s3://***@bucket/d.csv"),
        ("at https://host/d.csv?signature=hunter2 now", "at https://host/d.csv?*** now"),
        ("https://host:80/team@2024/d.csv", "https://host:80/team@2024/d.csv"),
        ("data/what?.csv", "data/what?.csv"),
    ],
)
def test_urls_lose_their_credentials(text, shown):
    assert redact(text) == shown


def test_only_paths_and_settings_are_described():
    arguments = {
        "data": pd.DataFrame({"name": ["Ann", "Bob"]}),
        "array": np.zeros((5, 2)),
        "rows": [{"name": "Ann"}],
        "method": LogisticRegression(C=7),
        "settings": {"k": 3, "limit": float("inf"), "api_key": "hunter2", "max_tokens": 5},
        "labels": ("a", "b"),
    }
    assert describe(arguments) == {
        "data": "<DataFrame 2 × 1>",
        "array": "<ndarray 5 × 2>",
        "rows": "<list>",
        "method": "<LogisticRegression>",
        "settings": {"k": 3, "limit": "inf", "api_key": "***", "max_tokens": 5},
        "labels": ["a", "b"],
    }


def test_messages_keep_names_and_lose_cells():
    message = "In 'd.csv', column 'age' holds 'Ann Lee', which can't be read.\nAnn Lee,1,2"
    assert without_data(message, "data=d.csv") == "In 'd.csv', column 'age' holds '…', which can't be read."


def test_a_label_name_stays_text_in_markdown():
    assert publish.escape("[a](b)|<i>\nc") == "&#91;a&#93;&#40;b&#41;&#124;&#60;i&#62; c"
