"""The `serve` command."""

import logging
import os
from contextlib import suppress
from typing import IO

import click

from labelweave.cli.shared import trust_option
from labelweave.core.errors import UserError


@click.command()
@click.argument("model")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="[default: 8000]")
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Any address but loopback needs a token.  [default: 127.0.0.1]",
)
@click.option(
    "--token-file",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    envvar="LABELWEAVE_SERVE_TOKEN_FILE",
    metavar="FILE",
    help="A file with the token that callers must send. Or set LABELWEAVE_SERVE_TOKEN.",
)
@trust_option
def serve(model: str, port: int, host: str, token_file: IO[str] | None, trust: tuple[str, ...]) -> None:
    """Answer requests for predictions over HTTP, and follow changes to the MODEL file.

    \b
    labelweave serve tickets.model
    curl localhost:8000/predict --json '{"rows": [{"text": "My card was declined"}]}'
    """
    token = (token_file.read() if token_file else os.environ.get("LABELWEAVE_SERVE_TOKEN", "")).strip()
    if token_file and not token:
        raise UserError(f"The token file {token_file.name} is empty.")
    if not (token.isascii() and token.isprintable()):
        raise UserError("The token must be one line of ASCII characters, since it travels in a header.")
    from labelweave.service import server

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("labelweave").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        server.serve(model, host, port, token or None, trust)
