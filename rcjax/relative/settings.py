"""What the user asks of a comparison, checked, with the defaults that suit its tasks."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, Self

import optax

from rcjax import _options
from rcjax._errors import InputError, checked_seed, finite_number, one_of, quantity, whole_number
from rcjax.experts.profile import TaskProfile
from rcjax.learning import evaluation, presets
from rcjax.learning.budget import MAX_SETTING, Budget
from rcjax.learning.environment import Environment
from rcjax.learning.learner import Learner, Own
from rcjax.learning.presets import Effort
from rcjax.learning.train_state import Optimizer
from rcjax.relative.game import Rule
from rcjax.relative.rules import RULES
from rcjax.tasks.dynamics import COSTLY_OPERATIONS
from rcjax.tasks.spaces import Box

METHODS = ("audited", "paper")
OPTIMIZERS = ("optimizer", "adapter_optimizer")
MAX_CELLS = 4096
MAX_ALPHA = 1e12


@dataclasses.dataclass(frozen=True)
class Settings:
    """`own_parts` has the name of each part of the game that is the user's code."""

    method: str
    learner: str
    rule: str
    preset: str
    seeds: int
    seed: int
    alphas: tuple[float, ...]
    tolerance: float
    budget: Budget
    effort: Effort
    game_learner: Learner
    game_rule: Rule
    optimizers: tuple[Optimizer | None, Optimizer | None]
    own_parts: dict[str, str] = dataclasses.field(compare=False)
    why: str = dataclasses.field(compare=False)  # it names a task, and equal settings play together

    @classmethod
    def checked(cls, *profiles: TaskProfile, **given: Any) -> Self:
        """Of a verb's options, those that it does not have take `compare`'s defaults."""
        options = _options.filled(_options.Compare, _options.part(_options.Compare, given), "")
        method, learner, preset = options["method"], options["learner"], options["preset"]
        as_printed, budget = one_of("method", method, METHODS) == "paper", Budget._of(options)
        warm_start, why = _variant(profiles, budget)
        effort = budget._effort(preset, warm_start)
        continuous = any(isinstance(each.task.action_space, Box) for each in profiles)
        if learner is None:
            learner = "ppo" if not as_printed else "sac" if continuous else "pg"
        game_learner, rule = _learner(learner, effort, budget), options["rule"]
        if (alphas := options["alphas"]) is None:
            printed = (
                presets.ALGORITHM_2_ALPHAS
                if game_learner.off_policy
                else presets.ALGORITHM_1_ALPHAS
            )
            alphas = printed if as_printed and preset != "quick" else effort.alphas
        seeds = effort.seeds if options["seeds"] is None else options["seeds"]
        policy, adapter = (_optimizer(key, options[key]) for key in OPTIMIZERS)
        game_rule = _rule(rule)
        own_parts = {
            part: _name(options[part])
            for part in ("learner", *OPTIMIZERS, "rule")
            if not isinstance(options[part], str | None)
        }
        settings = cls(
            method=method,
            learner=own_parts.get("learner", learner),
            rule=own_parts.get("rule", rule),
            preset=preset,
            seeds=whole_number("seeds", seeds, low=1, high=MAX_CELLS),
            seed=checked_seed(options["seed"]),
            alphas=_checked_alphas(alphas),
            tolerance=checked_tolerance(options["tolerance"]),
            budget=budget,
            effort=effort,
            game_learner=game_learner,
            game_rule=game_rule,
            optimizers=(policy, adapter or policy),
            own_parts=own_parts,
            why=why,
        )
        if settings.seeds * len(settings.alphas) > MAX_CELLS:
            raise InputError(
                f"{seeds} seeds × {len(settings.alphas)} alphas is more than {MAX_CELLS:,} cells; "
                "use fewer"
            )
        return settings

    def to_dict(self) -> dict[str, Any]:
        names = "method", "learner", "rule", "preset"
        numbers = "seeds", "seed", "alphas", "tolerance", "iterations"
        return {key: getattr(self, key) for key in names + numbers}

    def episodes(self, task: Environment) -> int:
        """For the reported value, counted as `evaluation` counts them."""
        asked = self.budget.episodes
        return evaluation.to_ask(task, asked) if asked else self.effort.episodes

    @property
    def as_printed(self) -> bool:
        return self.method == "paper"

    @property
    def iterations(self) -> int:
        """Of the game."""
        row = "sac_iterations" if self.game_learner.off_policy else "iterations"
        return self.budget.iterations or getattr(self.effort, f"{self.method}_{row}")


