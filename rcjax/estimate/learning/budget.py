"""`rcjax.Budget`: the work that a user asks for, in place of a preset's."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from rcjax._errors import InputError, one_of, quantity, suggest, whole_number
from rcjax.estimate.learning.presets import NAMES, PRESETS, Effort

VARIANTS = ("from-scratch", "warm-start")
LIMITS = {"expert_steps": 10**12, "episodes": 10**6, "iterations": 10**8, "restarts": 1024}
LEARNERS = ("expert_learner", "game_learner", "audit_learner")
MAX_SETTING = 2**20
_SHARES = ("gae_lambda", "tau")

L = TypeVar("L")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """How much work a run does. Whatever you leave out comes from the preset.

    Example:
        >>> budget = rcjax.Budget(expert_steps=5_000_000, game_learner={"learning_rate": 1e-3})

    Attributes:
        expert_steps: the most environment steps for training each expert.
        episodes: how many episodes a reported return is averaged over, and how many decide a close
            call on whether a policy solves its task. It is rounded up to whole batches.
        iterations: how many iterations each game runs for, or each search for an adapter if no game
            is played.
        restarts: how many random starts the search for an adapter makes around each policy, in the
            audit's first full pass.
        variant: `"from-scratch"` or `"warm-start"`. With a warm start, games begin from experts and
            the audit builds on its best adapter. That is the default if a task's steps are slow.
        expert_learner: settings of the PPO that trains experts, such as `{"learning_rate": 1e-3}`.
            A result's `budget` lists every setting of each learner.
        game_learner: settings of the learner that plays the game.
        audit_learner: settings of the PPO that refines adapters.
    """

    expert_steps: int | None = None
    episodes: int | None = None
    iterations: int | None = None
    restarts: int | None = None
    variant: str | None = None
    expert_learner: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    game_learner: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    audit_learner: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, high in LIMITS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, low=1, high=high))
        if self.variant is not None:
            one_of("variant", self.variant, VARIANTS)
        for name in LEARNERS:
            if not isinstance(settings := getattr(self, name), Mapping):
                raise InputError(f'{name} must be a mapping, such as {{"learning_rate": 0.001}}')
            object.__setattr__(self, name, dict(settings))

    @classmethod
    def _of(cls, options: Mapping[str, Any]) -> Self:
        """A count that is given by itself takes the place of the budget's value."""
        if not isinstance(budget := options.get("budget"), cls | None):
            raise InputError(f"budget must be an rcjax.Budget, not a {type(budget).__name__}")
        given = {key: options[key] for key in LIMITS if options.get(key) is not None}
        return dataclasses.replace(budget or cls(), **given)

    def _asked(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}

    def _for_experts_alone(self, verb: str) -> None:
        if unused := self._asked().keys() - {"expert_steps", "expert_learner", "episodes"}:
            raise InputError(
                f"{verb} has no use for {min(unused)}; set its length with expert_steps"
            )

    def _effort(self, preset: str, costly: bool) -> Effort:
        """The preset's column of the table, with what is asked here in its place."""
        effort = PRESETS[one_of("preset", preset, NAMES), costly]
        learner = self._learner("expert_learner", effort.expert_learner)
        effort = effort.replace(
            expert_learner=learner,
            expert_plain_first=effort.expert_plain_first and not self.expert_learner,
            audit_learner=self._learner("audit_learner", effort.audit_learner),
            restarts=self.restarts or effort.restarts,
        )
        if self.expert_steps:
            iterations = max(1, self.expert_steps // learner.steps_per_iteration)
            longer = max(1, self.expert_steps / effort.expert_steps(None))
            effort = effort.replace(
                expert_iterations=iterations,
                expert_calibration=1,
                expert_second_try=0,
                expert_sac_updates=round(longer * effort.expert_sac_updates),
                expert_sac_steps=self.expert_steps,
            )
        return effort

    def _learner(self, role: str, preset: L) -> L:
        defaults = vars(preset)
        changes = {key: _setting(role, key, x, defaults) for key, x in getattr(self, role).items()}
        learner: Any = dataclasses.replace(preset, **changes)  # type: ignore[type-var]
        if learner.environments % getattr(learner, "minibatches", 1):
            raise InputError(
                f"{role} has {learner.environments} environments, which its "
                f"{learner.minibatches} minibatches do not divide; change either"
            )
        return learner


def _setting(role: str, key: str, value: Any, defaults: dict[str, Any]) -> Any:
    if key not in defaults:
        raise InputError(f"{role} has no setting {key!r}; {suggest(key, defaults)}")
    what = f"{role}'s {key}"
    if isinstance(defaults[key], bool):
        if not isinstance(value, bool):
            raise InputError(f"{what} must be true or false, not {value!r}")
        return value
    if isinstance(defaults[key], int):
        return whole_number(what, value, low=int(key != "warm_up"), high=MAX_SETTING)
    if quantity(what, value, may_vanish=True) > 1 and key in _SHARES:
        raise InputError(f"{what} must be from 0 to 1, not {value}")
    return float(value)
