"""The `train` command."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_argument, data_options, partitioned_option
from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    METHOD_HELP,
    json_option,
    print_json,
    seed_option,
    settings_options,
)


@click.command()
@data_argument
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", default="weave", metavar="NAME", help=METHOD_HELP)
@settings_options
@data_options
@partitioned_option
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
