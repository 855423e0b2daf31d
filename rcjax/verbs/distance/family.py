"""A family of tasks to map, and the work to spend on it. It is plain data."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

from rcjax._errors import InputError, checked_seed, whole_number
from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Perceptron, checked_radius
from rcjax.core.seeds import Seed
from rcjax.core.spaces import outline
from rcjax.core.task import Task
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.problem import ROUNDING, profile, with_shared_bases
from rcjax.estimate.settings import checked_tolerance

# Beyond 1, adapters begin to solve tasks around untrained policies.
RADII = (0.0, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0)
MAX_SOLVERS, MAX_RADII = 64, 32
MAX_ADAPTER_BYTES = 2 * 10**9


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    members: list[TaskProfile]
    radii: tuple[float, ...]
    solvers: int
    tolerance: float
    preset: str
    root: int
    budget: Budget

    @classmethod
    def checked(cls, tasks: list[Task], radii: Iterable[float], options: Mapping[str, Any]) -> Self:
        """Compiles nothing."""
        solvers = whole_number("solvers", options["solvers"], low=1, high=MAX_SOLVERS)
        radii, tolerance = _checked_radii(radii), checked_tolerance(options["tolerance"])
        budget = Budget._of(options)
        if unused := budget._asked().keys() & {"variant", "game_learner", "audit_learner"}:
            raise InputError(f"distance has no use for the budget's {min(unused)}; leave it out")
        _check_shapes(tasks)
        changes: dict[str, Any] = {
            "expert_runs": solvers,
            "expert_successes": -(-solvers // 2),
            "expert_episodes": evaluation.EPISODES_PER_CELL,
            "expert_plain_first": False,  # one learner for all sources, or the map would show which
            "expert_raw_observations": bool(options["raw_observations"]),
        }
        if budget.iterations:
            changes["generations"] = budget.iterations
        traced: dict[Any, Any] = {}
        profiles = [profile(task, "", options, None, traced, **changes) for task in tasks]
        members = with_shared_bases(profiles)
        if options["raw_observations"] and type(members[0].effort.policy_space) is not Perceptron:
            raise InputError("raw observations need a policy space of affine or mlp; leave one out")
        seed = checked_seed(options["seed"])
        family = cls(members, radii, solvers, tolerance, options["preset"], seed, budget)
        kept = 4 * len(tasks) ** 2 * solvers * family.change_size
        if kept > MAX_ADAPTER_BYTES:
            raise InputError(
                f"the adapters of this family would take {kept / 1e9:.1f} GB, over "
                f"{MAX_ADAPTER_BYTES / 1e9:g}; use fewer tasks or solvers, or --zero-shot"
            )
        return family

    @property
    def change_size(self) -> int:
        """The numbers in an adapter, if any are searched."""
        task = self.members[0].unscaled
        boxes = [each for each in (task.observations, task.actions) if not isinstance(each, OneHot)]
        return sum(each.size * (each.size + 1) for each in boxes) if len(self.radii) > 1 else 0

    @property
    def restarts(self) -> int:
        return self.budget.restarts or 1

    def effort(self, target: Environment) -> Effort:
        costly = target.dynamics.costly
        return next(x.effort for x in self.members if x.unscaled.dynamics.costly == costly)

    def episodes(self, target: Environment) -> int:
        """Of each policy on this target."""
        usual = evaluation.episode_count(target, self.effort(target).map_episodes)
        return self.budget.episodes or usual

    def seed(self, *identity: str | float) -> Seed:
        return Seed.of(self.root, "distance", *identity)

    def gap(self, score: Any) -> Any:
        """0 for a score that solves the task, by the test that makes a solver admissible."""
        gap = (1 - score).clip(0, 1)
        return gap * (gap > self.tolerance + ROUNDING)


def _checked_radii(radii: Iterable[float]) -> tuple[float, ...]:
    if isinstance(radii, str) or not isinstance(radii, Iterable):
        raise InputError(f"radii must be numbers, such as 0.1, 0.3, 1, not {radii!r}")
    found = sorted({0.0, *map(checked_radius, radii)})
    if len(found) > MAX_RADII:
        raise InputError(f"{len(found)} radii are more than {MAX_RADII}; use fewer")
    return tuple(found)


def _check_shapes(tasks: list[Task]) -> None:
    for task in tasks:
        for kind in ("observation", "action"):
            ends = [outline(getattr(each, f"{kind}_space")) for each in (tasks[0], task)]
            if ends[0] != ends[1]:
                raise InputError(
                    f"a distance needs equal {kind} shapes, but {tasks[0].name!r} has {ends[0]} "
                    f"and {task.name!r} has {ends[1]}; use `rcjax compare --ladder` on the pair"
                )
