"""The `labelweave` command. Heavy imports wait until a command runs."""

import atexit
import gc
import sys

import click

from labelweave import __version__
from labelweave.cli.commands import (
    audit,
    compare,
    demo,
    describe,
    evaluate,
    predict,
    retrain,
    schedule,
    serve,
    suggest,
    train,
    tune,
    up,
)
from labelweave.core.errors import UserError


@click.group(
    commands=[
        demo.demo,
        train.train,
        predict.predict,
        serve.serve,
        evaluate.evaluate,
        retrain.retrain,
        suggest.suggest,
        audit.audit,
        describe.describe,
        tune.tune,
        compare.compare,
        compare.study,
        up.up,
        schedule.schedule,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__)
def cli() -> None:
    """Multi-label classification, from a file of your own to scheduled predictions."""


def main() -> None:
    # Spares Python a last sweep through every object of the numerical libraries on its way out.
    atexit.register(gc.freeze)
    try:
        cli(prog_name="labelweave")
    except UserError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
