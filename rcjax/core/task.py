"""A task, as users write it."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rcjax._errors import InputError, finite_number, whole_number
from rcjax.core.spaces import Discrete, Space, contains

if TYPE_CHECKING:
    from rcjax.tasks.frames import Frame
    from rcjax.tasks.robots.rig import Rig
    from rcjax.tasks.robots.scene import Scene
    from rcjax.tasks.sketches import Sketch

MAX_HORIZON = 100_000


class _DefaultFloor(float):
    """0, told apart from a 0 that the user gave."""


DEFAULT_FLOOR: float = _DefaultFloor()


class _Names(tuple[str, ...]):
    """Names that fitted a task. A task that is made from it loses them if they no longer fit."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Same:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class Pure:
    """A function of rcjax's own, with its first arguments bound. It reads nothing else.

    Equal ones therefore compute the same, and need to be traced only once.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Hashable) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, *rest: Any) -> Any:
        return self.function(*self.arguments, *rest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pure) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.function, self.arguments))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """An environment written in JAX, with a time limit and a threshold for success.

    Example:
        >>> task = rcjax.Task(
        ...     reset=lambda key, params: (x := jax.random.uniform(key, (1,)), x),
        ...     step=lambda key, x, action, params: (x + action, x + action, x[0], False),
        ...     observation_space=rcjax.Box([0], [10]),
        ...     action_space=rcjax.Discrete(2),
        ...     horizon=9,
        ... )
        >>> rcjax.check(task).passed
        True

    Attributes:
        reset: a pure function `(key, params) -> (state, observation)` for one environment.
        step: a pure function `(key, state, action, params) -> (state, observation, reward,
            terminated)`.
        observation_space: a `Box` or a `Discrete`.
        action_space: a `Box` or a `Discrete`.
        horizon: the most steps in an episode. rcjax truncates and resets episodes, so `step` need
            do neither.
        params: a pytree of numbers that `reset` and `step` receive. Tasks that differ only in these
            numbers share compiled programs.
        threshold: the mean return that counts as success (the paper's R*). By default it is set at
            95% of a trained expert's score. Variant options, such as `obs.hide`, do not change it.
        floor: the return that counts as total failure. By default it is 0, or the return of random
            actions if success returns 0 or less.
        reward_floor: the least that one step's reward counts for when an episode is scored.
        name: what results call the task.
        rest_action: the action that does nothing, such as a servo's target at the start. The task
            gets this action until a delayed one arrives, and `act.scale` and `act.drop` pull
            towards it. By default it is 0 or the bound nearest to 0, or the first action of a
            `Discrete`.
        metrics: a function `(state, action, params) -> {name: number}` of the state after a step
            and the action that the task got. Each metric is averaged over an episode's steps, and
            reported beside the return.
        observation_names: a label for each entry of a `Box`, in flattened order, or for each
            element of a `Discrete`.
        action_names: a label for each entry or element of the action space, in the same way.
    """

    reset: Callable[..., tuple[Any, Any]]
    step: Callable[..., tuple[Any, Any, Any, Any]]
    observation_space: Space
    action_space: Space
    horizon: int
    params: Any = dataclasses.field(default_factory=dict)
    threshold: float | None = None
    floor: float = DEFAULT_FLOOR
    reward_floor: float | None = None
    name: str | None = None
    # An `mjcf_task` has a function here: `(state, action_space) -> action`.
    rest_action: Any = None
    metrics: Callable[..., Mapping[str, Any]] | None = None
    observation_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None
    # A step that gives the metrics as a fifth value, and the `step` and `metrics` that it stands
    # for. A variant needs one, since only its step knows what the task inside it got.
    _measured: "tuple[Callable, Callable, Callable] | None" = dataclasses.field(
        default=None, repr=False
    )
    _scene: "Scene | Sketch | None" = dataclasses.field(default=None, repr=False)
    _rig: "Rig | None" = dataclasses.field(default=None, repr=False)
    _frame: "Frame | None" = dataclasses.field(default=None, repr=False)
    # Of one step, if that is a Gymnasium environment's.
    _step_seconds: float | None = dataclasses.field(default=None, repr=False)
    # Whether it calls the user's Python, in which an edit may go unseen. Its finished work is then
    # never used again by another run.
    _unseen: bool = dataclasses.field(default=False, repr=False)
    # (state, params) -> Q* of each action, with the whole horizon ahead.
    _optimal: Callable[..., Any] | None = dataclasses.field(default=None, repr=False)
    # The size of each entry, in order, if observations are a flattened Dict of Gymnasium's.
    _entries: dict[str, int] | None = dataclasses.field(default=None, repr=False)
    # How many ways there are to make each choice, if an action is a combination of Gymnasium's.
    _choices: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    # The size of each term of the observation, if it is a legged task's.
    _terms: dict[str, int] | None = dataclasses.field(default=None, repr=False)
    # The task before its variant options. They leave the job the same, so it sets the threshold.
    _base: "Task | None" = dataclasses.field(default=None, repr=False)
    # This task's `_job` when it got its `_base`, which holds only until one of those is replaced.
    _varied: tuple[Any, ...] = dataclasses.field(default=(), repr=False)

    # The task before its last variant option, its key and value, and the step that it made.
    _parent: "tuple[Task, str, Any, Callable] | None" = dataclasses.field(default=None, repr=False)
    # What `_plainly` calls, and the `_functions` for which that holds.
    _maker: "tuple[Callable[[Any], Task], tuple] | None" = dataclasses.field(
        default=None, repr=False
    )

    def __post_init__(self) -> None:
        for field in ("reset", "step"):
            if not callable(getattr(self, field)):
                raise InputError(f"a task's {field} must be a function")
        for field in ("observation_space", "action_space"):
            if not isinstance(getattr(self, field), Space):
                raise InputError(f"a task's {field} must be an rcjax.Box or an rcjax.Discrete")
        if not isinstance(self.name, str | None):
            raise InputError(f"a task's name must be a string, not {self.name!r}")
        if not (self.metrics is None or callable(self.metrics)):
            raise InputError("metrics must be a function (state, action, params) -> {name: number}")
        self._check_names("observation_names", self.observation_space)
        self._check_names("action_names", self.action_space)

        self._set("horizon", whole_number("horizon", self.horizon, low=1, high=MAX_HORIZON))
        if not self._has_default_floor:
            self._set("floor", finite_number("floor", self.floor))
        for field in ("threshold", "reward_floor"):
            if getattr(self, field) is not None:
                self._set(field, finite_number(field, getattr(self, field)))
        if not (self.threshold is None or self._has_default_floor or self.threshold > self.floor):
            raise InputError(
                f"threshold {self.threshold:g} is not above floor {self.floor:g}; raise "
                "threshold, or set floor to the return that counts as total failure"
            )
        if not (self.rest_action is None or callable(self.rest_action)):
            self._check_rest_action()
        if self._varied and self._varied != self._job():
            self._set("_base", None)
            self._set("_varied", ())

    @property
    def _has_default_floor(self) -> bool:
        return isinstance(self.floor, _DefaultFloor)

    def _check_rest_action(self) -> None:
        if not contains(self.action_space, self.rest_action):
            raise InputError(
                f"rest_action is {self.rest_action!r:.40}; give an action in "
                f"{self.action_space!r:.80}"
            )

    def _check_names(self, field: str, space: Space) -> None:
        if (given := getattr(self, field)) is None:
            return
        count = space.n if isinstance(space, Discrete) else space.low.size
        if isinstance(given, _Names):
            self._set(field, given if len(given) == count else None)
            return
        is_ordered = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
        names = [*given] if is_ordered else [None]
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"{field} must be a list of strings, not {given!r:.40}")
        if len(names) != count:
            parts = "elements" if isinstance(space, Discrete) else "entries"
            owner = field.replace("_names", "_space")
            raise InputError(f"{field} has {len(names)} names, but {owner} has {count} {parts}")
        self._set(field, _Names(map(str, names)))

    @property
    def _measuring(self) -> Callable[..., tuple] | None:
        """Its own step with metrics, unless `step` or `metrics` has been replaced since."""
        is_current = self._measured and self._measured[1:] == (self.step, self.metrics)
        return self._measured[0] if self._measured and is_current else None

    def _measured_by(self, step: Callable[..., tuple]) -> "Task":
        if self.metrics is None:
            return self
        return dataclasses.replace(self, _measured=(step, self.step, self.metrics))

    def _variant_of(self, task: "Task", key: str, value: Any) -> "Task":
        base, parent = task._base or task, (task, key, value, self.step)
        return dataclasses.replace(self, _base=base, _varied=self._job(), _parent=parent)

    def _lineage(self) -> "list[tuple[Task, str, Any]]":
        """Each variant option with the task that it was applied to, in their order."""
        if self._parent is None or self._parent[3] is not self.step:
            return []
        return [*self._parent[0]._lineage(), self._parent[:3]]

    def _at_many_values(self, **changes: Any) -> "Task":
        """With these changes, and without what describes one value of its options alone."""
        return dataclasses.replace(self, _optimal=None, _frame=None, _rig=None, **changes)

    def _made_by(self, maker: Callable[[Any], "Task"]) -> "Task":
        return dataclasses.replace(self, _maker=(maker, self._functions()))

    def _plainly(self, key: Any) -> "Task":
        """The task of the episode that `key` starts, built anew from plain values if it can be."""
        if self._maker is None or self._maker[1] != self._functions():
            return self
        return self._maker[0](key)

    def _functions(self) -> tuple[Any, ...]:
        """Arrays have no plain equality, so they count by identity."""
        return self.reset, self.step, _Same(self.params), _Same(self.rest_action)

    def _job(self) -> tuple[Any, ...]:
        """All but the name."""
        numbers = self.horizon, self.threshold, self.floor, self.reward_floor
        return *self._functions(), self.observation_space, self.action_space, *numbers

    def _set(self, field: str, value: Any) -> None:
        object.__setattr__(self, field, value)
