import os

import psutil
import pytest

from rcjax.engine import limits

WHOLE = psutil.virtual_memory().total
LIMIT = 300 * 2**20


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        pytest.param(
            "0::/", {"cpu.max": "250000 100000", "memory.max": LIMIT}, (3, LIMIT), id="docker"
        ),
        pytest.param(
            "0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (64, WHOLE), id="unlimited"
        ),
        pytest.param(
            "0::/job_7/step_0/task_0",
            {
                "job_7/memory.max": LIMIT,
                "job_7/step_0/memory.max": 2 * LIMIT,
                "job_7/step_0/task_0/memory.max": "max",
                "job_8/memory.max": 1,
            },
            (64, LIMIT),
            id="slurm",
        ),
        pytest.param(
            "4:memory:/docker/f00\n2:cpu,cpuacct:/docker/f00\n1:cpuset:/\n0::/",
            {
                "memory/memory.limit_in_bytes": LIMIT,
                "cpu,cpuacct/cpu.cfs_quota_us": 50000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            (1, LIMIT),
            id="version 1",
        ),
        pytest.param(
            "4:memory:/\n2:cpu:/",
            {
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
            },
            (64, WHOLE),
            id="version 1, unlimited",
        ),
    ],
)
def test_a_control_groups_limits_hold(memberships, files, expected, tmp_path, monkeypatch):
    for name, text in {"listed": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "listed")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (limits.cores(), limits.ram()) == expected


def test_a_system_without_groups_or_affinity_gives_the_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "absent")
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert (limits.cores(), limits.ram()) == (os.cpu_count(), WHOLE)
