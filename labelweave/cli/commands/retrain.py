"""The `retrain` command."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_argument, data_options, partitioned_option
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    json_option,
    print_json,
    seed_option,
    settings_options,
    trust_option,
)
from labelweave.cli.tuning_options import METRIC_CHOICE, METRIC_NAMES


@click.command()
@data_argument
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
@click.option(
    "--metric",
    type=METRIC_CHOICE,
    metavar="NAME",
    help=f"What decides the contest: {METRIC_NAMES}.  [default: what the model was tuned for]",
)
@settings_options
@data_options
@partitioned_option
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
