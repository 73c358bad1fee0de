import errno
import inspect
import subprocess
import sys

import pytest

from labelweave.core.errors import UserError
from labelweave.core.runner import running
from labelweave.flows.job import job
from labelweave.tasks.runners.timeout import attempt
from tests import toy_jobs
from tests.servers import environment
from tests.toy_jobs import expected_sums, marks, single, sums


def test_a_rerun_computes_only_what_is_missing(tmp_path):
    for _ in range(2):
        assert sums(str(tmp_path), direct=True) == pytest.approx(expected_sums())
    assert len(marks(tmp_path, "done")) == 12
    assert sums(str(tmp_path), seed=1, direct=True) == pytest.approx(expected_sums(1))
    assert len(marks(tmp_path, "done")) == 24
    sums(str(tmp_path), direct=True, fresh=True)
    assert len(marks(tmp_path, "done")) == 36


def test_new_code_gets_no_old_result(tmp_path, monkeypatch):
    sums(str(tmp_path), direct=True)
    monkeypatch.setattr("labelweave.tasks.runners.base.code_version", lambda: "newer")
    sums(str(tmp_path), direct=True)
    assert len(marks(tmp_path, "done")) == 24


def fail_while_gated(folder):
    if (folder / "gate").exists():
        raise RuntimeError("not yet")


def slow_verdict(outcome, folder):
    X = toy_jobs.numbers()
    toy_jobs.column_sum(0, X, X, folder, 1)
    return outcome.error


def test_what_follows_from_a_failed_attempt_is_not_kept(tmp_path):
    @job
    def verdict():
        with running() as runner:
            outcome = runner.submit("try", attempt, None, fail_while_gated, tmp_path)
            return runner.submit("judge", slow_verdict, outcome, tmp_path).result()

    (tmp_path / "gate").touch()
    assert verdict(direct=True) == "RuntimeError: not yet"
    (tmp_path / "gate").unlink()
    assert verdict(direct=True) is None


def test_a_job_inside_a_job_shares_its_runner():
    @job
    def inner():
        with running() as runner:
            return runner

    @job
    def outer():
        with running() as runner:
            return inner() is runner, runner.slots

    assert outer(direct=True, workers=3) == (True, 3)


def test_direct_loads_neither_engine(private_home):
    program = (
        "import sys; from tests.toy_jobs import single; assert single(abs, -1, direct=True) == 1;"
        "print([name for name in ('prefect', 'dask', 'distributed') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", program], env=environment(private_home), capture_output=True)
    assert (done.stdout, done.stderr) == (b"[]\n", b"")


@pytest.mark.parametrize(
    "settings",
    [{"workers": 0}, {"direct": True, "cluster": "a:1"}, {"workers": 2, "cluster": "a:1"}, {"tls": "."}],
)
def test_contradictory_settings_are_refused(settings):
    with pytest.raises(UserError, match="--"):
        single(abs, -1, **settings)


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("error", "message"),
    [(MemoryError(), "out of memory"), (OSError(errno.ENOSPC, "", "m"), "disk is full at m")],
)
def test_shortages_are_explained(error, message):
    with pytest.raises(UserError, match=message):
        single(throw, error, direct=True)


def test_a_call_can_be_bound_without_running(tmp_path):
    call = sums.bind(str(tmp_path), seed=4, workers=3)
    assert (call.job, call.settings.workers) == (sums, 3)
    assert call.given.arguments == {"folder": str(tmp_path), "seed": 4}
    assert not marks(tmp_path, "done")
    assert {"folder", "direct", "cluster"} <= set(inspect.signature(sums).parameters)


def test_a_job_is_validated_when_direct_and_inside_another():
    def refuse(number):
        raise UserError(f"not {number}")

    inner = job(check=refuse)(lambda number=7: number)
    for flow in (inner, job(lambda: inner())):
        with pytest.raises(UserError, match="not 7"):
            flow(direct=True)
