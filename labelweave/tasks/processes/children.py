"""Server processes that never outlive the process that started them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread, Timer

import psutil

from labelweave.tasks.errors import EngineError
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.redaction import redact

SECONDS_TO_START = 300
SECONDS_TO_STOP = 20
MOST_LOG_BYTES = 10e6


def prefect_variables(settings: Mapping[str, str]) -> dict[str, str]:
    return {f"PREFECT_{name}": value for name, value in settings.items()}


class Child:
    """Runs `python -m module`, with `variables` in its environment, and no other `PREFECT_` ones.

    The module prints one line when it is ready, and stops when its standard input closes.
    """

    def __init__(self, title: str, module: str, arguments: list[str], variables: Mapping[str, str]) -> None:
        self.title = title
        self.log = private_folder("logs") / f"{module.rpartition('.')[2]}.log"
        self.rotate_log()
        # It must find this labelweave, also where only this process's search path leads to it.
        start = f"import runpy, sys; sys.path[:] = {[str(Path(p).absolute()) for p in sys.path]!r}; "
        start += f"runpy.run_module({module!r}, run_name='__main__')"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= {**variables, "DO_NOT_TRACK": "1", "LABELWEAVE_HOME": str(private_folder())}
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-c", start, module, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                cwd=private_folder("prefect-server"),
                # Ctrl-C is for the parent, which still needs its server to record the end of the run.
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> str:
        assert self._process.stdout is not None
        limit = Timer(SECONDS_TO_START, self._process.kill)
        limit.start()
        try:
            line = self._process.stdout.readline().decode().strip()
        finally:
            limit.cancel()
        if not line:
            self.stop()
            raise EngineError(f"{self.title} did not start: {self._cause()} Its log is {self.log}.")
        return line

    def _cause(self) -> str:
        text = self.log.read_bytes()[self._log_start :].decode(errors="replace").strip()
        errors = re.findall(r"^[\w.]+(?:Error|Exception|error): .*", text, re.MULTILINE)
        return redact(errors[0] if errors else text.rpartition("\n")[2])

    def rotate_log(self) -> None:
        """Moves a long log's text to the `.old` file. It is emptied in place, as children hold it open."""
        with suppress(OSError):  # There is no log yet, or no room for the copy.
            if self.log.stat().st_size > MOST_LOG_BYTES:
                shutil.copyfile(self.log, self.log.with_suffix(".old"))
                os.truncate(self.log, 0)

    def stop(self) -> None:
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.close()
        try:
            self._process.wait(SECONDS_TO_STOP + 5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()


def detach_standard_streams() -> tuple[int, int]:
    """In a child: moves the pipes from and to its parent off standard input and output, and returns them.

    Printing then cannot corrupt a reply. On Windows, imports hang while a thread waits on standard input.
    """
    pipes = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def attach_to_parent(stop: Callable[[], None]) -> Callable[[str], None]:
    """In a child: calls `stop` when the parent ends. Returns a function that reports readiness."""
    from_parent, to_parent = detach_standard_streams()

    def watch() -> None:
        os.read(from_parent, 1)
        Timer(SECONDS_TO_STOP, exit_with_descendants, [1]).start()
        stop()

    def ready(line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(to_parent, f"{line}\n".encode())

    Thread(target=watch, daemon=True).start()
    return ready


def exit_with_descendants(status: int) -> None:
    """End this process and all that it started, without the slow unloading of modules."""
    for descendant in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
    sys.stderr.flush()
    os._exit(status)
