"""A legged task beside the loop that its robot's makers would write, and beside bare `mj_step`.

    python benchmarks/legged.py agree deploy.yaml scene.xml policy.onnx sim.payload=5 act.delay=2
    python benchmarks/legged.py rate deploy.yaml scene.xml policy.onnx

The loop reads the files itself, works out each torque in Python, and runs the policy in
onnxruntime. It takes only each episode's start and push from rcjax. The model must have torque
motors in the order of its joints, and the contract the usual six terms without histories.
"""

import argparse
import collections
import functools
import time
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np
import onnxruntime
import yaml
from mujoco import rollout

import rcjax
from rcjax.core import episodes, seeds, trees
from rcjax.core.environment import Environment
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import unrestricted
from rcjax.core.seeds import Seed
from rcjax.engine import limits
from rcjax.estimate.learning import evaluation
from rcjax.policies import names
from rcjax.tasks.recipes import parse_options
from rcjax.tasks.robots.model import State
from rcjax.tasks.variants.sim import Pushed

AS_SHIPPED = {
    **dict.fromkeys(["sim.payload", "sim.slope", "sim.push", "act.delay"], 0),
    **dict.fromkeys(["sim.mass", "sim.friction", "sim.motor", "sim.damping"], 1),
}
COMMAND = np.array([0.5, 0, 0])


class Loop:
    def __init__(self, contract: str, scene: str, policy: str, options: dict[str, float]) -> None:
        self.options, self.model = options, mujoco.MjModel.from_xml_path(scene)
        model, file = self.model, yaml.safe_load(Path(contract).read_text())
        self.has_clock = "kps" in file
        if self.has_clock:
            self.order, self.gains = np.arange(model.nu), np.array([file["kps"], file["kds"]])
            self.pose = self.offset = np.array(file["default_angles"])
            self.scale, model.opt.timestep = file["action_scale"], file["simulation_dt"]
            keys = "ang_vel_scale", "", "cmd_scale", "dof_pos_scale", "dof_vel_scale", ""
            self.scales = [file.get(key, 1) for key in keys]
            self.substeps = file["control_decimation"]
        else:
            self.order, self.pose = file["joint_ids_map"], np.array(file["default_joint_pos"])
            self.gains = np.array([file["stiffness"], file["damping"]])
            action = file["actions"]["JointPositionAction"]
            self.scale, self.offset = np.array(action["scale"]), np.array(action["offset"])
            self.scales = [term.get("scale", 1) for term in file["observations"].values()]
            self.substeps = round(file["step_dt"] / model.opt.timestep)

        growth = np.full(model.nbody, float(options["sim.mass"]))
        growth[1] += options["sim.payload"] / model.body_mass[1]
        model.body_mass *= growth
        model.body_inertia *= growth[:, None]
        model.geom_friction[:, 0] *= options["sim.friction"]
        model.pair_friction[:, :2] *= options["sim.friction"]
        model.dof_damping *= options["sim.damping"]
        model.actuator_ctrlrange *= options["sim.motor"]
        model.jnt_actfrcrange *= options["sim.motor"]
        slope = np.radians(options["sim.slope"])
        model.opt.gravity = -9.81 * np.array([np.sin(slope), 0, np.cos(slope)])
        mujoco.mj_setConst(model, mujoco.MjData(model))

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(policy, settings)

    def episode(self, start: State, steps: int, push: tuple[int, float] = (-1, 0)) -> list[float]:
        """The return, whether it fell, its speed, and its power in every time step."""
        model, data, options = self.model, mujoco.MjData(self.model), self.options
        data.qpos, data.qvel = start.qpos, start.qvel
        (stiffness, damping), inputs = options["sim.motor"] * self.gains, self.session.get_inputs()
        memory = [np.zeros([1, *each.shape[1:]], "f4") for each in inputs[1:]]
        action, target, axes = np.zeros(model.nu), np.zeros(model.nu), np.zeros((3, 3))
        on_their_way, rows = collections.deque([action] * options["act.delay"]), []
        self.torques = []
        mujoco.mju_quat2Mat(axes.ravel(), data.qpos[3:7])
        for step in range(steps):
            joints = data.qpos[7:][self.order] - self.pose, data.qvel[6:][self.order]
            terms = data.qvel[3:6], axes.T @ model.opt.gravity / 9.81, COMMAND, *joints, action
            phase = 2 * np.pi * data.time / 0.8
            clock = [np.sin(phase), np.cos(phase)] if self.has_clock else []
            seen = np.hstack([*map(np.multiply, terms, self.scales), clock], dtype="f4")[None]
            given = dict(zip((each.name for each in inputs), [seen, *memory], strict=True))
            [action], *memory = self.session.run(None, given)

            on_their_way.append(action)
            target[self.order] = on_their_way.popleft() * self.scale + self.offset
            if step == push[0]:
                data.qvel[:2] += options["sim.push"] * np.array([np.cos(push[1]), np.sin(push[1])])
            power = 0.0
            for _ in range(self.substeps):
                data.ctrl = stiffness * (target - data.qpos[7:]) - damping * data.qvel[6:]
                self.torques.append(data.ctrl.copy())
                before = data.qvel.copy()
                mujoco.mj_step(model, data)
                power += np.abs(data.qfrc_actuator * (before + data.qvel) / 2).sum() / self.substeps

            mujoco.mju_quat2Mat(axes.ravel(), data.qpos[3:7])
            along = complex(*data.qvel[:2]) * np.exp(-1j * np.arctan2(axes[1, 0], axes[0, 0]))
            errors = abs(along - COMMAND[0]), axes[2] @ data.qvel[3:6]
            reward = 1 / 2 + np.exp(-np.square(errors) / 0.25) @ [1 / 3, 1 / 6]
            fell = data.qpos[2] < start.qpos[2] / 2 or axes[2, 2] < 0.5
            rows.append([0 if fell else reward, fell, along.real, power])
            if fell:
                break
        return [*np.sum(rows, 0)[:2], *np.mean(rows, 0)[2:]]


