"""What goes wrong while `labelweave up` is running."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask
import httpx
import psutil
import pytest

from labelweave.core.errors import UserError
from labelweave.flows import train
from tests.servers import PATIENCE, Process, eventually, start_scheduler, start_sums
from tests.toy_jobs import Greedy, expected_sums, marks, single, sums

pytestmark = pytest.mark.slow


@pytest.fixture
def background(gate):
    """Runs a job on a thread, and lets it end if the test fails."""
    with ThreadPoolExecutor(2) as pool:
        yield pool.submit
        gate.unlink(missing_ok=True)


@pytest.fixture
def earlier_model(up, tmp_path):
    """A model file that the test must leave as it is."""
    path = tmp_path / "tickets.model"
    train(up.folder / "tickets.csv", path, method="llsf", labels="tags", direct=True)
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


def completed(up, run):
    return [task for task in up.prefect.of_run("task_runs", run) if task["state_type"] == "COMPLETED"]


def test_a_killed_worker_changes_nothing(up, tmp_path, gate, background):
    job = background(sums, str(tmp_path), gated_from=6)
    # Both workers hold the data and results by now. Each dies in turn.
    for worker in eventually(lambda: len(waiting := set(marks(tmp_path, "waiting"))) == 2 and waiting):
        assert worker in [process.pid for process in up.family()]
        os.kill(worker, signal.SIGKILL)
    gate.unlink()
    assert job.result(PATIENCE) == pytest.approx(expected_sums())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_flow_frees_the_cluster_and_resumes(up, tmp_path, gate, how):
    with start_sums(up.home, tmp_path, gated_from=10) as job:
        run = up.prefect.run_in("RUNNING", tmp_path.name)
        eventually(lambda: len(completed(up, run)) == 11 and len(marks(tmp_path, "waiting")) == 2)
        job.popen.send_signal(how)
        job.popen.wait(PATIENCE)
    eventually(lambda: len(marks(tmp_path, "left")) == 2)
    assert up.prefect.run_in("CRASHED", tmp_path.name)["id"] == run["id"]
    eventually(lambda: "RUNNING" not in {task["state_type"] for task in up.prefect.of_run("task_runs", run)})

    gate.unlink()
    with start_sums(up.home, tmp_path, gated_from=10) as job:
        assert json.loads(job.succeed()) == pytest.approx(expected_sums())
    assert len(marks(tmp_path, "done")) == 12  # No finished step ran again.


def test_a_killed_run_on_another_server_is_cleared_by_the_next_job_there(up, tmp_path, gate, monkeypatch):
    home = tmp_path / "home"  # To this home, the server of `up` is someone else's.
    server = {"PREFECT_API_URL": up.prefect.url, "PREFECT_API_AUTH_STRING": up.prefect.password}
    with start_sums(home, tmp_path, variables=server, gated_from=0, workers=1) as job:
        eventually(lambda: marks(tmp_path, "waiting"))
        job.popen.kill()
    gate.unlink()
    # The home's own server does not know the run, and must not take that as a reason to forget it.
    monkeypatch.setenv("LABELWEAVE_HOME", str(home))
    single(abs, -1, workers=1)
    assert [run["state_type"] for run in up.prefect.runs(tmp_path.name)] == ["RUNNING"]
    with start_sums(home, tmp_path, variables=server, workers=1) as job:
        job.succeed()
    assert [run["state_type"] for run in up.prefect.runs(tmp_path.name)] == ["COMPLETED", "CRASHED"]


def test_a_restart_of_the_prefect_server_loses_no_work(up, tmp_path, gate, background):
    def answers():
        try:
            return httpx.get(f"{up.prefect.url}/health", timeout=PATIENCE, trust_env=False).is_success
        except httpx.TransportError:
            return False

    job = background(sums, str(tmp_path), gated_from=6)
    run = up.prefect.run_in("RUNNING", tmp_path.name)
    eventually(lambda: len(completed(up, run)) == 7)
    (server,) = [
        p
        for p in psutil.Process(up.popen.pid).children()
        if "labelweave.tasks.processes.prefect_server" in p.cmdline()
    ]
    server.kill()
    up.wait_for_line("is being restarted")
    eventually(answers)
    gate.unlink()
    assert job.result(PATIENCE) == pytest.approx(expected_sums())
    assert len(marks(tmp_path, "done")) == 12
    assert up.prefect.run_in("COMPLETED", tmp_path.name)["id"] == run["id"]
    eventually(lambda: len(completed(up, run)) == 14)


def test_cancelling_frees_the_cluster_for_the_run_beside_it(up, tmp_path, gate, background):
    (other := tmp_path / "beside").mkdir()
    job = background(sums, str(tmp_path), gated_from=0)
    eventually(lambda: len(marks(tmp_path, "waiting")) == 2)
    beside = background(sums, str(other))
    up.prefect.run_in("RUNNING", "beside")
    run = up.prefect.run_in("RUNNING", tmp_path.name)
    up.prefect.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
    with pytest.raises(UserError, match="cancelled"):
        job.result(PATIENCE)
    assert beside.result(PATIENCE) == pytest.approx(expected_sums())
    assert gate.exists() and not marks(tmp_path, "done")
    up.prefect.run_in("CANCELLED", tmp_path.name)


def test_two_runs_at_once_keep_their_own_results(up, tmp_path, gate, background):
    jobs = [background(sums, str(tmp_path), seed=seed, gated_from=11) for seed in (1, 2)]
    eventually(lambda: len(marks(tmp_path, "waiting")) == 2)
    gate.unlink()
    for seed, job in zip((1, 2), jobs, strict=True):
        assert job.result(PATIENCE) == pytest.approx(expected_sums(seed))
    eventually(lambda: [len(completed(up, run)) for run in up.prefect.runs(tmp_path.name)] == [14, 14])


def assert_fails(up, model, message, **options):
    with pytest.raises(UserError, match=message):
        train(up.folder / "tickets.csv", model, labels="tags", **options)
    run = up.prefect.runs("train")[0]
    assert run["state_type"] == "FAILED" and message in run["state"]["message"]


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler(up, earlier_model, listens):
    with socket.socket() as nobody, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        nobody.bind(("127.0.0.1", 0))
        if listens:
            nobody.listen()
        address = f"tcp://127.0.0.1:{nobody.getsockname()[1]}"
        assert_fails(up, earlier_model, f"Cannot reach a Dask scheduler at {address}", cluster=address)


@pytest.fixture
def bare_scheduler(tmp_path):
    with start_scheduler(tmp_path) as started:
        yield started


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_scheduler(up, earlier_model, bare_scheduler, background, caplog, how):
    scheduler, address = bare_scheduler
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        job = background(
            assert_fails, up, earlier_model, "Lost the Dask scheduler", method="llsf", cluster=address
        )
        eventually(lambda: "Waiting for workers" in caplog.text or job.done())
        scheduler.popen.send_signal(how)
        job.result(PATIENCE)


def test_workers_that_never_come_or_lack_labelweave(up, earlier_model, bare_scheduler, tmp_path, monkeypatch):
    _, address = bare_scheduler
    with monkeypatch.context() as patch:
        patch.setenv("LABELWEAVE_WORKER_WAIT_SECONDS", "1")
        assert_fails(up, earlier_model, "has had no workers", method="llsf", cluster=address)

    without = "import sys; sys.modules['labelweave'] = None; from dask.__main__ import main; main()"
    options = ["--name", "bare", "--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-c", without, "worker", address, *options, "--local-directory", tmp_path]
    with Process(command, tmp_path / "worker-log") as worker:
        worker.wait_for_line("Registered to")
        assert_fails(up, earlier_model, "has no usable labelweave", method="llsf", cluster=address)
    run = up.prefect.runs("train")[0]
    assert "Worker bare at" in run["state"]["message"] and not up.prefect.of_run("task_runs", run)


def test_a_task_that_keeps_exhausting_memory(up, earlier_model):
    settings = {"estimator": Greedy()}
    assert_fails(up, earlier_model, "running out of memory", method="labelpowerset", settings=settings)
    run = up.prefect.runs("train")[0]
    eventually(lambda: "FAILED" in {task["state_type"] for task in up.prefect.of_run("task_runs", run)})


def test_a_full_disk(up, earlier_model, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("A small disk of the test's own needs a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    script = """disk=$1 model=$2; shift 2
        mount -t tmpfs -o size=256k tmpfs "$disk" && cp "$model" "$disk/m" || exit 99
        cat /dev/zero > "$disk/filler" 2> /dev/null
        "$@"; status=$?
        cmp "$model" "$disk/m" && ls -A "$disk" && exit $status"""
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh", disk, earlier_model]
    words = ["train", "tickets.csv", "--labels", "tags", "--method", "llsf", "--out", disk / "m"]
    done = up.labelweave(*words, prefix=prefix, status=2)
    assert done.stdout.split() == ["filler", "m"]
    run = up.prefect.runs("train")[0]
    assert run["state_type"] == "FAILED"
    for message in (done.stderr, run["state"]["message"]):
        assert "disk is full" in message.lower() or "no space left" in message.lower()
