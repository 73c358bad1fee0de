"""The `tune` command."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_options
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    METHOD_HELP,
    json_option,
    print_json,
    print_table,
    seed_option,
    settings_options,
)
from labelweave.cli.tuning_options import METRIC_CHOICE, METRIC_HELP, space_options


@click.command()
@click.argument("data")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", default="weave", metavar="NAME", help=METHOD_HELP)
@space_options
@click.option("--metric", type=METRIC_CHOICE, metavar="NAME", help=METRIC_HELP)
@click.option(
    "--folds", type=click.IntRange(2), default=5, metavar="N", help="Folds of the search.  [default: 5]"
)
@click.option(
    "--halving/--no-halving",
    default=None,
    help="Drop the worst two thirds of the candidates after each fold.  [default: if there are over 24]",
)
@settings_options
@data_options
@seed_option
@json_option
@engine_options
def tune(space: Any, as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Find a method's best settings for DATA, and train with them.

    \b
    labelweave tune tickets.csv --labels tags --method cckel --out tickets.model
    """
    found = flows.tune(space=space or "default", **arguments, **engine).summary["tuning"]
    if as_json:
        print_json(found)
        return
    from labelweave.flows.tuning import leader_rows

    rows = leader_rows(found)
    print_table(list(rows[0]), [list(row.values()) for row in rows])
