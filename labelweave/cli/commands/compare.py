"""The `compare` and `study` commands."""

from typing import Any

import click

from labelweave import flows
from labelweave.cli.data_options import data_options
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
from labelweave.core.methods import METHODS
from labelweave.report.names import METRIC_TITLES, metric_value

_METHODS = ", ".join(METHODS)
_PRINTED = ("micro_f1", "macro_f1", "average_precision", "hamming_loss", "seconds")


_out_option = click.option(
    "--out", required=True, metavar="FOLDER", help="Where to write the report and tables."
)


_timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop a method that takes longer than this on a fold. The others go on.",
)


@click.command()
@click.argument("data", nargs=-1, required=True)
@_out_option
@click.option(
    "--methods",
    multiple=True,
    callback=lambda _context, _option, typed: ",".join(typed) or None,
    metavar="A,B,…",
    help=f"From: {_METHODS}.",
)
@click.option("--models", multiple=True, metavar="A,B,…", help="Saved models, in place of --methods.")
@click.option("--control", metavar="NAME", help="The one to test the others against.  [default: the first]")
@fold_options
@_timeout_option
@nested_tuning_options
@settings_options
@data_options
@trust_option
@seed_option
@json_option
@engine_options
def compare(as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Compare methods on one or more DATA files, or saved models on one, with tests and a report.

    In --set and --grid, METHOD.NAME is for one method, and NAME for each method that has that setting.

    \b
    labelweave compare tickets.csv --labels tags --methods weave,cckel,mlknn --out study
    labelweave compare march.csv --models old.model,new.model --out duel
    """
    result = flows.compare(**arguments, **engine)
    if arguments["models"] and not as_json:
        _show_models(result)
    else:
        _show(result, as_json)


@click.command()
@click.argument("file")
@click.option("--data", required=True, metavar="FOLDER", help="The folder that holds the study's data sets.")
@_out_option
@click.option("--thin", is_flag=True, help="Run the file's thin variant: fewer repeats and grid points.")
@click.option("--datasets", default="", metavar="A,B,…", help="Run on these, in place of the file's list.")
@_timeout_option
@seed_option
@json_option
@engine_options
def study(datasets: str, as_json: bool, engine: dict[str, Any], **arguments: Any) -> None:
    """Run a study FILE, such as the experiments of a paper.

    \b
    labelweave study studies/cckel.toml --data benchmark-data --out cckel-study
    """
    from labelweave.flows.studies import study

    names = [name.strip() for name in datasets.split(",") if name.strip()]
    _show(study(datasets=names or None, **arguments, **engine), as_json)


def _show_models(result: dict[str, Any]) -> None:
    metrics = [name for name in _PRINTED if name in METRIC_TITLES]
    rows = [
        [model, *(metric_value(means[name]) for name in metrics)] for model, means in result["mean"].items()
    ]
    print_table([f"On {result['rows']:,} rows", *(METRIC_TITLES[name] for name in metrics)], rows)
    click.echo("\n".join(["", *result["conclusion"]]))


def _show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    from labelweave.report.study_results import TITLES

    reasons = {(failure["dataset"], failure["method"]): failure["status"] for failure in result["failures"]}
    rows = [
        [
            f"{data} · {method}",
            *(reasons.get((data, method)) or metric_value(means[name]) for name in _PRINTED),
        ]
        for data, by_method in result["mean"].items()
        for method, means in by_method.items()
    ]
    print_table(["", *(TITLES[name] for name in _PRINTED)], rows)
