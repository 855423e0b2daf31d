"""MJX's tasks on each process of a job, and where MJX's own default is Warp."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import rcjax
from rcjax.core.dynamics import separate
from rcjax.interop import mjx as libraries
from rcjax.interop.mjx import mjx

TASKS = """
from brax import envs

import rcjax
from tests.tasks.robots.test_physics import pendulum

def swing(mass=0.2):
    text = pendulum().replace('mass="0.2"', f'mass="{mass}"')
    reward = lambda state, action, params: 1 + state.qpos[0]
    return rcjax.mjcf_task(text, reward=reward, horizon=10, threshold=10.1, physics="mjx")

def own_brax():
    return envs.get_environment("inverted_pendulum", backend="mjx")
"""
SWEEP = """
task1 = "tasks.py:swing"
task2 = "tasks.py:swing"
encoder = "affine"
decoder = "affine"
method = "paper"
learner = "ppo"
preset = "quick"
iterations = 4
expert_steps = 2000
seeds = 3
alphas = [1]
[vary.task1]
mass = [0.3]
"""
STEP = """
import sys
import jax, numpy as np, rcjax
from rcjax.core.dynamics import separate

jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), heartbeat_timeout_seconds=1500)
for name in sys.argv[3:]:
    task, key = rcjax.make_task(name), jax.random.key(0)
    dynamics, params = separate(task)
    action = np.ones(task.action_space.shape, "f" if task.action_space.shape else "i")
    seen = dynamics.step(key, dynamics.reset(key, params)[0], action, params)[1]
    print("stepped", dynamics.fingerprint, seen.tolist())
"""


def in_two_processes(arguments, folder):
    """The output of each. `arguments` takes the first one's address, and a rank."""
    (folder / "tasks.py").write_text(TASKS)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    own = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    variables = {**os.environ, **own, "PYTHONPATH": str(Path(__file__).parents[3])}
    options = {"env": variables, "cwd": folder, "stdout": subprocess.PIPE, "text": True}
    both = [
        subprocess.Popen([sys.executable, *arguments(address, str(i))], **options) for i in (0, 1)
    ]
    try:
        outputs = [process.communicate(timeout=1500)[0] for process in both]
    finally:
        for process in both:
            process.kill()
    assert [process.returncode for process in both] == [0, 0]
    return outputs


@pytest.mark.long
def test_every_kind_of_task_is_the_same_on_a_second_process(tmp_path):
    # The user's own function goes first, before rcjax has had any reason to import MJX.
    names = ["tasks.py:own_brax", "tasks.py:swing", "cartpole-up,physics=mjx"]
    names += ["inverted-pendulum,physics=mjx", "brax/inverted_pendulum"]
    names += ["playground/CartpoleBalance", "playground/CartpoleBalance,impl=warp"]
    names += ["inverted-pendulum,physics=warp"]
    outputs = in_two_processes(lambda *job: ["-c", STEP, *job, *names], tmp_path)
    first, second = ([line for line in each.splitlines() if "stepped" in line] for each in outputs)
    assert len(first) == len(names)
    assert first == second


@pytest.mark.long
def test_a_sweep_on_two_processes_gives_the_cells_of_one(tmp_path):
    (tmp_path / "sweep.toml").write_text(SWEEP)

    def command(address, rank):
        job = f"--coordinator={address}", "--processes=2", f"--process={rank}"
        return ["-m", "rcjax", "sweep", "sweep.toml", "--out=shared", "--json", *job]

    answer = json.loads(in_two_processes(command, tmp_path)[0])
    assert answer["machines"][0]["processes"] == 2
    alone = rcjax.sweep(tmp_path / "sweep.toml", out=tmp_path / "alone").to_dataframe()
    assert len(alone) == 3
    pd.testing.assert_frame_equal(
        rcjax.load(tmp_path / "shared").to_dataframe(), alone, check_exact=True
    )


@pytest.fixture
def warp_by_default(monkeypatch):
    """MJX heeds the variable only on a GPU, so it is told that it has one."""
    monkeypatch.setenv("MJX_GPU_DEFAULT_WARP", "true")
    monkeypatch.setattr(libraries.mjx_io, "_is_cuda_gpu_device", lambda device: True)


@pytest.mark.parametrize(
    "name",
    [
        "inverted-pendulum,physics=mjx",
        pytest.param("brax/inverted_pendulum", marks=pytest.mark.long),
        pytest.param("playground/CartpoleBalance,impl=jax", marks=pytest.mark.long),
    ],
)
def test_a_task_stays_in_mjxs_jax_and_the_users_own_models_do_not(name, warp_by_default):
    dynamics, params = separate(rcjax.make_task(name))
    key, action = jax.random.key(0), np.zeros(1, "f")
    traced = dynamics.step.trace(
        key, jax.eval_shape(dynamics.reset, key, params)[0], action, params
    )
    assert "ffi_call" not in str(traced.jaxpr)
    assert libraries.mjx_io._resolve_impl_and_device(None)[0] == mjx.Impl.WARP
    assert libraries.mjx_io._resolve_impl_and_device.__module__ == libraries.mjx_io.__name__
