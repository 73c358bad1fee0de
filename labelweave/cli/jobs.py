"""Commands: train, predict, evaluate, retrain and demo."""

import shlex
from functools import partial
from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_options, file_options
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    fold_options,
    json_option,
    print_json,
    print_table,
    seed_option,
    settings_options,
    trust_option,
)
from labelweave.cli.tuning_options import nested_tuning_options
from labelweave.core.errors import UserError
from labelweave.core.methods import METHODS

_METHOD_HELP = f"One of: {', '.join(METHODS)}."


@click.command()
@click.option("--out", metavar="FOLDER", help="A new or empty folder.  [default: labelweave-demo]")
@seed_option
@json_option
@engine_options
def demo(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Try it: made-up tickets in; model, predictions and report out."""
    from labelweave.flows.demonstration import demo

    result = demo(**arguments, **engine)
    if as_json:
        print_json(result)
        return
    files, mean, baseline = result["files"], result["mean"], result["baseline"]
    click.echo("\nNew tickets, as the model tags them:")
    for row in result["examples"]:
        review = "  (marked for review)" if row["review"] else ""
        click.echo(f"  {row['text']}\n    -> {', '.join(row['labels']) or 'no tag'}{review}")
    click.echo(
        f"\nMicro F1 on {result['test_rows']} unseen tickets: {mean['micro_f1']:.2f} "
        f"(guessing the commonest tags: {baseline['micro_f1']:.2f})\n"
    )
    for what in ("report", "predictions", "model"):
        click.echo(f"  {what:<12} {files[what]}")
    click.echo(
        "\nOpen the report in a browser. Then run the steps yourself, on these files or your own:\n"
        f"  labelweave train {shlex.quote(files['tickets'])} --labels tags --out my.model\n"
        f"  labelweave predict my.model {shlex.quote(files['new'])} --out my-predictions.csv"
    )


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", default="weave", metavar="NAME", help=f"{_METHOD_HELP}  [default: weave]")
@settings_options
@data_options
@seed_option
@json_option
@engine_options
def train(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Train a model on labelled DATA.

    \b
    labelweave train tickets.csv --labels tags --out tickets.model
    """
    model = flows.train(**arguments, **engine)
    if as_json:
        from labelweave.data.io.files import display_name

        print_json({"out": display_name(arguments["out"]), "label_names": model.label_names, **model.summary})


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", required=True, metavar="FILE", help="A .csv, .parquet or .jsonl file, or a folder.")
@click.option("--scores", is_flag=True, help="Add a column with each label's score.")
@click.option("--explain", is_flag=True, help="Add the doubtful labels, and the features behind each label.")
@click.option(
    "--out-format",
    type=click.Choice(["csv", "parquet", "jsonl"]),
    default="csv",
    help="The format of the files in an output folder.  [default: csv]",
)
@file_options
@trust_option
@click.option("--seed", type=int, hidden=True, expose_value=False)
@json_option
@engine_options
def predict(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Predict labels for the rows of DATA with a MODEL.

    If DATA and --out are folders, each file that is new since the last run is predicted once.

    \b
    labelweave predict tickets.model new.csv --out predictions.csv
    """
    result = flows.predict(**arguments, **engine)
    if as_json:
        print_json(result)
    if result.get("failed"):
        raise UserError("\n".join(["Some files could not be predicted.", *result["failed"].values()]))


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="FOLDER", help="Where to write metrics.json and report.html.")
@click.option("--method", metavar="NAME", help=f"{_METHOD_HELP}  [default: weave]")
@partial(fold_options, defaults=(None, None))
@click.option("--test", metavar="FILE", help="Train on all of DATA, and score this file.")
@click.option("--model", metavar="MODEL", help="Train nothing, and score this model on rows new to it.")
@nested_tuning_options
@settings_options
@data_options
@trust_option
@seed_option
@json_option
@engine_options
def evaluate(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Measure a method or model on labelled DATA, with a report.

    \b
    labelweave evaluate tickets.csv --labels tags --out report
    """
    result = flows.evaluate(**arguments, **engine)
    if as_json:
        print_json(result)
        return
    from labelweave.report.names import metric_rows

    rows = metric_rows(result["mean"], result["interval"], result["baseline"])
    print_table(list(rows[0]), [list(row.values()) for row in rows])


@click.command()
@click.argument("data")
@click.option("--model", required=True, metavar="MODEL", help="The model file to keep up to date.")
@click.option("--method", metavar="NAME", help="The challenger's method.  [default: the model's own]")
@click.option("--test", metavar="FILE", help="Hold the contest on these rows, and train on none of them.")
@click.option(
    "--min-new-rows",
    type=click.IntRange(2),
    default=40,
    metavar="N",
    help="Keep the model until DATA has this many new or corrected rows.  [default: 40]",
)
@settings_options
@data_options
@trust_option
@seed_option
@json_option
@engine_options
def retrain(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Replace a model if one trained on DATA proves better.

    \b
    labelweave retrain tickets.csv --labels tags --model tickets.model
    """
    result = flows.retrain(**arguments, **engine)
    if as_json:
        print_json(result)


COMMANDS: list[click.Command] = [demo, train, predict, evaluate, retrain]
