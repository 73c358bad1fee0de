import json
import shlex
from types import SimpleNamespace

import click
import pytest

from labelweave import flows
from labelweave.cli.command_line import command_line
from labelweave.cli.engine_options import flow_keywords
from labelweave.cli.main import cli
from labelweave.flows import deployed
from labelweave.flows.deployed import deployed_flow
from labelweave.flows.scheduling.forms import form_schema, in_form_words
from labelweave.flows.scheduling.schedules import stored_parameters


@pytest.mark.parametrize("name", flows.__all__)
def test_every_field_has_help_and_none_offers_null(name):
    schema = deployed_flow(name).parameters.model_dump_for_openapi()
    fields = form_schema(getattr(flows, name), schema, "/data")["properties"]
    assert [field for field in fields if not fields[field].get("description")] == []
    assert fields["data"]["description"].endswith("A relative path starts at /data.")
    assert not [f for f in fields if '"null"' in json.dumps(fields[f]) or fields[f].get("default", 0) is None]


def test_flags_become_fields():
    message = (
        "Use --labels or --date-order, --set or --max-labels, not --direct, on a--id.csv and '--labels'."
    )
    assert in_form_words({"labels", "id", "settings", "options"}, message) == (
        "Use the field `labels` or `date_order` in the field `options`, the field `settings` or `max_labels` "
        "in the field `settings`, not --direct, on a--id.csv and '--labels'."
    )


@pytest.mark.parametrize(
    ("given", "by_timetable", "expected"),
    [
        ("March tickets", False, "March tickets"),
        ("run-2", False, "run-2"),
        ("first-try", False, "first-try"),
        ("Handmade-Adelie Penguin", False, "Handmade-Adelie Penguin · nightly · train · weave · t.csv"),
        ("tidy-coua", True, "nightly · train · weave · t.csv"),
        ("nightly", False, "nightly · train · weave · t.csv"),
    ],
)
def test_no_name_from_a_form_is_lost(given, by_timetable, expected, monkeypatch):
    run = SimpleNamespace(name=given, auto_scheduled=by_timetable, parameters={"data": "t.csv"})
    monkeypatch.setattr(deployed, "_current_run", lambda: run)
    monkeypatch.setattr(deployed, "deployment", SimpleNamespace(name="nightly"))
    assert deployed._run_name(flows.train) == expected


@pytest.mark.parametrize(
    "typed",
    [
        "train 'my data.csv' --out m --labels a --labels b --ignore c --optimize macro_f1 --set k=5 --fresh",
        "train d --out m --type zip=category --no-header --delimiter ';' --workers 2 --seed 4",
        "predict m in --out out --scores --out-format parquet --id key",
        "evaluate d --out r --repeats 2 --grid k=1,2 --tune-metric macro_f1 --tune-folds 2",
        "tune d --out m --grid k=1,2 --grid eta=0.5 --folds 3",
        "compare a b --out r --methods br,cc --tune --timeout 9",
    ],
)
def test_the_listed_command_would_add_the_same_job(typed):
    def parameters(words):
        keywords = flow_keywords(click.Context(cli), words)
        return stored_parameters(getattr(flows, words[0]).bind(**keywords))

    words = shlex.split(typed)
    listed = command_line(cli.commands[words[0]], parameters(words))
    assert parameters(shlex.split(listed)[1:]) == parameters(words)
