"""Workers that differ from the job."""

import os
import pickle
import platform
import subprocess
from contextlib import ExitStack, closing

import pytest
from distributed import Client

from labelweave.core.errors import UserError
from labelweave.tasks.dask import versions
from labelweave.tasks.dask.cluster import connect
from labelweave.tasks.dask.local_cluster import embedded_cluster
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.dask import DaskRunner
from labelweave.tasks.settings import EngineSettings
from tests.servers import Process, environment, start_scheduler

OURS = {"Python": "3.11.7", "numpy": "2.4.6", "numba": "0.68.1", "labelweave": "0.1.0 (source a)"}


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({}, ""),
        ({"Python": "3.11.2", "numpy": "2.4.0"}, ""),
        ({"Python": "3.12.7"}, "has Python 3.12.7, and this job runs Python 3.11.7."),
        (
            {"numpy": "2.40.6", "numba": None},
            "has numpy 2.40.6, no usable numba, and this job runs numpy 2.4.6, numba 0.68.1.",
        ),
        (
            {"labelweave": "0.1.0 (source b)"},
            "has labelweave 0.1.0 (source b), and this job runs labelweave 0.1.0 (source a).",
        ),
    ],
)
def test_only_patch_releases_may_differ(changes, sentence):
    assert versions.incompatibility({**OURS, **changes}, OURS) == sentence


def test_the_checks_travel_without_bytecode():
    # The standard pickle refuses functions that have no importable name, which is when Dask sends bytecode.
    entry = pickle.dumps(versions.worker_entry())
    assert b"cloudpickle" not in entry + pickle.dumps(versions.labelweave_version)
    assert pickle.loads(entry)().func is versions.enter


def test_a_job_leaves_the_clusters_memory_manager_alone():
    with embedded_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        client.amm.start()
        with connect(EngineSettings(cluster=client)):
            assert client.amm.running()


def test_another_library_is_refused_before_any_task_and_a_patch_release_is_mentioned(monkeypatch, caplog):
    ours = versions.library_versions()
    patch = ".".join([*ours["scipy"].split(".")[:2], "99"])
    with embedded_cluster(1) as cluster:
        monkeypatch.setattr(versions, "_installed", lambda: {**ours, "scipy": patch})
        with connect(EngineSettings(cluster=cluster)):
            assert f"Some workers have scipy {ours['scipy']} (here {patch})" in caplog.text
        monkeypatch.setattr(versions, "_installed", lambda: {**ours, "scipy": "0.9.0"})
        with (
            pytest.raises(UserError, match=rf"Worker 1 at .* has scipy {ours['scipy']}, .* scipy 0\.9\.0"),
            connect(EngineSettings(cluster=cluster)),
        ):
            pass


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Mismatched versions")
def test_a_worker_on_another_python_is_named_and_survives(tmp_path):
    if not (python := os.environ.get("LABELWEAVE_OTHER_PYTHON")):
        pytest.skip("LABELWEAVE_OTHER_PYTHON does not name another Python that has distributed and NumPy")
    theirs = subprocess.check_output([python, "--version"], text=True).strip()
    with ExitStack() as stack:
        _, address = stack.enter_context(start_scheduler(tmp_path))
        early = stack.enter_context(connect(EngineSettings(cluster=address)))
        options = ["--name", "other", "--no-nanny", "--host", "127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        command = [python, "-m", "dask", "worker", address, *options, "--local-directory", tmp_path]
        worker = stack.enter_context(Process(command, tmp_path / "log", env=environment(tmp_path)))
        worker.wait_for_line("Registered to")

        message = f"Worker other at .* has {theirs}.*this job runs Python {platform.python_version()}"
        with pytest.raises(UserError, match=message), connect(EngineSettings(cluster=address)):
            pass
        # For a job that had begun, it is a worker that joins late.
        runner = DaskRunner(early, None, TaskProgress(), lambda handle, wait: wait())
        with closing(runner), pytest.raises(UserError, match=message):
            runner.submit("step", abs, -1).result()
        assert worker.popen.poll() is None
