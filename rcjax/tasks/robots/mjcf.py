"""A task from the user's MuJoCo model, and their reward, observation and termination."""

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError, quantity, summarise, whole_number
from rcjax.core.spaces import Space
from rcjax.core.task import DEFAULT_FLOOR, Task
from rcjax.tasks.robots import agreement
from rcjax.tasks.robots import model as models
from rcjax.tasks.robots.model import State
from rcjax.tasks.robots.notes import with_mismatch
from rcjax.tasks.robots.rig import Rig
from rcjax.tasks.robots.starts import Start

MAX_SUBSTEPS = 1000


def mjcf_task(
    model: str | os.PathLike[str] | mujoco.MjModel | mujoco.MjSpec,
    *,
    reward: Callable[[State, jax.Array, Any], Any],
    observation: Callable[[State, Any], Any] | None = None,
    terminated: Callable[[State, Any], Any] | None = None,
    metrics: Callable[[State, jax.Array, Any], Mapping[str, Any]] | None = None,
    control: Callable[[State, jax.Array, Any], Any] | None = None,
    action_space: Space | None = None,
    start: Callable[[jax.Array, Any], tuple[Any, ...]] | None = None,
    keyframe: str | int | None = None,
    spread: float = 0.01,
    substeps: int = 1,
    masses: Mapping[str, float] | None = None,
    physics: str | None = None,
    horizon: int = 1000,
    params: Any = None,
    threshold: float | None = None,
    floor: float = DEFAULT_FLOOR,
    reward_floor: float | None = None,
    name: str | None = None,
    observation_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Task:
    """Make a task from a MuJoCo model. By default an action is the actuator inputs, `ctrl`.

    Write the functions in JAX. The state that they receive has `qpos`, `qvel`, `act` and
    `sensordata`, the `time` since the episode began, and the `last_action` that the policy sent.
    Arguments that are not listed here mean what they do in `Task`.

    Example:
        >>> import mujoco
        >>> arm = '<body><joint name="j"/><geom size=".1"/></body>'
        >>> motor = '<actuator><motor joint="j" ctrlrange="-1 1"/></actuator>'
        >>> text = f"<mujoco><worldbody>{arm}</worldbody>{motor}</mujoco>"
        >>> model = mujoco.MjModel.from_xml_string(text)
        >>> rcjax.mjcf_task(model, reward=lambda state, action, params: state.qvel[0]).horizon
        1000

    Args:
        model: an MJCF file, its text, an `MjSpec` or an `MjModel`. It is not changed.
        reward: a function `(state, action, params) -> reward` of the state after the step.
        observation: a function `(state, params) -> array`. By default the policy observes `qpos`
            and then `qvel`.
        terminated: a function `(state, params) -> bool`. By default only the horizon ends an
            episode.
        metrics: a function `(state, action, params) -> {name: number}` of the state after the step.
        control: a function `(state, action, params) -> ctrl` that gives the actuator inputs from
            the state before the step.
        action_space: the actions that `control` takes.
        start: a function `(key, params) -> (qpos, qvel)` or `(qpos, qvel, act)`. By default an
            episode starts at the keyframe.
        keyframe: the name or number of one of the model's keyframes. The default is `qpos0`, at
            rest.
        spread: the size of the uniform noise that is added to the start, within the joints' ranges.
        substeps: how many of the model's time steps an action lasts.
        masses: new masses in kg, by the bodies' names. Their inertias follow, while gains and
            springs stay as compiled.
        physics: the engine: `"c"`, `"mjx"` or `"warp"`. The default is `"c"` on a CPU and otherwise
            `"mjx"`. MJX and Warp are first stepped beside MuJoCo's C engine, and refused if they
            disagree with it.
    """
    robot, spread = models.load(model), quantity("spread", spread, may_vanish=True)
    check_supported(robot)
    if (control is None) != (action_space is None) or not isinstance(action_space, Space | None):
        raise InputError(
            "give control and action_space together, with action_space a Box or a Discrete"
        )
    if not isinstance(masses, Mapping | None):
        raise InputError(f"masses maps the names of bodies to kg, not {masses!r:.40}")
    models.vary(robot, masses or {})
    rig = Rig(
        model=robot,
        substeps=whole_number("substeps", substeps, low=1, high=MAX_SUBSTEPS),
        physics=physics,
        start=Start(robot, keyframe, start and _with_own_params(start), spread),
        reward=_with_own_params(reward),
        observation=_with_own_params(observation or _positions_and_velocities),
        terminated=_with_own_params(terminated or (lambda state, params: False)),
        params={"own": {} if params is None else params},
        control=control and _with_own_params(control),
        action_space=action_space,
    )
    if observation is None and observation_names is None:
        observation_names = models.position_names(robot) + models.velocity_names(robot)
    task = checked_task(
        rig,
        metrics=metrics and _with_own_params(metrics),
        horizon=horizon,
        threshold=threshold,
        floor=floor,
        reward_floor=reward_floor,
        name=name,
        observation_names=observation_names,
        action_names=action_names,
    )
    return held_to_mujoco(task, rig)


def checked_task(rig: Rig, **fields: Any) -> Task:
    """The task of a rig whose functions are the user's. `fields` are those of `Task`."""
    model, params = rig.model, rig.all_params
    blank = State.blank(model, rig.no_action)
    acting = blank, blank.last_action, params
    tried("reward(state, action, params)", rig.reward, *acting)
    tried("observation(state, params)", rig.observation, blank, params)
    tried("terminated(state, params)", rig.terminated, blank, params)
    tried("start(key, params)", lambda x: rig.start.draw(jax.random.key(0), x), params)
    if fields.get("metrics"):
        tried("metrics(state, action, params)", fields["metrics"], *acting)
    if control := rig.control:
        name = "control(state, action, params)"
        shape = tried(name, lambda *given: jnp.asarray(control(*given)), *acting).shape
        if shape != (model.nu,):
            raise InputError(
                f"control returns shape {shape}, but the model has {model.nu} actuator inputs"
            )
    return rig.task(**fields)


def held_to_mujoco(task: Task, rig: Rig) -> Task:
    """MJX silently leaves out much of what it lacks. This check compiles, so it comes last."""
    engine, message = rig.engine.name, ""
    if engine != "c" and (mismatch := agreement.mismatch(rig, engine, task.horizon)):
        if mismatch.wrong:
            raise InputError(mismatch.message)
        warnings.warn(message := mismatch.message, stacklevel=3)
    return with_mismatch(task, message)


def _with_own_params(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*arguments[:-1], arguments[-1]["own"])


def _positions_and_velocities(state: State, params: Any) -> jax.Array:
    return jnp.concatenate([state.qpos, state.qvel])


def check_supported(robot: mujoco.MjModel) -> None:
    if not robot.nu:
        aside = ", since no action moves a mocap body" if robot.nmocap else ""
        raise InputError(f"the model has no actuator; add one, such as <motor joint=...>{aside}")
    if robot.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP):
        raise InputError(
            'which bodies sleep is no part of a state that MuJoCo can save; take out sleep="enable"'
        )


def tried(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes that the user's function returns. Nothing compiles."""
    try:
        # JAX would take an index past the end for the last one, so NumPy arrays go first.
        with contextlib.suppress(AttributeError, TypeError), np.errstate(all="ignore"):
            jax.eval_shape(lambda: function(*arguments))
        return jax.eval_shape(function, *arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} fails ({summarise(error)}); write it with jax.numpy. A state has qpos, qvel, "
            "act, sensordata, time and last_action, so add a sensor for anything else"
        ) from error
