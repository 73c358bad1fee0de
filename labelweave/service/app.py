"""The web application: its routes, behind the guard."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from labelweave.service.guard import Guard
from labelweave.service.metrics import Metrics
from labelweave.service.openapi import describe_api
from labelweave.service.predict_route import PredictRoute
from labelweave.service.protocol import json_response
from labelweave.service.watcher import ModelWatcher


def create_app(watcher: ModelWatcher, token: str | None = None, on_loopback: bool = True) -> Guard:
    """The ASGI application that serves the watcher's current model."""
    # FastAPI's own pages load scripts from the network, and its schema cannot follow a change of model.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    metrics = Metrics(watcher)
    page = files(__package__).joinpath("page.html").read_text("utf-8")
    page_headers = {"Content-Security-Policy": _content_policy(page)}
    app.add_route("/predict", PredictRoute(watcher, metrics).respond, ["POST"])

    @app.get("/health")
    async def health() -> Response:
        return json_response({"status": "ready"})

    @app.get("/metrics")
    def report_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return json_response(describe_api(watcher.current, bool(token)))

    @app.get("/")
    async def try_a_row() -> Response:
        return HTMLResponse(page, headers=page_headers)

    return Guard(app, token, on_loopback)


def _content_policy(page: str) -> str:
    """Lets the page run its own script and style, and call this server, and nothing else."""
    inline = re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL)
    own = [f"{tag}-src 'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for tag, text in inline]
    return "; ".join(
        ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'", *own]
    )
