"""How other commands find a running `labelweave up`."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import psutil
from filelock import FileLock, Timeout

from labelweave.core.errors import UserError
from labelweave.tasks.processes.home import private_file, private_folder


@dataclass(frozen=True)
class Service:
    api: str
    scheduler: str
    tls: str | None
    dashboard: str | None
    pid: int

    @property
    def ui(self) -> str:
        return self.api.removesuffix("/api")


def running_service() -> Service | None:
    folder = private_folder()
    try:
        service = Service(**json.loads((folder / "up.json").read_bytes()))
    except FileNotFoundError:
        return None
    # The system releases the lock when its process ends, so a free lock means a stale file.
    try:
        with FileLock(folder / "up.lock", timeout=0):
            return None
    except Timeout:
        return service if psutil.pid_exists(service.pid) else None


@contextmanager
def sole_service() -> Iterator[None]:
    """Holds the lock that allows only one `labelweave up` for each home."""
    folder = private_folder()
    try:
        lock = FileLock(folder / "up.lock", timeout=1).acquire()
    except Timeout:
        where = f" at {service.ui}" if (service := running_service()) else ""
        raise UserError(f"`labelweave up` is already running{where}.") from None
    with lock:
        (folder / "up.json").unlink(missing_ok=True)
        yield


@contextmanager
def announcing(service: Service) -> Iterator[None]:
    """Writes the addresses to `up.json`, for the length of the context."""
    path = private_folder() / "up.json"
    with private_file(path) as file:
        file.write(json.dumps(asdict(service)).encode())
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def password() -> str:
    """`admin:PASSWORD` for labelweave's Prefect server, made on first use."""
    path = private_folder() / "password"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or not path.read_text().strip():
            with private_file(path) as file:
                file.write(f"admin:{secrets.token_urlsafe(24)}\n".encode())
        return path.read_text().strip()
