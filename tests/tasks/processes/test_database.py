"""The database of labelweave's Prefect server."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from labelweave.core.errors import UserError
from labelweave.tasks.processes.database import database_environment
from labelweave.tasks.processes.prefect_server import start_server
from labelweave.tasks.processes.service import password
from tests.servers import PATIENCE, ROOT, free_port, start_postgres

URL = "PREFECT_SERVER_DATABASE_CONNECTION_URL"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("postgres://ann:p%40ss@db:5433/runs", {URL: "postgresql+asyncpg://ann:p%40ss@db:5433/runs"}),
        ("postgresql://ann@/runs?host=/run/pg", {URL: "postgresql+asyncpg://ann@/runs?host=/run/pg"}),
        ("postgresql+asyncpg://db/runs?ssl=require", {URL: "postgresql+asyncpg://db/runs?ssl=require"}),
        (
            "postgresql://ann:why?@db/runs?sslmode=verify-full&sslrootcert=ca.pem",
            {
                URL: "postgresql+asyncpg://ann:why?@db/runs",
                "PGSSLMODE": "verify-full",
                "PGSSLROOTCERT": str(Path("ca.pem").absolute()),
            },
        ),
        ("sqlite:////tmp/job/prefect.db", {URL: "sqlite+aiosqlite:////tmp/job/prefect.db"}),
    ],
)
def test_a_url_is_taken_as_psql_takes_it(typed, expected):
    assert database_environment(typed) == expected


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("postgresql://ann:hunter2@db/runs?channel_binding=require", "has no channel_binding"),
        ("mysql://ann:hunter2@db/runs", "must start with postgresql://"),
        ("ann:hunter2@db/runs", "must start with postgresql://"),
    ],
)
def test_what_the_driver_cannot_do_is_named_without_the_password(typed, message):
    with pytest.raises(UserError, match=message) as raised:
        database_environment(typed)
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_sslmode_reaches_a_server_that_admits_only_tls(tmp_path, monkeypatch):
    subprocess.run(
        [ROOT / "deploy" / "make-certificate.sh", tmp_path / "tls"], check=True, capture_output=True
    )
    port = free_port()
    monkeypatch.setenv("LABELWEAVE_HOME", str(tmp_path))

    def start(query):
        monkeypatch.setenv(
            "LABELWEAVE_DATABASE_URL", f"postgresql://postgres@127.0.0.1:{port}/postgres?{query}"
        )
        server = start_server(embedded=True)
        try:
            return server.wait_until_ready()
        finally:
            server.stop()

    with start_postgres(tmp_path, port, tmp_path / "tls"):
        assert start("sslmode=require&connect_timeout=30&application_name=runs").endswith("/api")
        # The certificate names another host.
        with pytest.raises(UserError, match=r"did not start: .*mismatch"):
            start(f"sslmode=verify-full&sslrootcert={tmp_path / 'tls' / 'ca.pem'}")


@pytest.mark.slow
def test_pausing_and_submitting_never_fail_while_others_write():
    from labelweave.tasks.prefect.api import prefect_api

    with prefect_api() as api:
        login = tuple(password().split(":"))
    # Prefect's own client would hide a 503 by trying again. The UI does not.
    with closing(httpx.Client(base_url=api.url, auth=login, timeout=PATIENCE, trust_env=False)) as web:
        flow = web.post("/flows/", json={"name": "clicked"}).json()["id"]

        def click():
            details = {"name": uuid4().hex, "flow_id": flow}
            answers = [web.post("/deployments/", json=details)]
            path = f"/deployments/{answers[0].raise_for_status().json()['id']}"
            for _ in range(8):
                for action in ("pause_deployment", "resume_deployment", "create_flow_run"):
                    answers.append(web.post(f"{path}/{action}", json={}))
            return {answer.status_code for answer in answers}

        with ThreadPoolExecutor(4) as people:
            statuses = [people.submit(click) for _ in range(4)]
        assert set().union(*(status.result() for status in statuses)) == {200, 201}
        web.delete(f"/flows/{flow}")
