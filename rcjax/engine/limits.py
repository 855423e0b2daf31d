"""The cores and RAM that this process may use: the machine's, or a container's or job's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

# Where Linux lists a process's cgroups, and where it shows their limits.
_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    """A quota of part of a core counts as a whole one."""
    has_affinity = hasattr(os, "sched_getaffinity")
    usable = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    quotas = _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([usable, *(math.ceil(quota / period) for quota, period in quotas)])


def ram() -> int:
    """In bytes, without swap. Never what happens to be free."""
    sizes = _limits("memory", "memory.max", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(size for [size] in sizes)])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that has them. Names differ between versions."""
    for group in _groups(controller):
        words = [word for name in names for word in _read(group / name).split()]
        if words and all(map(str.isdecimal, words)):  # no limit is written as max or -1
            yield [*map(int, words)]


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, since Slurm limits the job and not its steps.

    A container may see its own group as the root, under whatever name is listed.
    """
    for line in _read(_MEMBERSHIPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            yield from (_GROUPS / controllers / each for each in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
