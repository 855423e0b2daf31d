"""Uses an installed rcjax, so that each of its dependencies does some real work."""

import importlib
import json
import pkgutil
import runpy
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import jax
import numpy as np
import onnx.parser
import pandas as pd
from flax import nnx

import rcjax
from rcjax.engine import limits
from rcjax.representation.logs import files

documented = runpy.run_path(Path(__file__).parents[1] / "tests/documented.py")

COMMAND = Path(sys.executable).with_name("rcjax")
MAIN_JOB = [COMMAND, "compare", "cartpole-up", "cartpole-down", "--out=run", "--json"]
SLIDER = """
<mujoco><worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/>
</body></worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>
"""
POLICY = """
<ir_version: 8, opset_import: ["" : 17]>
policy (float[N, 2] seen) => (float[N, 1] action) { action = ReduceMean<axes = [1]>(seen) }
"""


def kill_and_resume_the_main_job() -> None:
    with subprocess.Popen([*MAIN_JOB, "--checkpoint-every=0"]) as process:
        while not any(Path("run/work/checkpoints").glob("*")):
            assert process.poll() is None, "it ended without a checkpoint"
            time.sleep(0.005)
        process.kill()
    done = subprocess.run(MAIN_JOB, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "resuming" in done.stderr, done.stderr
    answer = json.loads(done.stdout)
    print(sys.version.split()[0], answer["machine"]["jax"], answer["complexity"], answer["seconds"])
    assert Path("run/report.html").stat().st_size
    assert answer["verdict"] == "does-not-reduce"
    # The best constant action lasts about 49 of 200 steps.
    assert abs(answer["complexity"] - 0.753) < 0.01
    assert answer["machine"]["devices"] == limits.cores(), "it left some cores idle"


def balance_the_pole_by_an_nnx_module() -> None:
    module, key = nnx.Linear(4, 3, rngs=nnx.Rngs(0)), jax.random.key(0)
    game = rcjax.Game("cartpole-up", "cartpole-down", policy=module, progress=False)
    before = game.init(key, 1.0)
    after, _ = game.step(key, before)
    moved = jax.tree.map(lambda old, new: abs(new - old).max(), before.policy, after.policy)
    assert min(jax.tree.leaves(moved)) > 0

    module.kernel[...] = np.outer([0.1, 0.5, 5, 1], [0, -1, 1]).astype(np.float32)
    assert rcjax.evaluate(module, "cartpole-up", key, episodes=4).min() == 200


def spread_the_game_over_devices_as_the_docs_do() -> None:
    blocks = (documented["block"]("game.md", words) for words in ("def play(", "jax.shard_map("))
    code = "".join(blocks)
    assert "(key, 1000)" in code
    gaps = documented["run"](code.replace("(key, 1000)", "(key, 3)"))["scores"].gap
    assert len(gaps.devices()) == 2
    assert np.isfinite(gaps).all()


def step_gymnasiums_hopper() -> None:
    task, plain = rcjax.make_task("gym/Hopper-v5"), gymnasium.make("Hopper-v5")
    key, action = jax.random.key(0), np.float32([0.5, -0.5, 1])
    state, _ = task.reset(key, task.params)
    plain.reset(seed=int(state.seed))
    seen = task.step(key, state, action, task.params)[1]
    np.testing.assert_allclose(seen, plain.step(action)[0], atol=1e-5)


def steer_a_model_by_an_onnx_policy() -> None:
    onnx.save(onnx.parser.parse_model(POLICY), "policy.onnx")
    for physics in ("c", "mjx"):
        task = rcjax.mjcf_task(SLIDER, reward=lambda *_: 0.0, horizon=5, physics=physics)
        key = jax.random.key(0)
        state, before = jax.jit(task.reset)(key, task.params)
        action = rcjax.import_policy("policy.onnx", task)(np.array([0.75, 0.25]))
        after = jax.jit(task.step)(key, state, action, task.params)[1]
        assert abs(after[1] - before[1] - 0.001) < 1e-6, physics  # 0.5 N on 1 kg for 2 ms


def read_logs() -> None:
    seen, action = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"obs": seen, "action": action, "next_obs": seen + action, "reward": seen})
    table["episode"] = table.index // 10
    table.to_csv("log.csv", index=False)
    table.to_parquet("log.parquet")
    first, second = (files.read(name, {}, 0.99) for name in ("log.csv", "log.parquet"))
    np.testing.assert_allclose(first.observations, second.observations)


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)  # the main job, in its own process, has the default
    for module in pkgutil.walk_packages(rcjax.__path__, "rcjax."):
        importlib.import_module(module.name)
    steer_a_model_by_an_onnx_policy()
    read_logs()
    balance_the_pole_by_an_nnx_module()
    spread_the_game_over_devices_as_the_docs_do()
    step_gymnasiums_hopper()
    kill_and_resume_the_main_job()
