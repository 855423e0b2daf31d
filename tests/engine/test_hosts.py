import os
import socket
import subprocess
import sys

import pytest

PROCESS = """
import sys, time
import jax
from rcjax._errors import InputError
from rcjax.engine import exchange, hosts

def refuse():
    raise InputError("the folder is taken")

hosts.join(None, None, None)
print(jax.config.values["jax_cuda_visible_devices"])
results = [bytes([cell]) * (exchange.PARCEL + 1) for cell in range(3)]
with hosts.together():
    time.sleep(float(sys.argv[1]) * hosts.rank())
    print(hosts.pooled(lambda: hosts.share(results), 3) == results)
    print(hosts.pooled(lambda: hosts.share([b"lone"]), 1))
try:
    with hosts.together():
        hosts.by_first(refuse)
except InputError as error:
    print(error)
try:
    with hosts.together():
        if hosts.rank() == 1:
            raise MemoryError("out of memory")
        hosts.by_first(bytes)
except (MemoryError, ConnectionError) as error:
    print(error)
"""


@pytest.mark.parametrize("late", [1, pytest.param(40, marks=pytest.mark.long)])
def test_slurms_tasks_wait_for_each_other_and_learn_why_one_stopped(late):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    step = {
        "JAX_PLATFORMS": "cpu",
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
        "SLURM_JOB_ID": 1,
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": 2,
        "SLURM_STEP_TASKS_PER_NODE": 2,
        "SLURM_NODEID": 0,
        "CUDA_VISIBLE_DEVICES": "4,5,6,7",
    }
    both = []
    try:
        for rank in (0, 1):
            own = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "JAX_NUM_CPU_DEVICES": 1 + rank}
            variables = {key: str(value) for key, value in {**os.environ, **step, **own}.items()}
            command = [sys.executable, "-c", PROCESS, str(late)]
            both.append(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True))
        first, second = (process.communicate(timeout=900)[0].splitlines() for process in both)
    finally:
        for process in both:
            process.kill()
    shared = ["True", "[b'lone']", "the folder is taken"]
    stopped = "process 1 has stopped (MemoryError: out of memory); repeat the command to resume"
    assert first == ["0,1", *shared, stopped]
    assert second == ["2,3", *shared, "out of memory"]
    assert [process.returncode for process in both] == [0, 0]
