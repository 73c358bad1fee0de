"""The `evaluate` command."""

from functools import partial
from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_argument, data_options, partitioned_option
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    METHOD_HELP,
    fold_options,
    json_option,
    print_json,
    print_table,
    seed_option,
    settings_options,
    trust_option,
)
from labelweave.cli.tuning_options import nested_tuning_options


@click.command()
@data_argument
@click.option("--out", required=True, metavar="FOLDER", help="Where to write metrics.json and report.html.")
@click.option("--method", metavar="NAME", help=METHOD_HELP)
@partial(fold_options, defaults=(None, None))
@click.option("--test", metavar="FILE", help="Train on all of DATA, and score this file.")
@click.option("--model", metavar="MODEL", help="Train nothing, and score this model on rows new to it.")
@nested_tuning_options
@settings_options
@data_options
@partitioned_option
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

    rows = metric_rows(result)
    print_table(list(rows[0]), [list(row.values()) for row in rows])
