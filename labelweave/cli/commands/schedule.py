"""The `schedule` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from labelweave.cli.command_line import command_line
from labelweave.cli.engine_options import flow_keywords, showing_messages
from labelweave.cli.shared import json_option, print_json, print_table
from labelweave.core.errors import UserError

if TYPE_CHECKING:
    from labelweave.flows.scheduling.schedules import Schedules
    from labelweave.tasks.prefect.api import Api


@click.group()
def schedule() -> None:
    """Run a job again and again, while `labelweave up` is running."""


@contextmanager
def _schedules() -> Iterator[tuple["Schedules", "Api"]]:
    from labelweave.tasks.prefect.api import prefect_api

    with showing_messages(), prefect_api("labelweave.flows.scheduling.schedules") as api:
        from prefect import get_client

        from labelweave.flows.scheduling.schedules import Schedules

        with get_client(sync_client=True) as client:
            yield Schedules(client, api), api


@schedule.command()
@click.argument("name")
@click.option(
    "--cron", metavar="EXPRESSION", help='Minute, hour, day, month and weekday, such as "0 2 * * *".'
)
@click.option("--every", "--interval", metavar="INTERVAL", help="Such as 15m, 6h or 1d.")
@click.option("--timezone", "--tz", metavar="ZONE", help="Such as Europe/Paris.  [default: this machine's]")
@click.option("--replace", is_flag=True, help="Replace a schedule of the same name.")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.pass_context
def add(context: click.Context, name: str, replace: bool, command: tuple[str, ...], **when: Any) -> None:
    """Schedule a labelweave command. Its relative paths start at the current folder.

    \b
    labelweave schedule add nightly --cron "0 2 * * *" -- retrain data.csv --labels tags --model m
    """
    from labelweave import flows
    from labelweave.data.io.files import MissingFile

    words = list(command[1:] if command[0] == "labelweave" and len(command) > 1 else command)
    if words[0] not in flows.__all__:
        raise UserError(f"{words[0]!r} cannot be scheduled. Choose from: {', '.join(flows.__all__)}.")
    call = getattr(flows, words[0]).bind(**flow_keywords(context.find_root(), words))
    try:
        call.validate()
    except MissingFile as missing:
        click.echo(f"{missing} The schedule's runs will fail until it is there.", err=True)
    with _schedules() as (schedules, api):
        from labelweave.flows.scheduling.timetables import in_words, make_timetable, next_runs

        timetable = make_timetable(**when)
        schedules.add(name, timetable, call, words, replace)
    click.echo(f"Scheduled {name}: {in_words(timetable)}. Its next runs are:")
    for due in next_runs(timetable, 3):
        click.echo(f"  {due:%a %Y-%m-%d %H:%M:%S %Z}")
    if api.embedded:
        click.echo("It fires only while `labelweave up` is running.")
    elif not api.ours:
        click.echo("It needs a worker: prefect worker start --pool labelweave")


@schedule.command("list")
@json_option
@click.pass_context
def list_(context: click.Context, as_json: bool) -> None:
    """Show the schedules, with their last and next runs."""
    with _schedules() as (schedules, api):
        rows = schedules.describe()
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    for row in rows:
        command = commands.get(row["job"], click.Command(row["job"]))
        row["command"] = "; ".join(command_line(command, parameters) for parameters in row["parameters"])
    if as_json:
        print_json(rows)
    elif not rows:
        click.echo("There are no schedules. Add one with `labelweave schedule add`.")
    else:
        shown = ("name", "when", "next_run", "last_run", "last_state", "command")
        print_table(
            [key.replace("_", " ") for key in shown], [[row[key] or "-" for key in shown] for row in rows]
        )
    for row in rows:
        if row["when"] != "paused" and not row["next_run"]:
            click.echo(f"{row['name']} will never run. Give it another time with --replace.", err=True)
    if rows and api.embedded:
        click.echo("None will fire until you start `labelweave up`.", err=True)


@schedule.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a schedule. Its past runs stay in the UI."""
    with _schedules() as (schedules, _):
        schedules.remove(name)
    click.echo(f"Removed {name}.")


@schedule.command()
@click.argument("name")
@click.option("--wait/--no-wait", default=True, help="Wait for the run to end.  [default: wait]")
def run(name: str, wait: bool) -> None:
    """Run a schedule's job now."""
    with _schedules() as (schedules, api):
        run_id = schedules.start(name)
        if not api.embedded:
            click.echo(f"Started {name}: {api.page_of(run_id)}", err=True)
        if not wait:
            return
        state = schedules.wait_for(run_id).state
    assert state is not None
    if not state.is_completed():
        raise UserError(f"The run of {name} ended as {state.name}. {state.message or ''}")
    click.echo(f"The run of {name} completed. {state.message or ''}".strip())
