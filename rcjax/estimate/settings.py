"""What the user asks of a comparison, checked, with the defaults that suit its tasks."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import optax

from rcjax import _options
from rcjax._errors import InputError, checked_seed, finite_number, one_of, quantity, whole_number
from rcjax.core.dynamics import COSTLY_OPERATIONS
from rcjax.core.environment import Environment
from rcjax.core.game import Rule
from rcjax.core.learners.learner import Learner, Own
from rcjax.core.learners.sac import SAC
from rcjax.core.learners.train_state import Optimizer
from rcjax.core.rules import RULES
from rcjax.core.spaces import Box
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation, presets
from rcjax.estimate.learning.budget import MAX_SETTING, Budget
from rcjax.estimate.learning.presets import Effort

OPTIMIZERS = ("optimizer", "adapter_optimizer")
MAX_CELLS = 4096
MAX_ALPHA = 1e12


class Method(NamedTuple):
    """A way to estimate C.

    Attributes:
        audits: whether the games only offer candidates to the audit, as experts and the user do.
            Else the last iterate of each game is scored with the game's own adapter.
        learners: the default for discrete actions, and the one for continuous actions.
        alphas: the default for an on-policy learner and for an off-policy one, if not the preset's.
        adaptive_cells: how many games of each seed adapt their alpha.
        varies_starts: whether games start from varied adapters, and some from experts.
        skip: whether its networks have a linear path around their hidden layers.
        steady_rate: whether an on-policy learner keeps its rate. Else the rate decays.
    """

    name: str
    audits: bool
    learners: tuple[str, str]
    alphas: tuple[tuple[float, ...], ...] = ()
    adaptive_cells: int = 0
    varies_starts: bool = False
    skip: bool = False
    steady_rate: bool = False


METHODS = {
    "audited": Method(
        "audited",
        audits=True,
        learners=("ppo", "ppo"),
        adaptive_cells=1,
        varies_starts=True,
        skip=True,
    ),
    "paper": Method(
        "paper",
        audits=False,
        learners=("pg", "sac"),
        alphas=(presets.ALGORITHM_1_ALPHAS, presets.ALGORITHM_2_ALPHAS),
        steady_rate=True,
    ),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """`own_parts` has the name of each part of the game that is the user's code."""

    method: Method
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
        options = _options.filled(_options.Comparing, _options.part(_options.Comparing, given), "")
        method, budget = METHODS[one_of("method", options["method"], METHODS)], Budget._of(options)
        learner, preset = options["learner"], options["preset"]
        warm_start, why = _warm_start(profiles, budget)
        effort = budget._effort(preset, warm_start)
        continuous = any(isinstance(each.task.action_space, Box) for each in profiles)
        if learner is None:
            learner = method.learners[continuous]
        game_learner, rule = _learner(learner, method, effort, budget), options["rule"]
        if (alphas := options["alphas"]) is None:
            has_own = method.alphas and preset != "quick"
            alphas = method.alphas[game_learner.off_policy] if has_own else effort.alphas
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
                f"{seeds} seeds × {len(settings.alphas)} alphas is more than {MAX_CELLS:,} games; "
                "use fewer"
            )
        return settings

    def to_dict(self) -> dict[str, Any]:
        names = "learner", "rule", "preset"
        numbers = "seeds", "seed", "alphas", "tolerance", "iterations"
        return {"method": self.method.name, **{key: getattr(self, key) for key in names + numbers}}

    def episodes(self, task: Environment) -> int:
        """For the reported value, counted as `evaluation` counts them."""
        asked = self.budget.episodes
        return evaluation.to_ask(task, asked) if asked else self.effort.episodes

    @property
    def iterations(self) -> int:
        """Of the game."""
        return _iterations(self.method, self.effort, self.budget, self.game_learner.off_policy)


def _iterations(method: Method, effort: Effort, budget: Budget, off_policy: bool) -> int:
    row = "sac_iterations" if off_policy else "iterations"
    return budget.iterations or getattr(effort, f"{method.name}_{row}")


def _warm_start(profiles: Iterable[TaskProfile], budget: Budget) -> tuple[bool, str]:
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
    why = f"no task calls a simulator or has over {COSTLY_OPERATIONS:,} operations in a step"
    return False, why


def _learner(given: object, method: Method, effort: Effort, budget: Budget) -> Learner:
    if isinstance(given, str):
        sac = SAC.planned(_iterations(method, effort, budget, off_policy=True))
        learners = {**presets.LEARNERS, "ppo": effort.game_ppo, "sac": sac}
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
