"""The `predict` command."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import file_options
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    json_option,
    print_json,
    trust_option,
)
from labelweave.core.errors import UserError


@click.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    help="A .csv, .parquet or .jsonl file, a review sheet (.xlsx, or .json for Label Studio), a folder, "
    "or a database's URL with ?table=NAME.",
)
@click.option("--scores", is_flag=True, help="Add a column with each label's score.")
@click.option("--explain", is_flag=True, help="Add the doubtful labels, and the features behind each label.")
@click.option("--keep", multiple=True, metavar="COLUMNS", help="Copy these columns of DATA to the output.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Add each row's K best labels and scores.")
@click.option(
    "--only-review", is_flag=True, help="Write only the rows marked for review, most doubtful first."
)
@click.option(
    "--out-format",
    type=click.Choice(["csv", "parquet", "jsonl", "xlsx", "json"]),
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
    If both are in databases, each new row is.

    \b
    labelweave predict tickets.model new.csv --out predictions.csv
    labelweave predict tickets.model new.csv --only-review --keep text --out review.xlsx
    """
    result = flows.predict(**arguments, **engine)
    if as_json:
        print_json(result)
    if result.get("failed"):
        raise UserError("\n".join(["Some files could not be predicted.", *result["failed"].values()]))
