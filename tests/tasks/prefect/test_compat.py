"""Prefect's internals still do what `compat` relies on."""

import inspect
from queue import Queue

import pytest

from labelweave.tasks.prefect.api import prefect_api
from tests.servers import Prefect
from tests.toy_jobs import single


@pytest.fixture
def prefect(private_home):
    with prefect_api() as api:
        pass
    return Prefect(api.url, private_home)


def test_prefect_calls_the_overridden_methods_and_logs_no_line_for_a_task(prefect, monkeypatch):
    from prefect import task_engine

    from labelweave.tasks.prefect import compat

    called = set()

    def spy(cls, name):
        method = getattr(cls, name)
        monkeypatch.setattr(cls, name, lambda *arguments: called.add(name) or method(*arguments))

    spy(compat.BriefTaskEngine, "begin_run")
    spy(compat.JsonParametersFlow, "serialize_parameters")
    assert single(abs, -1, workers=1, fresh=True) == 1
    assert called == {"begin_run", "serialize_parameters"}
    run = prefect.runs("single")[0]
    (task,) = prefect.of_run("task_runs", run)
    assert (task["state_type"], task["run_count"]) == ("COMPLETED", 1)
    assert not [line for line in prefect.of_run("logs", run) if line["task_run_id"]]
    assert all(line in inspect.getsource(task_engine) for line in compat.ROUTINE_LOG_LINES)


def test_flushing_stops_the_senders(prefect):
    with prefect_api():
        from labelweave.tasks.prefect.compat import APILogWorker, EventsWorker

        senders = [APILogWorker.instance(), EventsWorker.instance()]
        assert all(sender in EventsWorker._instances.values() for sender in senders)
        assert all(isinstance(sender._queue, Queue) for sender in senders)
    assert not any(sender in EventsWorker._instances.values() for sender in senders)
