"""Refusing work that cannot fit in memory, before it starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from labelweave.core.errors import UserError

# Any process that runs at all has room for this, and asking the system is slow beside a small fit.
_NEGLIGIBLE_BYTES = 2**23


def require_memory(needed_bytes: float, what: str, alternative: str) -> None:
    if needed_bytes < _NEGLIGIBLE_BYTES:
        return
    total, holder = memory_limit()
    if needed_bytes > 0.8 * total:
        raise UserError(
            f"{what} needs about {needed_bytes / 1e9:,.1f} GB of memory, and {holder} has "
            f"{total / 1e9:,.1f} GB. {alternative}"
        )


def memory_limit() -> tuple[int, str]:
    """The bytes that this process may use, and what sets that limit."""
    limits = [
        (psutil.virtual_memory().total, "this machine"),
        *((limit, "this Slurm job") for limit in _slurm_limits()),
        *((limit, "this container") for limit in cgroup_limits()),
    ]
    return min(limits, key=lambda limit: limit[0])


@cache
def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control groups and of those above them, in either version of cgroups."""
    limits, mounts = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, name = (
                (mounts / "memory", "memory.limit_in_bytes") if controllers else (mounts, "memory.max")
            )
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                # A container sees only some of these folders, and "max" means no limit.
                with suppress(OSError, ValueError):
                    limits.append(int((mount / folder / name).read_text()))
    return limits


def _slurm_limits() -> Iterator[int]:
    """Slurm counts in mebibytes, and 0 stands for all of a node's memory."""

    def number(name: str) -> int:
        value = os.environ.get(f"SLURM_{name}", "")
        return int(value) if value.isdecimal() else 0

    if mebibytes := number("MEM_PER_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE"):
        yield mebibytes * 2**20
