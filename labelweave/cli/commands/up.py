"""The `up` command."""

import os
from typing import TYPE_CHECKING, Any

import click

from labelweave.cli.engine_options import showing_messages
from labelweave.core.errors import UserError

if TYPE_CHECKING:
    from labelweave.tasks.processes.service import Service


def _memory_size(context: click.Context, option: click.Parameter, typed: str | None) -> str | None:
    from dask.utils import parse_bytes

    try:
        if typed is None or parse_bytes(typed) >= 300e6:
            return typed
    except ValueError:
        pass
    raise click.BadParameter("give a size of 300MB or more, such as 4GB.")


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="For the Prefect UI.  [default: 4200 if free]"
)
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: all cores]"
)
@click.option("--memory-limit", metavar="SIZE", callback=_memory_size, help="For each worker, such as 4GB.")
@click.option("--dashboard", is_flag=True, help="Serve the Dask dashboard, which has no password.")
@click.option("--cluster", metavar="ADDRESS", help="Use this Dask scheduler, and start none.")
@click.option(
    "--tls",
    type=click.Path(exists=True, file_okay=False),
    metavar="FOLDER",
    help="Folder with the ca.pem, cert.pem and key.pem for --cluster.",
)
def up(port: int | None, memory_limit: str | None, dashboard: bool, **engine: Any) -> None:
    """Start the Prefect UI, a Dask cluster and the schedules.

    Other commands find them by themselves. Ctrl-C stops everything.
    """
    from labelweave.flows.scheduling.up import serve
    from labelweave.tasks.settings import EngineSettings

    if dashboard and engine["cluster"]:
        raise UserError("A --cluster has its own dashboard. Leave out --dashboard.")
    with showing_messages():
        click.echo("Starting Prefect and Dask.", err=True)
        serve(port, EngineSettings(**engine), memory_limit, dashboard, _show_addresses)


def _show_addresses(service: "Service") -> None:
    from labelweave.tasks.processes.home import private_folder
    from labelweave.tasks.redaction import redact

    lines = {
        "Prefect UI": service.ui,
        "Password": f"the line in {private_folder() / 'password'}",
        "Dask scheduler": redact(service.scheduler),
        "Dask dashboard": service.dashboard or "off",
        "Logs": private_folder("logs"),
    }
    for title, value in lines.items():
        click.echo(f"  {title:<16}{value}")
    if os.environ.get("PREFECT_API_URL", service.api) != service.api:
        click.echo(
            "Jobs report to PREFECT_API_URL wherever that is set, and so not to this server.", err=True
        )
    click.echo("labelweave is up. Press Ctrl-C to stop it.")
