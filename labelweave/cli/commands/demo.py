"""The `demo` command."""

import shlex
from typing import Any

import click

from labelweave.cli.engine_options import engine_options
from labelweave.cli.shared import (
    json_option,
    print_json,
    seed_option,
)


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