def in_rcjax(given: argparse.Namespace, options: dict[str, float]) -> tuple[Environment, Any]:
    """Every option is named, so that all conditions share one program."""
    name = f"{given.contract},model={given.scene},horizon={given.steps},physics={given.physics}"
    task = rcjax.make_task(name + "".join(f",{key}={value}" for key, value in options.items()))
    environment = Environment.of(task)
    ends = environment.observations, environment.actions
    return environment, unrestricted(Map(names.read(given.policy, task), {}, *ends))


@functools.partial(jax.jit, static_argnums=2)
def starts(environment: Environment, key: jax.Array, count: int) -> list[tuple[State, Any]]:
    """Those of `episodes.measure`, each with the step and the angle of its push."""
    states, _ = environment.reset(seeds.split(key, 3)[0], count)
    [pushed] = trees.nodes(states, Pushed)
    whole = State.within(states), (pushed.steps, pushed.angle)
    return [jax.tree.map(lambda leaf, at=at: leaf[..., at], whole) for at in range(count)]


def agree(given: argparse.Namespace) -> None:
    measure, actor = jax.jit(episodes.measure, static_argnums=3), None
    print(f"Of {given.episodes} episodes, in rcjax and then in the plain loop:")
    for index, condition in enumerate(["", *given.conditions]):
        options, key = AS_SHIPPED | parse_options("a condition", condition), jax.random.key(index)
        environment, own = in_rcjax(given, options)
        actor, loop = actor or own, Loop(given.contract, given.scene, given.policy, options)
        ours = np.array(measure(environment, actor, key, given.episodes))[[0, 1, 2, 5]]
        begun = jax.device_get(starts(environment, key, given.episodes))
        plain = np.array([loop.episode(start, given.steps, push) for start, push in begun]).T
        returns, falls, speeds, powers = np.stack([ours, plain], 1)
        gaps = returns[0] - returns[1]
        print(
            f"{condition or 'as shipped':18} return {returns.mean(1).round(1)}, apart by "
            f"{gaps.mean():.2f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.2f}; "
            f"falls {falls.sum(1).astype(int)}, of which {int(falls.min(0).sum())} are the same; "
            f"speed {speeds.mean(1).round(3)}; power {powers.mean(1).round(1)}",
            flush=True,
        )


def rate(given: argparse.Namespace) -> None:
    """Bare `mj_step` replays the torques of a walk, so it meets the same contacts."""
    cores, (environment, actor) = limits.cores(), in_rcjax(given, AS_SHIPPED)
    loop = Loop(given.contract, given.scene, given.policy, AS_SHIPPED)
    [(start, _)] = jax.device_get(starts(environment, jax.random.key(0), 1))
    assert not loop.episode(start, given.steps)[1], "the robot fell"
    first, torques = np.hstack([0, start.qpos, start.qvel]), np.array(loop.torques)
    datas = [mujoco.MjData(loop.model) for _ in range(cores)]

    def bare(_: int) -> None:
        firsts = np.tile(first, (cores * given.episodes, 1))
        last = rollout.rollout(loop.model, datas, firsts, torques)[0][:, -1]
        assert (last[:, 3] > start.qpos[2] / 2).all(), "the replay fell"

    def ours(trial: int) -> None:
        cells = [(environment, actor, Seed.of(trial, x), given.episodes) for x in range(cores)]
        assert not np.array(evaluation.measures_of_cells(cells))[:, 1].any(), "the robot fell"

    ours(-1)  # it compiles
    steps = cores * given.episodes * len(torques)
    for trial in range(given.trials):
        for name, play in (("bare mj_step", bare), ("rcjax", ours)):
            began = np.array([time.perf_counter(), time.process_time()])
            play(trial)
            wall, cpu = steps / ([time.perf_counter(), time.process_time()] - began)
            print(f"{name:13} {wall:7,.0f} steps a second, and {cpu:7,.0f} a second of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["agree", "rate"])
    for name in ("contract", "scene", "policy"):
        parser.add_argument(name)
    parser.add_argument("conditions", nargs="*")
    parser.add_argument("--physics", default="c")
    for name, default in {"steps": 500, "episodes": 16, "trials": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    {"agree": agree, "rate": rate}[arguments.job](arguments)
