"""The logs of server processes."""

import pytest

from labelweave.core.errors import UserError
from labelweave.tasks.processes import children
from labelweave.tasks.processes.children import Child


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def start(source):
        (tmp_path / f"{tmp_path.name}.py").write_text(f"import sys\n{source}")
        return Child("The toy", tmp_path.name, [], {})

    return start


def test_a_log_is_rotated_while_its_process_writes_on(start, monkeypatch):
    monkeypatch.setattr(children, "MOST_LOG_BYTES", 50)
    child = start(
        "sys.stderr.write('x' * 60 + '\\n'); print('ready', flush=True); sys.stdin.read(); exit('later')"
    )
    child.wait_until_ready()
    child.rotate_log()
    child.stop()
    child.rotate_log()
    assert child.log.with_suffix(".old").read_text() == "x" * 60 + "\n"
    assert child.log.read_text() == "later\n"


def test_a_failed_start_names_its_own_error(start):
    with pytest.raises(UserError, match="The toy did not start: ValueError: no such port Its log"):
        start("exit('ValueError: no such port\\nApplication startup failed.')").wait_until_ready()
    with pytest.raises(UserError, match="The toy did not start: Out of luck"):
        start("exit('Out of luck')").wait_until_ready()


def test_a_child_waits_for_its_parent_elsewhere_than_on_standard_input(start):
    """On Windows, an import hangs while another thread waits on a piped standard input."""
    child = start(f"""
import threading
from {children.__name__} import attach_to_parent
stopped = threading.Event()
ready = attach_to_parent(stopped.set)
print("noise", flush=True)
ready(repr(sys.stdin.read()))
stopped.wait()
import os; os._exit(0)""")
    assert child.wait_until_ready() == "''" and child.alive
    child.stop()
    assert child.log.read_text() == "noise\n"
