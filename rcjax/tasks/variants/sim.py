"""Variants of a MuJoCo task's physics, such as `sim.payload` and `sim.push`."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rcjax._errors import InputError, finite_number, quantity
from rcjax.core import trees
from rcjax.core.task import Task
from rcjax.tasks.ranges import Range
from rcjax.tasks.robots.conditions import NEUTRAL, Physics
from rcjax.tasks.variants.variant import Inner, Variant

# As shares of the horizon. The robot has got going by then, and still has time to fall.
EARLIEST_PUSH, LATEST_PUSH = 0.2, 0.6
STEEPEST = 90


@dataclasses.dataclass(frozen=True)
class _Simulated(Variant):
    option: str

    def check(self, task: Task, name: str, value: Any) -> None:
        if not (models := trees.nodes(task.params, Physics)):
            raise InputError(
                f"{name} needs a built-in robot, an mjcf_task or a legged task; a task that wraps "
                "one must keep its params among its own"
            )
        for model in models:
            if reason := dict(model.lacks).get(self.option):
                raise InputError(f"{name} does not fit the model, since {reason}")


class Change(_Simulated):
    """A variant that changes the model's numbers."""

    @property
    def neutral(self) -> float:  # type: ignore[override]
        return NEUTRAL[self.option]

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> float:
        if self.neutral:
            return quantity(name, value, may_vanish=self.option in ("motor", "damping"))
        number = finite_number(name, value)
        if self.option == "slope" and abs(number) > STEEPEST:
            raise InputError(f"{name} is in degrees, from -{STEEPEST} to {STEEPEST}, not {value}")
        return number

    def params(self, params: Any, setting: Any) -> Any:
        return trees.replaced(params, Physics, lambda model: model.changed(self.option, setting))


class Weight(Change):
    def check(self, task: Task, name: str, value: Any) -> None:
        super().check(task, name, value)
        lowest: dict[str, list[float]] = {"sim.mass": [], "sim.payload": []}
        for _, key, each in [*task._lineage(), (task, name, value)]:
            if key in lowest:
                lowest[key].append(
                    finite_number(key, each.low if isinstance(each, Range) else each)
                )
        factor, payload = math.prod(lowest["sim.mass"]), sum(lowest["sim.payload"])
        per_kg = max(each.facts["per_kg"].max() for each in trees.nodes(task.params, Physics))
        if payload < 0 < factor <= -payload * per_kg:
            raise InputError(
                f"sim.payload={payload:g} takes all the mass from the base, which has "
                f"{factor / per_kg:.4g} kg; take off less"
            )


class Pushed(NamedTuple):
    """The state of a task whose base is pushed in so many `steps`, at an `angle` to the x axis."""

    state: Any
    steps: jax.Array
    angle: jax.Array


class Push(_Simulated):
    neutral = 0

    def check(self, task: Task, name: str, value: Any) -> None:
        super().check(task, name, value)
        if len(trees.nodes(task.params, Physics)) > 1:
            raise InputError(f"{name} pushes one model, and the task has several")

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> float:
        return quantity(name, value, may_vanish=True)

    def reset(self, task: Inner, key: jax.Array, setting: Any) -> tuple[Any, jax.Array]:
        (state, observation), (when, angle) = task.reset(), jax.random.uniform(key, (2,))
        share = EARLIEST_PUSH + when * (LATEST_PUSH - EARLIEST_PUSH)
        steps = (share * task.dynamics.horizon).astype(jnp.int32)
        return Pushed(state, steps, 2 * jnp.pi * angle), observation

    def step(
        self, task: Inner, key: jax.Array, state: Pushed, action: jax.Array, setting: Any
    ) -> tuple[Any, ...]:
        from rcjax.tasks.robots.model import State  # MuJoCo is slow to import

        if State.within(state) is None:
            raise InputError("sim.push needs the state of the mjcf_task, kept whole in your own")
        [model] = trees.nodes(task.params, Physics)
        # A range of the task's own has a row for each of its values, all with the same joints.
        pushes = model.facts["push"]
        along_x, along_y = jnp.reshape(pushes, (-1, *pushes.shape[-2:]))[0]
        push = jnp.cos(state.angle) * along_x + jnp.sin(state.angle) * along_y
        # A base on a rail gets the whole push, one way or the other.
        push = jnp.where(state.steps == 0, setting * push / (jnp.linalg.norm(push) + 1e-20), 0)
        pushed = trees.replaced(state.state, State, lambda own: own.replace(qvel=own.qvel + push))
        inner, *outcome = task.step(pushed, action)
        return Pushed(inner, state.steps - 1, state.angle), *outcome


VARIANTS = {
    **{f"sim.{option}": Weight(option) for option in ("payload", "mass")},
    **{f"sim.{option}": Change(option) for option in ("friction", "motor", "damping", "slope")},
    "sim.push": Push("push"),
}
