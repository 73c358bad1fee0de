import pytest

from labelweave.core import memory
from labelweave.core.errors import UserError


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def test_a_limit_above_the_own_control_group_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/jobs/step",
        "sys/fs/cgroup/jobs/step/memory.max": "max",
        "sys/fs/cgroup/jobs/memory.max": 2000,
        "sys/fs/cgroup/other/memory.max": 1,
    }
    assert memory.cgroup_limits(write(tmp_path, files)) == [2000]


def test_a_container_of_the_first_version_sees_its_limit_at_the_root(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 3000,
    }
    assert memory.cgroup_limits(write(tmp_path, files)) == [3000]
    assert memory.cgroup_limits(tmp_path / "another system") == []


def test_the_refusal_names_the_smallest_limit(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [400_000_000])
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    memory.require_memory(3e8, "This", "")
    with pytest.raises(UserError, match=r"this container has 0\.4 GB"):
        memory.require_memory(3.3e8, "This", "")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert memory.memory_limit() == (200 * 2**20, "this Slurm job")
