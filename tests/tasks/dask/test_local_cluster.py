"""The web pages of the cluster that `labelweave up` starts."""

import asyncio
from urllib.parse import urlsplit

import dask
import httpx
import pytest
from bokeh.util.token import generate_jwt_token, generate_session_id
from distributed import Client
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from labelweave.tasks.dask.local_cluster import process_cluster, read_security, write_certificate

pytestmark = pytest.mark.slow


@pytest.fixture
def tls(tmp_path):
    write_certificate(tmp_path)
    with dask.config.set(distributed=dask.config.merge(dask.config.get("distributed"))):
        yield tmp_path


def test_no_page_is_served_unless_asked(tls):
    with (
        process_cluster(1, None, tls) as cluster,
        Client(cluster.scheduler_address, security=read_security(tls), set_as_default=False) as client,
    ):
        assert not hasattr(cluster.scheduler, "http_server")
        assert list(client.run(lambda dask_worker: hasattr(dask_worker, "http_server")).values()) == [False]


async def opens_socket(host, origin):
    request = HTTPRequest(f"ws://{host}/status/ws", headers={"Origin": origin})
    token = generate_jwt_token(generate_session_id())
    try:
        (await websocket_connect(request, subprotocols=["bokeh", token])).close()
    except HTTPClientError:
        return False
    return True


def test_the_dashboard_answers_only_to_this_machine(tls):
    with process_cluster(1, None, tls, dashboard=True) as cluster, httpx.Client(trust_env=False) as web:
        link = cluster.dashboard_link
        host = urlsplit(link).netloc
        assert cluster.scheduler.http_server.address == "127.0.0.1"
        assert web.get(link, timeout=60).status_code == 200
        assert web.get(link, headers={"Host": "other.invalid"}).status_code == 403
        assert web.get(f"http://{host}/hardware").status_code == 404
        assert asyncio.run(opens_socket(host, f"http://{host}"))
        assert not asyncio.run(opens_socket(host, "http://other.invalid"))
