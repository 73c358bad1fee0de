"""`predict` from and into tables."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from labelweave import UserError
from labelweave.data.io import blocks
from labelweave.data.io.databases import writing
from labelweave.flows import predict, train
from labelweave.flows.batch import tables
from tests.flows.tables import DIRECT, rule_table, saved
from tests.servers import LABELWEAVE, Process, environment, eventually

ROWS = rule_table(60, seed=1).assign(id=range(60))


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    return tmp_path_factory.mktemp("model") / "model"


@pytest.fixture(scope="module")
def model(model_file):
    return train(rule_table(200), labels="tags", method="br", out=model_file, **DIRECT)


@pytest.fixture
def shop(database, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    database.run("create table tickets (id bigint, a real, b real, c real, tags text)")
    return database


@pytest.fixture
def run(model, shop):
    def run(source="table=tickets", out="tags", **options):
        data = f"{shop.url}?{source}" if isinstance(source, str) else source
        return predict(model, data, f"{shop.url}?table={out}", **options, **DIRECT)

    return run


def add(shop, positions):
    shop.insert("tickets", ROWS.iloc[list(positions)].itertuples(index=False))


def tags_in(shop, table="tags"):
    rows = shop.run(f"select id, labels from {table} order by id")
    return [(id, ",".join(json.loads(tags) if isinstance(tags, str) else tags)) for id, tags in rows]


def expected(positions):
    return [(position, ROWS["tags"][position]) for position in sorted(positions)]


def test_each_new_row_is_predicted_once_in_whatever_order_ids_arrive(shop, run):
    assert run()["rows"] == 0
    order, done = np.random.default_rng(0).permutation(60).tolist(), 0
    for count in (35, 0, 1, 24):
        add(shop, order[done : done + count])
        result = run()
        assert (result["rows"], result["known_rows"]) == (count, done)
        done += count
        assert tags_in(shop) == expected(order[:done])
    assert shop.tables() == ["tags", "tickets"]


def test_later_runs_may_narrow_the_query_and_add_columns(shop, run):
    add(shop, range(5))
    run(out='My "tags" 100%25')
    add(shop, range(5, 9))
    run("query=select * from tickets where id < 8", 'My "tags" 100%25', scores=True, top=1, keep="tags")
    rows = shop.run('select id, tags, score_wide > 0.5, top_scores from "My ""tags"" 100%" order by id')
    assert [row[1:] for row in rows[:5]] == [(None, None, None)] * 5
    assert [row[:3] for row in rows[5:]] == [(id, tags, "wide" in tags) for id, tags in expected(range(5, 8))]


def test_a_failure_in_a_late_block_writes_nothing(shop, run):
    add(shop, range(5))
    run()
    add(shop, range(5, 50))
    query = "query=select id, case when id = 49 then 'much' else cast(a as text) end as a, b, c from tickets"
    for out in ("tags", "other"):
        with pytest.raises(UserError, match=r"much.*is not a number"):
            run(query, out)
    assert (tags_in(shop), shop.tables()) == (expected(range(5)), ["tags", "tickets"])


@pytest.mark.parametrize(("id", "problem"), [("1", "Several rows .* id “1”"), ("null", "has no id")])
def test_ids_that_cannot_tell_rows_apart_are_refused(shop, run, id, problem):
    add(shop, range(20))
    run()
    shop.run(f"insert into tickets values ({id}, 1, 1, 1, ''), (77, 1, 1, 1, '')")
    with pytest.raises(UserError, match=problem):
        run()
    with pytest.raises(UserError, match="--id"):
        run("query=select a, b, c from tickets")
    assert tags_in(shop) == expected(range(20))


def test_no_other_table_is_touched(shop, run):
    add(shop, range(3))
    shop.run("create table mine (id bigint, labels text, review boolean, doubt real)")
    shop.run("create view seen as select * from mine")
    shop.run("create table archive as select * from tickets")
    run()
    for source, out, problem in [
        ("table=tickets", "tickets", "would change the input"),
        ("query=select * from tickets", "tickets", "did not make it"),
        (ROWS, "mine", "did not make it"),
        (ROWS, "seen", "did not make it"),
        (ROWS, "tags", "another input"),
        ("table=archive", "tags", "another input"),
    ]:
        with pytest.raises(UserError, match=problem):
            run(source, out)
    with pytest.raises(UserError, match="names its rows by 'id'"):
        run("query=select id as ref, a, b, c from tickets", id="ref")
    with pytest.raises(UserError, match="Leave out --only-review"):
        run(only_review=True)
    assert (tags_in(shop), shop.run("select * from mine")) == (expected(range(3)), [])
    assert shop.run("select count(*) from tickets") == [(3,)]


def test_a_file_replaces_the_predictions_for_a_file(shop, run, tmp_path):
    run(saved(rule_table(40), tmp_path / "a.csv"))
    later = rule_table(3, seed=2)
    run(saved(later, tmp_path / "b.csv"))
    assert tags_in(shop) == list(zip(later["id"], later["tags"], strict=True))
    shop.run("alter table tags add column checked_by text")
    with pytest.raises(UserError, match="would lose what is in 'checked_by'"):
        run(later)
    run(later.drop(columns="id"), "numbered")
    assert shop.run('select "row" from numbered order by 1') == [(1,), (2,), (3,)]


def test_integer_ids_and_nulls_reach_a_file(shop, model, tmp_path):
    add(shop, range(20))
    shop.run("insert into tickets (a) values (1)")
    predict(model, f"{shop.url}?table=tickets", tmp_path / "p.parquet", **DIRECT)
    assert parquet.read_table(tmp_path / "p.parquet")["id"].to_pylist() == [*range(20), None]


def test_runs_on_two_machines_do_not_double_rows(shop, run, monkeypatch):
    add(shop, range(40))
    monkeypatch.setattr(tables, "exclusively", nullcontext)
    # PostgreSQL's runs take turns from the start. SQLite's both predict, and meet when they publish.
    step = "__init__" if shop.url.startswith("postgres") else "publish"
    meeting, original = Barrier(2), getattr(writing.TableWriter, step)
    monkeypatch.setattr(writing.TableWriter, step, lambda *given: (meeting.wait(60), original(*given))[1])
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(run), pool.submit(run)]:
            future.result()
    assert tags_in(shop) == expected(range(40))


@pytest.mark.slow
def test_a_run_that_is_killed_while_it_publishes_is_made_good_by_the_next(
    postgres, model, model_file, tmp_path
):
    postgres.run("create table tickets (id bigint, a real, b real, c real, tags text)")
    add(postgres, range(10))
    source, out = f"{postgres.url}?table=tickets", f"{postgres.url}?table=tags"
    predict(model, source, out, **DIRECT)
    add(postgres, range(10, 60))
    command = [*LABELWEAVE, "predict", model_file, source, "--out", out, "--direct"]
    with postgres.connect() as other, other.transaction(force_rollback=True):
        # The run stops at this id, having inserted those before it.
        other.execute("insert into tags (id) values (30)")
        with Process(command, tmp_path / "log", env=environment(tmp_path)) as job:
            waiting = "select 1 from pg_locks where not granted"
            eventually(lambda: postgres.run(waiting) or job.popen.poll() is not None)
            job.popen.kill()
            assert job.popen.wait() == -9, job.output
    assert tags_in(postgres) == expected(range(10))
    assert predict(model, source, out, **DIRECT)["rows"] == 50
    assert tags_in(postgres) == expected(range(60))


@pytest.mark.slow
def test_predictions_go_to_another_database_and_schema(postgres, sqlite, model):
    sqlite.run("create table tickets (id text, a real, b real, c real, tags text)")
    rows = rule_table(5).assign(id=["007", "7", "a\tb\\N", "ü'", "=1"])
    sqlite.insert("tickets", rows.itertuples(index=False))
    postgres.run("create schema ml")
    for count in (5, 0):
        result = predict(model, f"{sqlite.url}?table=tickets", f"{postgres.url}?table=ml.tags", **DIRECT)
        assert result["rows"] == count
    assert dict(tags_in(postgres, "ml.tags")) == pd.Series(rows["tags"].array, rows["id"]).to_dict()
    with pytest.raises(UserError, match="63 bytes"):
        predict(model, rows, f"{postgres.url}?table={'x' * 64}", **DIRECT)
