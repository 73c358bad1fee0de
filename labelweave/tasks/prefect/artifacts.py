"""Artifacts and events for the Prefect UI. Outside a Prefect flow, publishing does nothing."""

import base64
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from labelweave.tasks.redaction import redact, without_cells, without_credentials

# Makes a call inside the flow run, at once or when that has started.
Deliver = Callable[[Callable[[], None]], None]
_deliver: ContextVar[Deliver | None] = ContextVar("publishing", default=None)


def active() -> bool:
    return _deliver.get() is not None


@contextmanager
def publishing(deliver: Deliver) -> Iterator[None]:
    token = _deliver.set(deliver)
    try:
        yield
    finally:
        _deliver.reset(token)


def in_run(call: Callable[[], None]) -> None:
    if deliver := _deliver.get():
        deliver(call)


def link(text: str, url: str) -> None:
    if active():
        from prefect.artifacts import create_link_artifact

        _send(create_link_artifact, link=url, link_text=text, key=_slug(text))


def markdown(key: str, text: str) -> None:
    if active():
        from prefect.artifacts import create_markdown_artifact

        _send(create_markdown_artifact, markdown=_public(text), key=_slug(key))


def table(key: str, rows: list[dict[str, Any]]) -> None:
    if active():
        from prefect.artifacts import create_table_artifact

        _send(create_table_artifact, table=_plain(rows), key=_slug(key))


def event(name: str, resource: str, payload: dict[str, Any]) -> None:
    """Emit `labelweave.NAME` about `labelweave.RESOURCE`, for an automation to act on."""
    if active():
        from prefect.events import emit_event

        about = {"prefect.resource.id": f"labelweave.{redact(resource)}"}
        _send(emit_event, event=f"labelweave.{name}", resource=about, payload=_plain(payload))


def image(png: bytes, title: str) -> str:
    """Markdown that shows a chart."""
    return f"![{escape(title)}](data:image/png;base64,{base64.b64encode(png).decode()})"


def escape(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(
        r"[\\`*_{}\[\]()<>#+!|~&$:@]",
        lambda sign: f"&#{ord(sign[0])};",
        " ".join(_public(text).split()),
    )


def _send(call: Callable[..., Any], **arguments: Any) -> None:
    in_run(partial(_send_now, call, arguments))


def _send_now(call: Callable[..., Any], arguments: dict[str, Any]) -> None:
    import httpx

    # The job's own output is in its files, so a server that is away must not fail it.
    try:
        call(**arguments)
    except httpx.HTTPError as error:
        logging.getLogger("labelweave").warning("Could not publish to Prefect: %s", redact(str(error)))


def _public(text: str) -> str:
    return redact(without_cells(text))


def _slug(words: str) -> str:
    return re.sub("[^a-z0-9]+", "-", words.lower()).strip("-") or "result"


def _plain(value: Any) -> Any:
    text = json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))
    return without_credentials(json.loads(text, parse_constant=lambda _: None), clean=_public)