def _variant(profiles: Iterable[TaskProfile], budget: Budget) -> tuple[bool, str]:
    """Whether to start warm, and why."""
    if budget.variant:
        return budget.variant == "warm-start", "the budget asks for it"
    for profile in profiles:
        dynamics = profile.unscaled.dynamics
        if dynamics.operations > COSTLY_OPERATIONS:
            count = f"{dynamics.operations:,} operations in a step, over {COSTLY_OPERATIONS:,}"
            return True, f"{profile.name} has {count}"
        if dynamics.costly:
            return True, f"{profile.name} calls a simulator"
    return (
        False,
        f"no task calls a simulator or has over {COSTLY_OPERATIONS:,} operations in a step",
    )


def _learner(given: object, effort: Effort, budget: Budget) -> Learner:
    if isinstance(given, str):
        learners = {**presets.LEARNERS, "ppo": effort.game_ppo}
        return budget._learner("game_learner", learners[one_of("learner", given, learners)])
    if isinstance(given, type) or not callable(getattr(given, "loss", None)):
        raise InputError("learner must be pg, ppo, sac or an instance with loss(actor, batch)")
    if budget.game_learner:
        raise InputError("game_learner sets a built-in learner; set your own learner's attributes")
    learner = Own(given)
    quantity("the learner's learning_rate", learner.learning_rate, may_vanish=True)
    for count in ("environments", "steps"):
        whole_number(f"the learner's {count}", getattr(learner, count), low=1, high=MAX_SETTING)
    return learner


def _rule(given: object) -> Rule:
    if isinstance(given, str):
        return RULES[one_of("rule", given, RULES)]
    if not (isinstance(given, Rule) and callable(given.init) and callable(given.step)):
        raise InputError(f"rule must be {', '.join(RULES)} or an rcjax.Rule of two functions")
    # What the functions read may have changed since they were last traced, so they count as new.
    return Rule(functools.partial(given.init), functools.partial(given.step))


def _optimizer(name: str, given: object) -> Optimizer | None:
    if isinstance(given, optax.MultiSteps):  # a class, with the methods of a transformation
        return optax.GradientTransformationExtraArgs(given.init, given.update)
    if not isinstance(given, Optimizer | None):
        raise InputError(f"{name} must be an optax transformation, such as optax.adam(3e-3)")
    return given


def _name(part: object) -> str:
    """Of the user's learner, optimiser or rule. Optax's functions are named for their maker."""
    if isinstance(part, optax.GradientTransformation):
        return getattr(part.update, "__qualname__", "given").partition(".")[0]
    if isinstance(part, Rule):
        return getattr(part.step, "__name__", "given")
    return type(part).__name__


def checked_tolerance(tolerance: float) -> float:
    if not 0 <= finite_number("tolerance", tolerance) < 1:
        raise InputError(f"tolerance must be at least 0 and below 1, not {tolerance}")
    return float(tolerance)


def _checked_alphas(alphas: Iterable[float]) -> tuple[float, ...]:
    is_list = isinstance(alphas, Iterable) and not isinstance(alphas, str)
    values = sorted({finite_number("alpha", alpha) + 0.0 for alpha in alphas}) if is_list else []
    if not values:
        raise InputError(f"alphas must be one or more numbers, such as 0.1, 1, 10, not {alphas!r}")
    for alpha in values:
        if not 0 <= alpha <= MAX_ALPHA:
            raise InputError(f"alpha {alpha:g} is out of range; use values from 0 to {MAX_ALPHA:g}")
    return tuple(values)
