import os
import stat

import numpy as np
import pytest

from labelweave.core.errors import UserError
from labelweave.tasks.runners.checkpoints import MISSING, Checkpoints


def test_a_result_comes_back_from_a_private_file(tmp_path):
    value = {"weights": np.asfortranarray(np.arange(6e4).reshape(2, -1)), "name": "é"}
    Checkpoints(tmp_path, 1e9).save("key", value, seconds=1)
    loaded = Checkpoints(tmp_path, 1e9).load("key")
    np.testing.assert_array_equal(loaded["weights"], value["weights"])
    assert loaded["weights"].flags.writeable and loaded["name"] == "é"
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600]
    assert Checkpoints(tmp_path, 1e9, reuse=False).load("key") is MISSING


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:500] + b"\xff" + b[501:]])
def test_a_damaged_checkpoint_counts_as_missing(tmp_path, damage):
    store = Checkpoints(tmp_path, 1e9)
    store.save("key", np.zeros(1000), seconds=1)
    (tmp_path / "key").write_bytes(damage((tmp_path / "key").read_bytes()))
    assert store.load("key") is MISSING


def test_cheap_huge_and_unpicklable_results_are_not_written(tmp_path):
    store = Checkpoints(tmp_path, 1e9)
    store.save("cheap", 1, seconds=0.001)
    store.save("huge", np.zeros(1_000_000), seconds=0.1)
    store.save("local", lambda: 1, seconds=10)
    store.save("worth-it", np.zeros(1_000_000), seconds=10)
    assert [path.name for path in tmp_path.iterdir()] == ["worth-it"]


def test_disk_use_is_bounded_and_what_is_in_use_stays(tmp_path):
    store = Checkpoints(tmp_path, 100_000)
    for number in range(40):
        store.save(f"key{number}", np.zeros(1000), seconds=1)
        os.utime(tmp_path / f"key{number}", (0, (tmp_path / f"key{number}").stat().st_mtime - 100 + number))
        assert store.load("key0") is not MISSING
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    assert store.load("key1") is MISSING and store.load("key39") is not MISSING


def test_old_checkpoints_expire(tmp_path):
    Checkpoints(tmp_path, 1e9).save("key", 1, seconds=1)
    os.utime(tmp_path / "key", (0, 0))
    assert Checkpoints(tmp_path, 1e9).load("key") is MISSING


def test_a_failed_write_only_warns(tmp_path, caplog):
    (folder := tmp_path / "gone").mkdir()
    store = Checkpoints(folder, 1e9)
    folder.rmdir()
    store.save("key", 1, seconds=1)
    assert "Could not write a checkpoint" in caplog.text


def test_the_bound_is_a_setting(monkeypatch):
    monkeypatch.setenv("LABELWEAVE_CHECKPOINT_GB", "0")
    assert Checkpoints.open() is None
    monkeypatch.setenv("LABELWEAVE_CHECKPOINT_GB", "lots")
    with pytest.raises(UserError, match="must be a number"):
        Checkpoints.open()
