import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from labelweave.core.errors import UserError, explain, quote_cell, remember_causes
from labelweave.data.io.files import display_name
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.redaction import describe, log_line, redact, without_data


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


@given(st.text() | st.text("'\"“”\\\n a:/?@"))
def test_messages_keep_names_and_lose_cells(cell):
    message = f"'d.csv' has 'age', and it's {quote_cell(cell)}, which can't be read."
    assert without_data(message) == "'d.csv' has 'age', and it's “…”, which can't be read."


class Odd(Exception):
    pass


@pytest.mark.parametrize("kind", [ValueError, Odd])
def test_a_foreign_error_keeps_only_its_type(kind):
    explained = explain(kind("no ” Ann\nLee"))
    assert "Lee" in explained
    assert without_data(f"The first: {explained}") == f"The first: {kind.__name__}: “…”"


@pytest.mark.parametrize("words", ["bad row Ann ” Lee\n1,2", "A"])
def test_foreign_words_inside_our_message_are_hidden_even_from_another_process(words):
    with pytest.raises(UserError) as raised:
        try:
            raise Odd(words)
        except Odd as error:
            raise UserError(f"'x' is {quote_cell('Mr A Lee')} ({error}). Mend it.") from None
    remember_causes(raised.value)
    assert without_data(explain(pickle.loads(pickle.dumps(raised.value)))) == "'x' is “…” (“…”). Mend it."


def test_an_error_among_the_arguments_of_a_log_line_is_hidden():
    record = logging.makeLogRecord({"msg": "Lost %d: %s", "args": (2, Odd("Ann"))})
    assert log_line(record) == "Lost 2: Odd: “…”"


@pytest.mark.parametrize("secret", ["ann:hun ter2@", "KEY:hun/ter2@", "ann:hun@ter2@"])
def test_a_name_for_display_has_no_secret(secret):
    assert display_name(f"s3://{secret}bucket/my d.csv?sig=a b") == "s3://bucket/my d.csv"


def test_a_label_name_stays_text_in_markdown():
    assert artifacts.escape("[a](b)|<i>\nc") == "&#91;a&#93;&#40;b&#41;&#124;&#60;i&#62; c"
