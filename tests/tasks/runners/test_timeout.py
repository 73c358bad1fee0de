import os
import sys
import time

import psutil
import pytest
from numba.core import compiler_lock

from labelweave.tasks.runners.timeout import attempt, end_idle_children


@pytest.fixture(autouse=True)
def no_child_left():
    yield
    end_idle_children()


def test_a_failure_comes_back_as_a_value():
    assert attempt(None, divmod, 7, 2).value == (3, 1)
    assert attempt(None, divmod, 7, 0).error.startswith("ZeroDivisionError")


def test_a_child_serves_many_calls_until_one_overruns_or_dies():
    child = attempt(60, os.getpid).value
    assert child != os.getpid()
    assert attempt(60, print, "noise on standard output").error is None
    assert attempt(60, divmod, 7, 0).error.startswith("ZeroDivisionError")
    assert attempt(60, lambda: sys.stdin.read()).value == ""  # The pipe from the parent is elsewhere.
    assert attempt(60, int, "11", base=2).value == 3
    assert attempt(60, lambda: os.getpid()).value == child

    overrun = attempt(0.1, time.sleep, 600)
    assert overrun.timed_out and "0.1 s" in overrun.error
    assert not psutil.pid_exists(child)

    died = attempt(60, os._exit, 9)
    assert "exit status 9" in died.error and not died.timed_out


def test_compiling_is_off_the_clock():
    def compiles_for_long():
        with compiler_lock.global_compiler_lock:
            time.sleep(1.5)

    outcome = attempt(1, compiles_for_long)
    assert outcome.error is None and outcome.seconds < 1
