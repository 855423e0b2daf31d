"""One question, C(task 1 / task 2), with the function spaces H and G that define its answer."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from rcjax._errors import InputError, checked_seed, finite_number
from rcjax.core.environment import Environment
from rcjax.core.networks import function_spaces
from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.function_spaces import (
    Diagonal,
    FunctionSpace,
    Identity,
    NearIdentity,
    Permutation,
    Table,
    Written,
    memory_size,
)
from rcjax.core.networks.modules import Custom, Module
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Discrete, outline
from rcjax.core.task import Task
from rcjax.estimate import verdict
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.settings import Settings
from rcjax.policies.imported import Imported
from rcjax.policies.names import read
from rcjax.tasks import variants
from rcjax.tasks.names import make_task
from rcjax.tasks.tapped import added_options

# The paper's depths, as (encoder, decoder).
DISCRETE_DEFAULTS = ("mlp:32x32", "mlp:32")
CONTINUOUS_DEFAULTS = ("mlp:64x64x64", "mlp:64x64x64")
# Scores are means of float32 sums, so a tolerance of 0 needs this much room.
ROUNDING = 1e-6

# A function space as the user gives it. None stands for the default.
Choice = str | Module | FunctionSpace | None


def profiles(*tasks: str | Task, **options: Any) -> list[TaskProfile]:
    """One for each task. A task that is given twice, with a name, has one for both."""
    found: list[TaskProfile] = []
    for task in tasks:
        earlier = found[tasks.index(task)] if task in tasks[: len(found)] else None
        if earlier is not None and earlier.task.name is not None:
            found.append(earlier)
        else:
            found.append(profile(make_task(task), f"task {len(found) + 1}", options))
    return with_shared_bases(found)


def pair(task1: str | Task, task2: str | Task, options: Mapping[str, Any]) -> list[TaskProfile]:
    """With the user's own experts, and ready for a threshold that both share."""
    threshold, experts = options.get("threshold"), [options.get(f"expert{n}") for n in (1, 2)]
    if (threshold := checked_threshold(threshold)) is None and all(x is None for x in experts):
        return profiles(task1, task2, **options)
    found = []
    for number, task, expert in zip((1, 2), map(make_task, (task1, task2)), experts, strict=True):
        name = task.name or f"task {number}"
        if isinstance(threshold, float) and not task._has_default_floor and threshold <= task.floor:
            raise InputError(f"threshold {threshold:g} is not above {name}'s floor {task.floor:g}")
        if threshold is not None and (number == 1 or threshold != "task2"):
            task = dataclasses.replace(task, threshold=None, _base=None)  # experts would stop there
        found.append(profile(task, name, options, None if expert is None else read(expert, task)))
    return with_shared_bases(found)


def checked_threshold(threshold: float | str | None) -> float | str | None:
    if isinstance(threshold, str):
        if threshold.strip().lower() == "task2":
            return "task2"
        try:
            threshold = float(threshold.replace("\N{MINUS SIGN}", "-"))
        except ValueError as error:
            raise InputError(
                f"threshold must be a number or the word task2, not {threshold!r}"
            ) from error
    return None if threshold is None else finite_number("threshold", threshold)


def with_shared_bases(found: list[TaskProfile]) -> list[TaskProfile]:
    """Variants of one task take their threshold from one profile: that task's, if it is here."""
    varied = [(each, each.base) for each in found if each.base]
    every = [*found, *(base for _, base in varied)] if varied else []
    first_alike = {each.fingerprint: each for each in every[::-1] if each.fingerprint}
    for each, base in varied:
        each.base = first_alike.get(base.fingerprint or "", base)
        # A history of observations may let a policy return more than any can without it.
        has_past = any(key == "obs.history" for _, key, _ in each.task._lineage())
        each.counts_for_base = not (has_past and each.base in found)
    return found


def profile(
    task: Task,
    name: str,
    options: Mapping[str, Any],
    expert: Imported | None = None,
    traced: dict[Any, Any] | None = None,
    **changes: Any,
) -> TaskProfile:
    """`changes` are to the preset's effort."""
    budget, preset = Budget._of(options), options.get("preset", "standard")
    changes["expert_space"] = function_spaces.policy_space(options.get("policy_space"))
    seed = Seed.of(checked_seed(options.get("seed", 0)), "task")

    def effort(costly: bool) -> Effort:
        return budget._effort(preset, costly).replace(**changes)

    return TaskProfile(task, name, effort, seed, expert, traced)


