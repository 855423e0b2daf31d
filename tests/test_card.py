"""What only a GPU can show."""

import dataclasses
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.engine import context, stages

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="it needs a GPU")

GIGABYTE = 10**9


def command(text, place, **variables):
    arguments = [sys.executable, "-m", "rcjax", *text.split(), "--json", "--out", place]
    own = os.environ | {"RCJAX_CACHE": "off", "JAX_ENABLE_COMPILATION_CACHE": "false"} | variables
    return subprocess.Popen(arguments, env=own, stdout=subprocess.PIPE)


def test_a_seed_repeats_in_another_process_that_compiles_anew(tmp_path):
    text = "train hopper --preset quick --expert-steps 20000"
    for run in [command(text, tmp_path / name) for name in "ab"]:
        assert json.loads(run.communicate()[0])
    first, second = (jax.tree.leaves(rcjax.load_policy(tmp_path / x).weights) for x in "ab")
    assert first
    assert [np.asarray(x).tobytes() for x in first] == [np.asarray(x).tobytes() for x in second]


@dataclasses.dataclass(frozen=True)
class Hoard:
    """Holds a gigabyte while it steps."""

    def init(self, cell):
        return cell

    def step(self, cell, state, index):
        return state + 1, jnp.cumsum(jnp.full(GIGABYTE // 4, state))[index + 1]


def test_a_block_that_the_gpu_cannot_hold_is_narrowed():
    cells = [*map(float, range(jax.devices()[0].memory_stats()["bytes_limit"] // GIGABYTE))]
    with context.changed(ram=10**6 * GIGABYTE):
        outcomes = stages.run(Hoard(), cells * 2, steps=2, chunks=1, label="")
    assert [each.reports[0] for each in outcomes] == [3 * (cell + 1) for cell in cells * 2]


@pytest.mark.parametrize("robot", ["walker2d,solver=fast", "ant"])
def test_a_robots_default_physics_agrees_with_the_c_engine(robot):
    assert rcjax.check(robot).passed


def test_gymnasium_runs_where_jax_is_told_to_use_the_gpu_alone(tmp_path):
    text = "train gym/CartPole-v1 --preset quick --expert-steps 20000"
    run = command(text, tmp_path, JAX_PLATFORMS="cuda")
    assert json.loads(run.communicate()[0])["return"] > 30  # random actions return 22
