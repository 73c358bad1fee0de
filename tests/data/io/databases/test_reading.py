import json
from datetime import UTC, datetime
from urllib.parse import quote

import numpy as np
import pytest

from labelweave import UserError, read_dataset
from labelweave.core.errors import explain
from labelweave.data.io.files import MissingFile, check_output
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import Request, concatenate
from labelweave.data.options import DataOptions
from labelweave.tasks.redaction import without_data

LARGE = 2**62 + 1


@pytest.fixture
def tickets(database):
    database.run(
        "create table tickets (id bigint primary key, amount numeric, opened date, paid boolean, tags json)"
    )
    database.insert(
        "tickets",
        [
            (LARGE, 1.234, "2024-02-01", True, json.dumps(["a,b", "ü"])),
            (7, None, None, None, "[]"),
            (3, 12, "1970-01-02", False, json.dumps(["ü"])),
        ],
    )
    return database


def test_cells_keep_their_meaning(tickets):
    data = read_dataset(f"{tickets.url}?table=tickets", "tags")
    assert (data.name, data.ids.tolist()) == ("tickets", ["3", "7", str(LARGE)])
    assert (data.label_names, data.Y.tolist()) == (["a,b", "ü"], [[0, 1], [0, 0], [1, 1]])
    np.testing.assert_array_equal(data.column("amount"), [12, np.nan, 1.234])
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    np.testing.assert_array_equal(data.column("opened"), [86_400, np.nan, february])


def test_the_size_of_blocks_changes_no_value(tickets):
    tables = list(read_tables(f"{tickets.url}?table=tickets", Request(DataOptions(), rows=1)))
    assert list(map(len, tables)) == [1, 1, 1]
    assert concatenate(tables).column(1).to_pylist() == [12, None, 1.234]


def test_a_query_is_run_as_typed(tickets):
    sql = "select id, id+1 as next, ':x' as word, tags from tickets where id % 2 = 1"
    sql += " and id < 9 order by id desc;"
    for written in (sql, quote(sql)):
        data = read_dataset(f"{tickets.url}?query={written}", "tags")
        assert (data.column("next").tolist(), data.column("word").tolist()) == ([8, 4], [":x", ":x"])


@pytest.mark.parametrize("name", ['My "big" table; --', "100% a.b", "select", "a:b&c"])
def test_names_are_quoted(database, name):
    quoted = '"' + name.replace('"', '""') + '"'
    database.run(f'create table {quoted} ("Order %" integer primary key, "a.b" real, tags text)')
    database.insert(quoted, [(2, 0.5, "x"), (1, 1.5, "y")])
    assert read_dataset(f"{database.url}?table={quote(name)}", "tags").column("a.b").tolist() == [1.5, 0.5]


@pytest.mark.parametrize("ending", ["", "?table=tikets"])
def test_the_tables_are_listed(tickets, ending):
    tickets.run("create view recent as select * from tickets")
    with pytest.raises(UserError, match="Its tables are 'recent', 'tickets'"):
        read_dataset(tickets.url + ending, "tags")
    assert len(read_dataset(f"{tickets.url}?table=recent", "tags")) == 3


@pytest.mark.parametrize(
    "sql",
    [
        "delete from tickets returning *",
        "drop table tickets",
        "select * from tickets; commit; drop table tickets",
        "with gone as (delete from tickets returning *) select * from gone",
    ],
)
def test_reading_never_writes(tickets, sql):
    with pytest.raises(UserError, match="Cannot read"):
        read_dataset(f"{tickets.url}?query={sql}", "tags")
    assert tickets.run("select count(*) from tickets") == [(3,)]


def test_the_words_of_a_database_stay_out_of_prefect(tickets):
    with pytest.raises(UserError, match="annlee") as raised:
        read_dataset(f"{tickets.url}?query=select annlee from tickets", "tags")
    assert without_data(explain(raised.value)).endswith("?query: “…”.")


def test_a_sqlite_file_is_neither_made_nor_replaced(sqlite):
    with pytest.raises(MissingFile):
        read_dataset(f"{sqlite.url}?table=t", "tags")
    assert not sqlite.path.exists()
    sqlite.run("create table t (a)")
    with pytest.raises(UserError, match="would change the input"):
        check_output(sqlite.path, f"{sqlite.url}?table=t")
    with pytest.raises(UserError, match="Only `predict` writes"):
        check_output(f"{sqlite.url}?table=t")
    with pytest.raises(UserError, match=r"is a SQLite database.*\?table=NAME"):
        read_dataset(sqlite.path, "tags")


@pytest.mark.slow
@pytest.mark.parametrize("tags", ["text[]", "kind[]", "varchar[]"])
def test_the_types_of_postgresql(postgres, tags):
    postgres.run(f"""
        create type kind as enum ('bug', 'log in'); create schema "Sales";
        create table "Sales".t (id numeric(30), at timestamptz, took interval, e float8[], tags {tags});
        insert into "Sales".t values
            (1e25 + 1, '1970-01-01 05:00+02', '1 day', '{{.5,1,2,3,4,5,6,7}}', '{{bug,"log in"}}'),
            (2, null, null, null, '{{}}'), (3, null, null, null, '{{"log in"}}')
    """)
    data = read_dataset(f"{postgres.url.replace('postgresql', 'postgres')}?table=Sales.t", "tags")
    assert data.ids.tolist() == [str(10**25 + 1), "2", "3"]
    assert [data.column(name)[0] for name in ("at", "took", "e.0", "e.7")] == [3 * 3600, 86_400, 0.5, 7]
    assert (data.label_names, data.Y.tolist()) == (["bug", "log in"], [[1, 1], [0, 0], [0, 1]])


@pytest.mark.slow
def test_a_function_cannot_write_and_a_wrong_password_is_not_shown(postgres):
    postgres.run("create sequence s")
    with pytest.raises(UserError, match="read-only transaction"):
        read_dataset(f"{postgres.url}?query=select nextval('s')", "tags")
    with pytest.raises(UserError, match="password authentication failed") as raised:
        read_dataset(f"postgresql://ann:wrong-one@127.0.0.1:{postgres.port}/postgres?table=t", "tags")
    assert "wrong-one" not in str(raised.value)