def _default_spaces(first: TaskProfile) -> tuple[str, str]:
    discrete = isinstance(first.task.action_space, Discrete)
    return DISCRETE_DEFAULTS if discrete else CONTINUOUS_DEFAULTS


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """Plain data, from which `prepare` makes something to play and score.

    Attributes:
        given: the user's own policies for task 2.
        threshold: one for both tasks: a number, or `"task2"` for that task's.
    """

    first: TaskProfile
    second: TaskProfile
    encoder: FunctionSpace
    decoder: FunctionSpace
    settings: Settings
    given: tuple[Imported, ...] = ()
    threshold: float | str | None = None

    @classmethod
    def checked(
        cls,
        first: TaskProfile,
        second: TaskProfile,
        encoder: Choice = None,
        decoder: Choice = None,
        **options: Any,
    ) -> Self:
        settings = Settings.checked(first, second, **options)
        threshold = checked_threshold(options.get("threshold"))
        return cls.between(first, second, encoder, decoder, settings, threshold=threshold)

    @classmethod
    def between(
        cls,
        first: TaskProfile,
        second: TaskProfile,
        encoder: Choice,
        decoder: Choice,
        settings: Settings,
        given: tuple[Imported, ...] = (),
        threshold: float | str | None = None,
    ) -> Self:
        def parsed(role: str, choice: Choice, default: str, source: Coordinates) -> FunctionSpace:
            chosen = default if choice is None else choice
            space = function_spaces.parse(role, chosen, skip=settings.method.skip)
            return function_spaces.fitted(space, source, first.unscaled.actions)

        defaults = _default_spaces(first)
        encoders = parsed("encoder", encoder, defaults[0], first.unscaled.observations)
        decoders = parsed("decoder", decoder, defaults[1], second.unscaled.actions)
        problem = cls(first, second, encoders, decoders, settings, given, threshold)
        if misfit := problem.misfit():
            raise InputError(misfit)
        return problem

    def misfit(self) -> str | None:
        """Why H or G holds no map between these tasks, if so."""
        for role, space, source, target, kind in (
            ("encoder", self.encoder, self.first, self.second, "observation"),
            ("decoder", self.decoder, self.second, self.first, "action"),
        ):
            sets = [getattr(profile.task, f"{kind}_space") for profile in (source, target)]
            discrete = all(isinstance(each, Discrete) for each in sets)
            if isinstance(space, Table | Permutation) and not discrete:
                return (
                    f"the {role} space {space.name} needs discrete {kind}s in both tasks; use "
                    "affine or an mlp"
                )
            ends = [*map(outline, sets)]
            if isinstance(space, Permutation):  # it needs equal sizes, wherever they start
                ends = [outline(Discrete(each.n)) for each in sets]
            keeps_shape = isinstance(space, Identity | NearIdentity | Diagonal | Permutation)
            if keeps_shape and ends[0] != ends[1]:
                return (
                    f"the {space.name} {role} needs equal {kind} shapes, but {source.name!r} has "
                    f"{ends[0]} and {target.name!r} has {ends[1]}; use affine or an mlp"
                )
            start, end = (getattr(profile.unscaled, f"{kind}s") for profile in (source, target))
            if isinstance(space, Custom | Written) and (reason := space.misfit(start, end)):
                return f"the {role} {reason}"
        return None

    @property
    def names(self) -> dict[str, str]:
        return {
            "task1": self.first.name,
            "task2": self.second.name,
            "encoder": self.encoder.name,
            "decoder": self.decoder.name,
        }

    @property
    def has_default_spaces(self) -> bool:
        return (self.encoder.name, self.decoder.name) == _default_spaces(self.first)

    @property
    def has_equal_shapes(self) -> bool:
        """Whether a policy for task 2 can act in task 1 as it is."""
        first, second = (
            (outline(task.observation_space), outline(task.action_space))
            for task in (self.first.task, self.second.task)
        )
        return first == second

    @property
    def question(self) -> tuple:
        """Equal for one problem, however its tasks are graded."""
        return self.first, self.second, self.encoder, self.decoder

    @property
    def lacks_memory(self) -> list[str]:
        """Task 1's options that hide what only memory can recover, if the encoder has none."""
        late = variants.needing_memory(added_options(self.first.task, self.second.task))
        return [] if memory_size(self.encoder, self.first.unscaled.observations) else late

    @property
    def title(self) -> str:
        return f"{self.first.name} / {self.second.name}"

    @property
    def effort(self) -> Effort:
        return self.settings.effort

    @property
    def one_per_device(self) -> bool:
        """Whether a cell that steps both tasks should have a device to itself."""
        return self.first.unscaled.one_per_device or self.second.unscaled.one_per_device

    @property
    def is_blind(self) -> bool:
        """Whether every wrapped policy is constant. With memory it could count the steps."""
        seen1, seen2 = self.first.unscaled.observations, self.second.unscaled.observations
        own = [self.second.effort.policy_space, *filter(None, [self.second.expert]), *self.given]
        remembers = memory_size(self.encoder, seen1) or any(memory_size(x, seen2) for x in own)
        return not remembers and self.first.is_blind()

    @property
    def passing_score(self) -> float:
        """The least score on task 2 of an admissible policy."""
        return 1 - self.settings.tolerance - ROUNDING

    @property
    def margin(self) -> float:
        """Task 1 reduces to task 2 if C is below this."""
        return verdict.margin(self.settings.tolerance)

    def seed(self, *identity: str | float) -> Seed:
        return Seed.of(self.settings.seed, *identity)

    def episodes(self, task: Environment) -> int:
        return self.settings.episodes(task)

    def screening(self, task: Environment) -> int:
        """The episodes of a first test, or of a choice."""
        return self.episodes(task) // 4
