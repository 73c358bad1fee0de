import pytest

from tests.servers import Up, write_tickets


@pytest.fixture(scope="session")
def shared_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    write_tickets(folder / "tickets.csv")
    with Up(folder / "home", folder, "--workers", "2", "--memory-limit", "1200MB", "--dashboard") as up:
        yield up


@pytest.fixture
def up(shared_up, monkeypatch):
    """One `labelweave up` for many tests. Jobs in this process find it too."""
    monkeypatch.setenv("LABELWEAVE_HOME", str(shared_up.home))
    return shared_up


@pytest.fixture
def gate(tmp_path):
    """While this file exists, the later steps of `sums` wait."""
    (path := tmp_path / "gate").touch()
    yield path
    path.unlink(missing_ok=True)
