"""One question, C(task 1 / task 2), with the spaces H and G that define its answer."""

import dataclasses
from typing import Any, Self

import flax.linen as nn

from rcjax._errors import InputError, checked_seed
from rcjax.engine.seeds import Seed
from rcjax.experts.study import TaskStudy
from rcjax.learning.environment import Environment
from rcjax.networks import function_spaces
from rcjax.networks.function_spaces import (
    Custom,
    FunctionSpace,
    Identity,
    NearIdentity,
    Permutation,
    Table,
    Written,
)
from rcjax.policy_io.imported import Imported
from rcjax.relative import verdict
from rcjax.relative.budget import Budget
from rcjax.relative.presets import Effort
from rcjax.relative.settings import Settings, checked_preset
from rcjax.tasks.names import make_task
from rcjax.tasks.spaces import Discrete, outline
from rcjax.tasks.task import Task

# The paper's depths, as (encoder, decoder).
DISCRETE_DEFAULTS = ("mlp:32x32", "mlp:32")
CONTINUOUS_DEFAULTS = ("mlp:64x64x64", "mlp:64x64x64")
# Scores are means of float32 sums, so a tolerance of 0 needs this much room.
ROUNDING = 1e-6

# A space as the user gives it. None stands for the default.
Choice = str | nn.Module | FunctionSpace | None


def studies(
    *tasks: str | Task, preset: str = "standard", seed: int = 0, budget: Budget | None = None
) -> list[TaskStudy]:
    """A study of each task. A task that is given twice, with a name, is studied once."""
    found: list[TaskStudy] = []
    for task in tasks:
        earlier = found[tasks.index(task)] if task in tasks[: len(found)] else None
        if earlier is not None and earlier.task.name is not None:
            found.append(earlier)
        else:
            found.append(study(make_task(task), f"task {len(found) + 1}", preset, seed, budget))
    return with_shared_bases(found)


def with_shared_bases(found: list[TaskStudy]) -> list[TaskStudy]:
    """Variants of one task take their threshold from one study: that task's, if it is here."""
    variants = [(each, each.base) for each in found if each.base]
    every = [*found, *(base for _, base in variants)] if variants else []
    first_alike = {each.fingerprint: each for each in every[::-1] if each.fingerprint}
    for each, base in variants:
        each.base = first_alike.get(base.fingerprint or "", base)
    return found


def study(
    task: Task,
    name: str,
    preset: str,
    seed: int,
    budget: Budget | None,
    expert: Imported | None = None,
) -> TaskStudy:
    root, recipe = Seed.of(checked_seed(seed), "task"), (budget or Budget())._recipe
    return TaskStudy(task, name, checked_preset(preset), root, recipe, expert)


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """Plain data, from which `prepare` makes something to play and score.

    Attributes:
        given: the user's own policies for task 2.
        threshold: one for both tasks: a number, or `"task2"` for that task's.
    """

    first: TaskStudy
    second: TaskStudy
    encoder: FunctionSpace
    decoder: FunctionSpace
    settings: Settings
    given: tuple[Imported, ...] = ()
    threshold: float | str | None = None

    @classmethod
    def checked(
        cls,
        first: TaskStudy,
        second: TaskStudy,
        encoder: Choice = None,
        decoder: Choice = None,
        **options: Any,
    ) -> Self:
        settings = Settings.checked(first, second, **options)
        return cls.between(first, second, encoder, decoder, settings)

    @classmethod
    def between(
        cls,
        first: TaskStudy,
        second: TaskStudy,
        encoder: Choice,
        decoder: Choice,
        settings: Settings,
        given: tuple[Imported, ...] = (),
        threshold: float | str | None = None,
    ) -> Self:
        discrete = isinstance(first.task.action_space, Discrete)
        defaults = DISCRETE_DEFAULTS if discrete else CONTINUOUS_DEFAULTS
        skip = not settings.as_printed
        encoders, decoders = (
            function_spaces.fitted(function_spaces.parse(role, space, skip=skip), source)
            for role, space, source in (
                (
                    "encoder",
                    defaults[0] if encoder is None else encoder,
                    first.unscaled.observations,
                ),
                ("decoder", defaults[1] if decoder is None else decoder, second.unscaled.actions),
            )
        )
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
            sets = [getattr(study.task, f"{kind}_space") for study in (source, target)]
            discrete = all(isinstance(each, Discrete) for each in sets)
            if isinstance(space, Table | Permutation) and not discrete:
                return (
                    f"the {role} space {space.name} needs discrete {kind}s in both tasks; use "
                    "affine or an mlp"
                )
            ends = [*map(outline, sets)]
            if isinstance(space, Permutation):  # it needs equal sizes, wherever they start
                ends = [outline(Discrete(each.n)) for each in sets]
            if isinstance(space, Identity | NearIdentity | Permutation) and ends[0] != ends[1]:
                return (
                    f"the {space.name} {role} needs equal {kind} shapes, but {source.name!r} has "
                    f"{ends[0]} and {target.name!r} has {ends[1]}; use affine or an mlp"
                )
            start, end = (getattr(study.unscaled, f"{kind}s") for study in (source, target))
            if isinstance(space, Custom) and (reason := space.misfit(start.size, end.size)):
                return f"the {role} module {reason}"
            if isinstance(space, Written) and (reason := space.misfit(start, end)):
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
    def title(self) -> str:
        return f"{self.first.name} / {self.second.name}"

    @property
    def effort(self) -> Effort:
        return self.settings.effort

    @property
    def one_per_device(self) -> bool:
        """Whether a cell that steps both tasks should have a device to itself."""
        return (
            self.first.unscaled.dynamics.one_per_device
            or self.second.unscaled.dynamics.one_per_device
        )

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
