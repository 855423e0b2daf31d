"""What the user asks of a comparison, checked, with the defaults that suit its tasks."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

from rcjax import _options
from rcjax._errors import InputError, checked_seed, finite_number, one_of, whole_number
from rcjax.experts.profile import TaskProfile
from rcjax.learning import evaluation, presets
from rcjax.learning.budget import Budget
from rcjax.learning.environment import Environment
from rcjax.learning.learner import Learner
from rcjax.learning.presets import Effort
from rcjax.learning.train_state import Optimizer
from rcjax.tasks.dynamics import COSTLY_OPERATIONS
from rcjax.tasks.spaces import Box

METHODS = ("audited", "paper")
OPTIMIZERS = ("optimizer", "adapter_optimizer")
MAX_CELLS = 4096
MAX_ALPHA = 1e12


@dataclasses.dataclass(frozen=True)
class Settings:
    method: str
    learner: str
    preset: str
    seeds: int
    seed: int
    alphas: tuple[float, ...]
    tolerance: float
    budget: Budget
    effort: Effort
    game_learner: Learner
    optimizers: tuple[Optimizer | None, Optimizer | None]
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
        learners = {**presets.LEARNERS, "ppo": effort.game_ppo}
        game_learner = budget._learner(
            "game_learner", learners[one_of("learner", learner, learners)]
        )
        if (alphas := options["alphas"]) is None:
            printed = presets.ALGORITHM_2_ALPHAS if learner == "sac" else presets.ALGORITHM_1_ALPHAS
            alphas = printed if as_printed and preset != "quick" else effort.alphas
        seeds = effort.seeds if options["seeds"] is None else options["seeds"]
        policy, adapter = (_optimizer(key, options[key]) for key in OPTIMIZERS)
        settings = cls(
            method=method,
            learner=learner,
            preset=preset,
            seeds=whole_number("seeds", seeds, low=1, high=MAX_CELLS),
            seed=checked_seed(options["seed"]),
            alphas=_checked_alphas(alphas),
            tolerance=checked_tolerance(options["tolerance"]),
            budget=budget,
            effort=effort,
            game_learner=game_learner,
            optimizers=(policy, adapter or policy),
            why=why,
        )
        if settings.seeds * len(settings.alphas) > MAX_CELLS:
            raise InputError(
                f"{seeds} seeds × {len(settings.alphas)} alphas is more than {MAX_CELLS:,} cells; "
                "use fewer"
            )
        return settings

    def to_dict(self) -> dict[str, Any]:
        keys = "method", "learner", "preset", "seeds", "seed", "alphas", "tolerance", "iterations"
        return {key: getattr(self, key) for key in keys}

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
        row = f"{self.method}{'_sac' * (self.learner == 'sac')}_iterations"
        return self.budget.iterations or getattr(self.effort, row)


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


def _optimizer(name: str, given: Any) -> Optimizer | None:
    if not isinstance(given, Optimizer | None):
        raise InputError(f"{name} must be an optax transformation, such as optax.adam(3e-3)")
    return given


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
