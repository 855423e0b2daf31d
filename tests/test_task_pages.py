"""The examples in the pages about tasks, taken from those pages."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest

import rcjax

DOCS = Path(__file__).parents[1] / "docs"
# On a CPU, Warp is too slow for whole episodes.
SHORT_WALK = "from rcjax import cli; from rcjax.tasks import robots as w; w.HORIZON = 2; cli.main()"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for page in ("gymnasium.md", "own-task.md", "robots.md"):
        for block in blocks(page, "(?:python|xml)"):
            if named := re.match(r"(?:#|<!--) (\w+\.(?:py|xml))", block):
                (tmp_path / named[1]).write_text(block)
    monkeypatch.chdir(tmp_path)


def test_the_rig_has_a_turned_sensor_and_a_reversed_motor():
    task, plain = (
        rcjax.make_task("rig.py:make,angle=3.141592653589793"),
        gymnasium.make("Pendulum-v1"),
    )
    state, _ = task.reset(key := jax.random.key(0), task.params)
    plain.reset(seed=int(state.seed))
    seen = task.step(key, state, np.float32([1]), task.params)[1]
    np.testing.assert_allclose(seen, plain.step([-1.0])[0] * [-1, -1, 1], atol=1e-6)


def test_the_point_passes_the_check():
    assert rcjax.check("point.py:make,wind=0.3").passed


def commands():
    lines = (
        line
        for page in ("tasks.md", "own-task.md", "robots.md")
        for b in blocks(page, "sh")
        for line in b.splitlines()
    )
    return [line for line in lines if line.startswith("rcjax") and "TASK" not in line]


@pytest.mark.long
@pytest.mark.parametrize("line", commands())
def test_each_command_runs(line):
    words = shlex.split(line, comments=True)
    brief = ["--preset=quick", "--expert-steps=4096", "--iterations=1", "--seeds=1"]
    brief *= words[1] in ("compare", "order")
    command = [sys.executable, "-c", SHORT_WALK, *words[1:], *brief]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_model_gives_its_indices_and_its_keyframe():
    import mujoco

    model = Path("arm.xml").read_text()
    home = '<keyframe><key name="home" qpos="1"/></keyframe></mujoco>'
    Path("go2.xml").write_text(model.replace("</mujoco>", home))
    names = {"mujoco": mujoco, "rcjax": rcjax, "jnp": jax.numpy, "reward": lambda *_: 0.0}
    for block in blocks("robots.md", "python"):
        exec(block, names)
    assert rcjax.check(names["task"]).passed
