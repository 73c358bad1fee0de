"""`labelweave up` and its schedules."""

import json
import shutil
import stat
import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx
import numpy as np
import psutil
import pytest
from distributed import Client, Security
from sklearn.linear_model import LogisticRegression

from labelweave import flows, load_model
from labelweave.core.errors import UserError
from labelweave.tasks.dask.local_cluster import read_security, write_certificate
from tests.servers import PATIENCE, ROOT, Process, eventually, schedule_command

pytestmark = pytest.mark.slow
TRAIN = ["--", "train", "tickets.csv", "--labels", "tags", "--method", "llsf"]


@pytest.fixture
def schedule(up, monkeypatch):
    monkeypatch.chdir(up.folder)

    with schedule_command() as run:
        yield run


def test_it_listens_on_loopback_only_and_keeps_its_secrets_private(up):
    listening, commands = [], []
    for process in up.family():
        with suppress(psutil.NoSuchProcess):  # An earlier test's run may be ending.
            listening += [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
            commands += process.cmdline()
    assert len(listening) >= 4 and {address.ip for address in listening} == {"127.0.0.1"}
    for name in ("password", "up.json", "tls/key.pem", "prefect-server", "logs"):
        assert stat.S_IMODE((up.home / name).stat().st_mode) & 0o077 == 0
    secret = up.prefect.password.partition(":")[2]
    assert secret not in up.output + str(commands)
    assert up.service["scheduler"] in up.output and up.service["dashboard"] in up.output


def test_a_request_without_the_password_is_refused(up):
    assert httpx.post(f"{up.prefect.url}/deployments/filter", trust_env=False).status_code == 401
    deployed = {entry["entrypoint"] for entry in up.prefect.post("/deployments/filter")}
    assert deployed == {f"labelweave.flows.deployed.{name}" for name in flows.__all__}


def test_a_dask_client_without_the_certificate_is_refused(up, tmp_path):
    address = up.service["scheduler"]
    write_certificate(tmp_path)
    (tmp_path / "ca.pem").write_bytes((up.home / "tls" / "ca.pem").read_bytes())
    strangers = [
        (address.replace("tls://", "tcp://"), None),
        (address, Security(tls_ca_file=str(tmp_path / "ca.pem"), tls_client_cert=None)),
        (address, read_security(tmp_path)),
    ]
    with Client(address, security=read_security(up.home / "tls"), set_as_default=False) as client:
        assert client.submit(abs, -1).result(PATIENCE) == 1
    for where, security in strangers:
        with pytest.raises((OSError, TypeError)):
            Client(where, security=security, timeout=1, set_as_default=False)


def test_a_second_up_points_to_the_first(up):
    assert up.service["api"].removesuffix("/api") in up.labelweave("up", status=2).stderr


def test_a_schedule_fires_by_itself_never_overlaps_and_keeps_its_credentials(up, schedule, tmp_path):
    asked, answer = [], Event()

    class Slow(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            answer.wait(PATIENCE)
            super().do_GET()

        def log_message(self, *_):
            pass

    def runs():
        return up.prefect.post("/flow_runs/filter", deployments={"name": {"any_": ["often"]}})

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Slow, directory=up.folder)) as files:
        Thread(target=files.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{files.server_port}/tickets.csv?token=hunter2"
            schedule("add", "often", "--every", "4s", "--", "train", url, *TRAIN[3:], "--out", "often.model")
            eventually(lambda: asked and "CANCELLED" in [run["state_type"] for run in runs()])
            (first,) = [run for run in runs() if run["state_type"] in ("PENDING", "RUNNING")]
            assert "hunter2" not in json.dumps([runs(), up.prefect.post("/deployments/filter")])
            up.prefect.post(f"/deployments/{first['deployment_id']}/pause_deployment")
            answer.set()
            assert up.prefect.run_in("COMPLETED", "often · train · llsf · tickets.csv")["id"] == first["id"]
        finally:
            answer.set()
            files.shutdown()
    assert set(asked) == {"/tickets.csv?token=hunter2"}
    assert load_model(up.folder / "often.model").label_names == ["billing", "login", "outage"]
    eventually(lambda: len(up.prefect.of_run("task_runs", first)) > 1)


def test_schedules_are_listed_replaced_run_and_removed(up, schedule):
    schedule("add", "nightly", "--cron", "0 2 1 * *", "--timezone", "asia/tokyo", *TRAIN, "--out", "a.model")
    with pytest.raises(UserError, match="--replace"):
        schedule("add", "nightly", "--every", "1d", *TRAIN, "--out", "b.model")
    (row,) = eventually(lambda: [row for row in json.loads(schedule("list", "--json")) if row["next_run"]])
    assert row["when"] == "0 2 1 * * (Asia/Tokyo)" and row["next_run"].endswith("-01 02:00:00+09:00")

    schedule(
        "add", "nightly", "--every", "1w", "--replace", "--", "retrain", "gone.csv", "--model", "a.model"
    )
    with pytest.raises(UserError, match=r"ended as Failed.*(gone\.csv|a\.model)"):
        schedule("run", "nightly")
    (row,) = json.loads(schedule("list", "--json"))
    assert (row["command"], row["last_state"]) == ("labelweave retrain gone.csv --model a.model", "Failed")

    schedule("remove", "nightly")
    with pytest.raises(UserError, match="no schedule 'nightly'"):
        schedule("remove", "nightly")


def test_a_users_own_estimator_runs_on_workers_that_cannot_import_it(up, tmp_path, monkeypatch):
    source = "from sklearn.linear_model import LogisticRegression\nclass Mine(LogisticRegression): pass\n"
    (tmp_path / "only_here.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    from only_here import Mine

    data = up.folder / "tickets.csv"
    mine = flows.train(data, labels="tags", method="binaryrelevance", settings={"estimator": Mine()})
    plain = flows.train(
        data, labels="tags", method="br", settings={"estimator": LogisticRegression()}, direct=True
    )
    X = np.random.default_rng(0).normal(size=(20, 6))
    np.testing.assert_array_equal(mine.estimator.predict_scores(X), plain.estimator.predict_scores(X))


def test_the_prefect_yaml_deploys_every_flow(up, tmp_path):
    shutil.copy(ROOT / "deploy" / "prefect.yaml", tmp_path)
    access = {"PREFECT_API_URL": up.prefect.url, "PREFECT_API_AUTH_STRING": up.prefect.password}
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    with Process(
        command, tmp_path / "log", env={**up.environment, **access, "DO_NOT_TRACK": "1"}, cwd=tmp_path
    ) as deploy:
        deploy.succeed()
    deployed = up.prefect.post("/deployments/filter", deployments={"name": {"any_": ["team"]}})
    assert {entry["entrypoint"].rpartition(".")[2] for entry in deployed} == set(flows.__all__)
    assert all("data" in entry["parameter_openapi_schema"]["required"] for entry in deployed)
