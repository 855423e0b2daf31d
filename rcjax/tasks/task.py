"""A task, as users write it."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rcjax._errors import InputError, finite_number, whole_number
from rcjax.tasks.spaces import Space

if TYPE_CHECKING:
    from rcjax.tasks.frames import Frame
    from rcjax.tasks.physics.scene import Scene

MAX_HORIZON = 100_000


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """A POMDP with a threshold for success: the paper's τ.

    Attributes:
        reset: `(key, params) -> (state, observation)`, pure and for one environment.
        step: `(key, state, action, params) -> (state, observation, reward, terminated)`.
        observation_space: a `Box` or a `Discrete`.
        action_space: a `Box` or a `Discrete`.
        horizon: the most steps in an episode. rcjax truncates and resets; `step` does neither.
        params: a pytree of numbers. Tasks that differ only here share compiled programs.
        threshold: R*, the mean return that counts as success. Left out, it is 0.95 of a
            trained expert's score.
        floor: the return that counts as total failure.
        reward_floor: when scoring, each step's reward is raised to this.
        name: what results call the task.
    """

    reset: Callable[..., tuple[Any, Any]]
    step: Callable[..., tuple[Any, Any, Any, Any]]
    observation_space: Space
    action_space: Space
    horizon: int
    params: Any = dataclasses.field(default_factory=dict)
    threshold: float | None = None
    floor: float = 0.0
    reward_floor: float | None = None
    name: str | None = None
    _scene: "Scene | None" = dataclasses.field(default=None, repr=False)
    _frame: "Frame | None" = dataclasses.field(default=None, repr=False)
    # (state, params) -> Q* of each action, with the whole horizon ahead.
    _optimal: Callable[..., Any] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        for field in ("reset", "step"):
            if not callable(getattr(self, field)):
                raise InputError(f"a task's {field} must be a function")
        for field in ("observation_space", "action_space"):
            if not isinstance(getattr(self, field), Space):
                raise InputError(f"a task's {field} must be an rcjax.Box or an rcjax.Discrete")
        if not isinstance(self.name, str | None):
            raise InputError(f"a task's name must be a string, not {self.name!r}")

        self._set("horizon", whole_number("horizon", self.horizon, low=1, high=MAX_HORIZON))
        self._set("floor", finite_number("floor", self.floor))
        for field in ("threshold", "reward_floor"):
            if getattr(self, field) is not None:
                self._set(field, finite_number(field, getattr(self, field)))
        if self.threshold is not None and self.threshold <= self.floor:
            raise InputError(
                f"threshold {self.threshold:g} is not above floor {self.floor:g}; raise "
                "threshold, or set floor to the return that counts as total failure"
            )

    def _set(self, field: str, value: float) -> None:
        object.__setattr__(self, field, value)
