import os
import stat
import subprocess
import sys

import fsspec

from labelweave.data.io import files
from labelweave.data.io.files import atomic_path
from tests.servers import ROOT

WRITER = """
import sys
from labelweave.data.io.files import atomic_path
with atomic_path(sys.argv[1]) as partial:
    partial.write_text("half")
    print(flush=True)
    input()
"""


def write(path, **options):
    with atomic_path(path, **options) as partial:
        partial.write_text("whole")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_partial_file_is_cleared_once_its_writer_is_dead(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as writer:
        writer.stdout.readline()
        (partial,) = tmp_path.iterdir()
        for path in (partial, *partial.iterdir()):
            os.utime(path, (0, 0))
        write(tmp_path / "b")
        assert (partial / "content").read_text() == "half"
        os.utime(partial / "content")
        writer.kill()
    write(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_write_within_a_write_spares_it(tmp_path):
    with atomic_path(tmp_path / "a") as partial:
        partial.write_text("first")
        write(tmp_path / "b")
    assert (tmp_path / "a").read_text() == "first"


def test_a_partial_file_with_no_lock_is_cleared_by_age(tmp_path):
    old, recent, users = ".0123456789ab.partial.csv", ".ba9876543210.partial.csv", "notes.partial"
    for name in (old, recent, users):
        (tmp_path / name).touch()
    for name in (old, users):
        os.utime(tmp_path / name, (0, 0))
    write(tmp_path / "a")
    assert {path.name for path in tmp_path.iterdir()} == {"a", recent, users}


def test_an_abandoned_upload_is_cleared_by_age(monkeypatch):
    store, left = fsspec.filesystem("memory"), "/uploads/m.0123456789ab.partial"
    store.pipe(left, b"half")
    write("memory://uploads/m")
    assert store.exists(left)
    monkeypatch.setattr(files, "ABANDONED_SECONDS", -1)
    write("memory://uploads/m")
    assert store.ls("/uploads", detail=False) == ["/uploads/m"]


def test_a_private_file_is_private_while_partial_and_lends_its_mode(tmp_path):
    model = tmp_path / "model"
    model.touch(mode=0o600)
    with atomic_path(model) as partial:
        assert mode(partial.parent) == 0o700
    (tmp_path / "previous").touch(mode=0o644)
    write(tmp_path / "previous", mode_of=model)
    assert mode(model) == mode(tmp_path / "previous") == 0o600
