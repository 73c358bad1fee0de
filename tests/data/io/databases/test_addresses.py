from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelweave import UserError
from labelweave.data.io.databases.address import Address
from labelweave.data.io.files import display_name
from labelweave.flows.scheduling.credentials import restore_credentials, withhold_credentials
from labelweave.tasks.redaction import describe, redact

SQL = "select a+b from t where c like '%ab%' and d & 1 = 1 and e = 'ann@x.org?table=u'"


@pytest.mark.parametrize(
    ("url", "name", "masked"),
    [
        ("sqlite:///a@b/my shop.db?table=t", "sqlite:///a@b/my shop.db?table=t", None),
        ("postgres://ann:se cret@h:1/d?table=t", "postgres://h:1/d?table=t", "postgres://***@h:1/d?table=t"),
        ("postgres://ann:12/cret@h/d", "postgres://h/d", "postgres://***@h/d"),
        ("postgres://ann:se?c=ret@h/d", "postgres://h/d", "postgres://***@h/d"),
        ("postgres://h/d?password=s@cret&table=t", "postgres://h/d?table=t", "postgres://h/d?table=t&***"),
        (
            "postgres://h/d?table=a b&password=x",
            "postgres://h/d?table=a%20b",
            "postgres://h/d?table=a%20b&***",
        ),
        ("postgres://h/d?table=t?password=x", "postgres://h/d?table=t", "postgres://h/d?table=t&***"),
        (f"postgres://h:1/d?query={SQL}", "postgres://h:1/d?query", "postgres://h:1/d?***"),
        (f"sqlite:///my shop.db?query={SQL}\nor 1", "sqlite:///my shop.db?query", "sqlite:///my shop.db?***"),
    ],
)
def test_a_table_is_shown_and_passwords_and_sql_are_not(url, name, masked):
    masked = masked or url
    assert display_name(url) == name
    assert describe(url) == redact(masked) == masked
    assert redact(f"--out={url}") == f"--out={masked}"
    assert redact(f"Read {name}: 3 rows.") == f"Read {name}: 3 rows."


def test_another_url_after_a_database_is_masked_too():
    for other in ("https://h/a.csv?sig=secret", "https://ann:secret@h/a?b=1", "postgres://a:secret@h/d"):
        for first in ("sqlite:///a.db", "sqlite:///a.db?table=t", "postgres://h/d"):
            assert "secret" not in redact(f"From {first} to {other}")


@given(st.text("@/?#: &+x1", min_size=1), st.booleans())
def test_a_password_may_be_typed_or_encoded(password, is_encoded):
    written = quote(password, safe="") if is_encoded else password
    address = Address.of(f"postgres://ann:{written}@h:5432/d?sslmode=require&table=t")
    assert (address.user, address.password, address.place) == ("ann", password, "h:5432/d")
    assert (address.table, address.driver_options) == ("t", {"sslmode": "require"})


@pytest.mark.parametrize("written", [f"query={SQL}", urlencode({"query": SQL}), f"query={quote(SQL)}"])
def test_sql_may_be_typed_or_encoded(written):
    address = Address.of(f"postgresql://h/d?sslmode=require&{written}")
    assert (address.query, address.table, address.driver_options) == (SQL, None, {"sslmode": "require"})


def test_a_schedule_gets_its_password_back_unless_the_url_was_edited():
    given = {"data": "postgres://ann:secret@h/d?table=t", "out": "sqlite:///a.db?table=u"}
    shown = withhold_credentials("hourly", given)
    assert shown == {**given, "data": "postgres://***@h/d?table=t"}
    assert restore_credentials("hourly", shown) == given
    edited = restore_credentials("hourly", {**shown, "data": "postgres://***@other/d?table=t"})
    with pytest.raises(UserError, match="Type the whole URL again"):
        Address.of(edited["data"])


def test_a_schedule_that_was_stored_with_more_masked_still_runs():
    given = {"data": "abfss://box@account/a.csv?sig=secret"}
    withhold_credentials("old", given)
    assert restore_credentials("old", {"data": "abfss://***@account/a.csv?***"}) == given
