"""Real processes for tests, and ways to ask them things."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from labelweave.cli.main import cli
from tests.samples import dense_problem

ROOT = Path(__file__).parent.parent
LABELWEAVE = [sys.executable, "-c", "from labelweave.cli.main import main; main()"]
PATIENCE = 300


def eventually(condition, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def environment(home, **more):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "LABELWEAVE_HOME": str(home), "PYTHONPATH": path, **more}


def write_tickets(path, n=300, seed=0):
    X, Y = dense_problem(n=n, d=6, q=3, seed=seed)
    table = pd.DataFrame(X, columns=list("abcdef"))
    table["tags"] = ["|".join(np.array(["billing", "login", "outage"])[row == 1]) for row in Y]
    table.to_csv(path, index=False)
    return path


@contextmanager
def schedule_command():
    """`labelweave schedule` in this process. Leaving the context removes the schedules."""

    def run(*words):
        result = CliRunner().invoke(cli, ["schedule", *map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    yield run
    for row in json.loads(run("list", "--json")):
        run("remove", row["name"])


class Process:
    """A command whose output goes to a file. Leaving the context ends it and all that it started."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with self.log.open("wb") as file:
            self.popen = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        with suppress(psutil.NoSuchProcess):
            if self.popen.poll() is None:
                return [process := psutil.Process(self.popen.pid), *process.children(recursive=True)]
        return []

    def wait_for_line(self, text):
        eventually(lambda: text in self.output or self.popen.poll() is not None)
        assert text in self.output, self.output

    def succeed(self):
        assert self.popen.wait(PATIENCE) == 0, self.output
        return self.output

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = self.family()
        self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(60)
        for process in filter(is_alive, family):
            process.kill()
        self.popen.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def start_scheduler(folder):
    """A Dask scheduler without workers: its process, and its address."""
    file = folder / "scheduler.json"
    options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", "scheduler", *options, "--scheduler-file", file]
    with Process(command, folder / "scheduler-log") as scheduler:
        scheduler.wait_for_line("Scheduler at")
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        yield scheduler, json.loads(file.read_text())["address"]
        scheduler.popen.kill()


@contextmanager
def start_postgres(logs, port=None, tls=None):
    """The folder of a new server's socket. With a `port`, it also listens on loopback, for `tls` only."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None or os.geteuid() != 0:
        pytest.skip("This needs PostgreSQL, and root to start it")
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "postgres")
        as_postgres = {"user": "postgres", "cwd": folder}
        subprocess.run(
            [programs / "initdb", "--no-sync", "-D", "db"], check=True, capture_output=True, **as_postgres
        )
        options = ["-h", ""]
        if port:
            options = ["-h", "127.0.0.1", "-p", port, "-l"]
            Path(folder, "db", "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
            for ours, theirs in (("cert.pem", "server.crt"), ("key.pem", "server.key")):
                shutil.chown(shutil.copy(tls / ours, Path(folder, "db", theirs)), "postgres")
        command = [programs / "postgres", "-D", "db", "-k", folder, "-F", *options]
        with Process(command, logs / "postgres-log", **as_postgres) as server:
            server.wait_for_line("ready to accept connections")
            yield folder


def start_sums(home, folder, name="job", variables=None, **arguments):
    command = [sys.executable, "-c", "from tests.toy_jobs import main; main()"]
    arguments = json.dumps({"folder": str(folder), **arguments})
    return Process(
        [*command, arguments], Path(folder) / f"{name}-log", env=environment(home, **variables or {})
    )


class Prefect:
    """A Prefect server, asked through its REST API."""

    def __init__(self, url, home):
        self.url = url
        self.password = (Path(home) / "password").read_text().strip()

    def post(self, path, **body):
        auth = tuple(self.password.split(":"))
        response = httpx.post(self.url + path, json=body, auth=auth, timeout=PATIENCE, trust_env=False)
        return response.raise_for_status().json()

    def runs(self, text=""):
        """The runs that have started and whose name holds `text`, latest first."""
        wanted = {"name": {"like_": text}, "start_time": {"is_null_": False}}
        return self.post("/flow_runs/filter", flow_runs=wanted, sort="START_TIME_DESC")

    def run_in(self, state, text):
        return eventually(lambda: next((run for run in self.runs(text) if run["state_type"] == state), None))

    def of_run(self, what, run):
        if what == "logs":
            return self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return self.post(f"/{what}/filter", flow_runs={"id": {"any_": [run["id"]]}})


class Up(Process):
    """`labelweave up`, ready."""

    def __init__(self, home, folder, *options, prefix=(), **variables):
        self.home, self.folder, self.prefix = Path(home), Path(folder), prefix
        self.environment = environment(home, **variables)
        command = [*prefix, *LABELWEAVE, "up", "--port", "0", *options]
        super().__init__(
            command, self.folder / "up-log", env=self.environment, cwd=folder, start_new_session=True
        )
        try:
            self.wait_for_line("labelweave is up")
        except BaseException:
            self.__exit__()
            raise
        self.service = json.loads((self.home / "up.json").read_text())
        self.prefect = Prefect(self.service["api"], home)

    def labelweave(self, *words, status=0, prefix=()):
        command = list(map(str, [*self.prefix, *prefix, *LABELWEAVE, *words]))
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done
