"""The command lines and settings in `deploy/`, run as processes on loopback in the place of containers."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from distributed import Client

from labelweave import flows, load_model
from labelweave.tasks.dask.local_cluster import read_security
from tests.servers import (
    PATIENCE,
    ROOT,
    Prefect,
    Process,
    environment,
    eventually,
    free_port,
    start_postgres,
    write_tickets,
)

pytestmark = pytest.mark.slow
DEPLOY = ROOT / "deploy"


def compose_service(name):
    """Its command and environment, with each variable's default, or else the word "secret"."""
    text = re.sub(r"\$\{\w+:-([^}]+)\}", r"\1", (DEPLOY / "compose.yaml").read_text())
    service = yaml.safe_load(re.sub(r"\$\{[^}]+\}", "secret", text))["services"][name]
    return shlex.split(service["command"]), service.get("environment", {})


def kubernetes_container(name):
    """Its command and environment, with a memory limit of 1 GiB and the word "secret" for secrets."""
    objects = [o for path in DEPLOY.glob("kubernetes*.yaml") for o in yaml.safe_load_all(path.read_text())]
    pods = [o["spec"]["template"]["spec"] for o in objects if o["kind"] == "Deployment"]
    (found,) = [container for pod in pods for container in pod["containers"] if container["name"] == name]
    variables = {
        entry["name"]: entry.get("value")
        or ("secret" if "secretKeyRef" in entry["valueFrom"] else str(2**30))
        for entry in found.get("env", [])
    }
    words = [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], w) for w in found["command"] + found["args"]]
    return words, variables


@pytest.fixture
def start(tmp_path):
    """Starts a command, with each key of `places` replaced by its value."""
    subprocess.run([DEPLOY / "make-certificate.sh", tmp_path / "tls"], check=True, capture_output=True)
    (tmp_path / "bin").mkdir()
    path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])

    def start(words, variables, places=None, more=()):
        def localised(text):
            for theirs, ours in {
                "/tls/": f"{tmp_path}/tls/",
                "0.0.0.0": "127.0.0.1",
                **(places or {}),
            }.items():
                text = text.replace(theirs, ours)
            return text

        variables = {"PATH": path, "DO_NOT_TRACK": "1"} | {k: localised(v) for k, v in variables.items()}
        return Process(
            [*map(localised, words), *more],
            tmp_path / f"{free_port()}-log",
            env=environment(tmp_path / "home", **variables),
            cwd=tmp_path,
        )

    return start


def wait_for_page(process, url):
    def answers():
        assert process.popen.poll() is None, process.output
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success

    eventually(answers)


@pytest.mark.parametrize(("read", "memory"), [(compose_service, 4e9), (kubernetes_container, 2**30)])
def test_a_worker_joins_its_scheduler_with_all_of_its_memory(start, tmp_path, read, memory):
    port = free_port()
    here = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    places = {"labelweave-scheduler:8786": f"127.0.0.1:{port}", "scheduler:8786": f"127.0.0.1:{port}"}
    with ExitStack() as stack:
        stack.enter_context(start(*read("scheduler"), more=[*here, "--port", port]))
        stack.enter_context(start(*read("worker"), places, here)).wait_for_line("Registered to")
        security = read_security(tmp_path / "tls")
        with Client(f"tls://127.0.0.1:{port}", security=security, set_as_default=False) as client:
            assert [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()] == [
                memory
            ]
            assert not client.amm.running()


@pytest.fixture
def database(tmp_path):
    with start_postgres(tmp_path) as folder:
        yield f"postgresql+asyncpg://postgres@/postgres?host={folder}"


def test_a_lease_taken_before_a_hard_stop_can_still_be_given_back(start, database, tmp_path):
    words, variables = compose_service("prefect")
    variables["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database
    volumes = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["prefect"]["volumes"]
    assert Path(variables["PREFECT_HOME"]).parent in [Path(volume.split(":")[1]) for volume in volumes]
    variables |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "PREFECT_SERVER_UI_ENABLED": "false"}
    (tmp_path / "password").write_text("admin:secret")
    prefect = Prefect(f"http://127.0.0.1:{(port := free_port())}/api", tmp_path)

    @contextmanager
    def server():
        with start(words, variables, {"/state": str(tmp_path)}, ["--port", port]) as process:
            wait_for_page(process, f"{prefect.url}/health")
            yield
            for member in process.family():
                member.kill()

    def begin():
        run = prefect.post(f"/deployments/{deployment['id']}/create_flow_run")
        return prefect.post(f"/flow_runs/{run['id']}/set_state", state={"type": "PENDING"})["state"]

    with server():
        deployment = prefect.post(
            "/deployments/",
            name="nightly",
            flow_id=prefect.post("/flows/", name="train")["id"],
            concurrency_limit=1,
            concurrency_options={"collision_strategy": "CANCEL_NEW"},
        )
        first = begin()
    with server():
        assert begin()["type"] == "CANCELLED"
        # This is what the server does by itself when the lease expires, some minutes later.
        lease = {"lease_id": first["state_details"]["deployment_concurrency_lease_id"]}
        release = f"{prefect.url}/v2/concurrency_limits/decrement-with-lease"
        httpx.post(release, json=lease, auth=("admin", "secret"), timeout=PATIENCE, trust_env=False)
        assert begin()["type"] == "PENDING"


def test_the_slurm_script_trains_and_puts_no_database_in_the_home(start, tmp_path):
    stand_ins = {"hostname": "echo 127.0.0.1", "srun": 'shift 2; exec "$@"'}
    for name, script in stand_ins.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (node := tmp_path / "node").mkdir()
    write_tickets(tmp_path / "tickets.csv")
    allocation = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_CPUS_PER_TASK": "1",
        "SLURM_MEM_PER_NODE": "2000",
        "SLURM_TMPDIR": str(node),
    }
    job = ["train", "tickets.csv", "--labels", "tags", "--method", "llsf", "--out", "tickets.model"]
    with start(["bash", str(DEPLOY / "slurm.sbatch"), *job], allocation) as script:
        eventually(lambda: list(node.glob("*/prefect.db")) or script.popen.poll() is not None)
        assert script.popen.poll() is None, script.output
        script.succeed()
    assert load_model(tmp_path / "tickets.model").label_names == ["billing", "login", "outage"]
    assert not list((tmp_path / "home").rglob("*.db")) and not list(node.iterdir())


@pytest.mark.parametrize("read", [compose_service, kubernetes_container])
def test_the_prediction_server_answers_probes_freely_and_callers_by_token(start, tmp_path, read):
    data = write_tickets(tmp_path / "tickets.csv")
    flows.train(data, tmp_path / "tickets.model", method="llsf", labels="tags", direct=True)
    url = f"http://127.0.0.1:{(port := free_port())}"
    with start(*read("serve"), {"/models/": "", "8000": str(port)}) as server:
        wait_for_page(server, f"{url}/health")
        request = {"json": {"rows": [dict.fromkeys("abcdef", 0.5)]}, "timeout": PATIENCE, "trust_env": False}
        assert httpx.post(f"{url}/predict", **request).status_code == 401
        answer = httpx.post(f"{url}/predict", headers={"Authorization": "Bearer secret"}, **request)
        assert len(answer.json()["predictions"]) == 1
