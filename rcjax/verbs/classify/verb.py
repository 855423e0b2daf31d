"""`rcjax.classify`: the smallest policy that solves each task."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Unpack

from rcjax import _options
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import unadapted
from rcjax.core.seeds import Seed
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import advice, manifests, replays, smallest, summary
from rcjax.estimate.experts.evidence import Evidence
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Scale
from rcjax.estimate.learning import evaluation, padding, plain_loop
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.problem import profiles
from rcjax.estimate.settings import checked_tolerance
from rcjax.estimate.smallest import Judge, Rung
from rcjax.estimate.summary import known
from rcjax.policies import storage
from rcjax.results.recordings import Episode
from rcjax.results.stored_policy import StoredPolicy
from rcjax.tasks import families
from rcjax.verbs.classify import command, spaces
from rcjax.verbs.classify.result import FEWEST, Classification

MAX_TASKS = 32
# So many of the first tasks have their episodes played in the report.
SHOWN = 6


@_options.takes(command.Options)
def classify(
    *tasks: str | Task | Iterable[str | Task], **options: Unpack[command.Options]
) -> Classification:
    """The smallest policy that solves each task, and the fewest actions with which one does.

    A solver that is found proves that its function space suffices. That no smaller one does rests
    on a search. The result keeps the best policy of every rung for `load_policy` and `export`.

    Example:
        >>> result = rcjax.classify("cartpole-up", preset="quick", progress=False)
        >>> result.tasks[0]["smallest"], result.tasks[0]["actions"]
        ('affine', 2)

    Args:
        tasks: names or `Task`s, or one list of them.

    Raises:
        ValueError: on bad input, before anything compiles.
    """
    run, budget = runs.Run(options), Budget._of(options)
    budget._for_experts_alone("classify")
    family = families.expand(tasks, options["vary"], fewest=1, most=MAX_TASKS, taker="classify")
    if options["threshold"] is not None:
        family = [dataclasses.replace(task, threshold=options["threshold"]) for task in family]
    members = profiles(*family, **options)
    ladder = None if options["ladder"] is None else spaces.parsed(options["ladder"])
    question = _Question(ladder, checked_tolerance(options["tolerance"]), budget, options)
    entries = [
        manifests.of_task(each, {**question.settings, "threshold": each.task.threshold})
        for each in members
    ]
    return run.result(
        lambda: runs.manifest("classify", representations=entries),
        lambda: question.answer(members),
    )


class _Found(NamedTuple):
    """`by_actions` is empty unless a rung of the `ladder` solves the task."""

    judge: Judge
    scale: Scale
    ladder: list[Rung]
    by_actions: list[Rung]


@dataclasses.dataclass(frozen=True)
class _Question:
    ladder: list[smallest.Space] | None
    tolerance: float
    budget: Budget
    options: Mapping[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **{key: self.options[key] for key in ("seed", "preset")},
            "ladder": self.ladder and [getattr(each, "name", each) for each in self.ladder],
            "tolerance": self.tolerance,
            "seeds": 1,
            "asked_budget": self.budget._asked(),
        }

    def answer(self, members: list[TaskProfile]) -> Classification:
        confined: dict[TaskProfile, list[Policy]] = {each: [] for each in members}
        found = Evidence().settle(lambda now: [self._climb(x, now, confined[x]) for x in members])
        kept = {}
        notes: list[str] = []
        for place, each in enumerate(found):
            policies = {rung.name: rung.policy for rung in each.ladder}
            if solver := _first_solver(each.by_actions):
                policies[FEWEST] = solver.policy
            task = each.judge.task
            for name, policy in policies.items():
                if policy:
                    wrapped = unadapted(policy, task.observations, task.actions)
                    kept[f"{place}-{name}"] = storage.store(wrapped)
            is_solved = _first_solver(each.ladder) is not None
            notes += advice.on_task(each.judge.profile, each.scale, is_moot=is_solved)
        return Classification(
            tasks=[*map(_entry, found)],
            tolerance=self.tolerance,
            experts=summary.experts(members),
            expert_runs=summary.expert_runs(members),
            notes=[*dict.fromkeys(notes)],
            preset=self.options["preset"],
            seed=self.options["seed"],
            seconds=0.0,
            machine=runs.machine(),
            _policies=StoredPolicy.of_many(kept),
            _episodes=[episode for each in found[:SHOWN] for episode in _episodes(each)],
        )

    def _climb(self, profile: TaskProfile, evidence: Evidence, confined: list[Policy]) -> _Found:
        scale, seed = evidence.scale(profile), Seed.of(self.options["seed"], "report")
        task = scale.on(profile.survey())
        episodes = self.budget.episodes and evaluation.to_ask(task, self.budget.episodes)
        judge = Judge(profile, task, seed, self.tolerance, episodes, evidence, confined)
        asked = self.ladder or spaces.default(profile)
        ladder = smallest.solvers(judge, asked, whole=self.ladder is not None)
        solver = _first_solver(ladder)
        if not (solver and solver.policy):
            return _Found(judge, scale, ladder, [])
        plain_loop.hold(profile.task, task, padding.padded(solver.policy), seed)
        if ladder[0].name != smallest.CONSTANT:
            # The bisection takes a constant to fail, so one that solves the task joins the ladder.
            [constant] = smallest.solvers(judge, [smallest.CONSTANT])
            if constant.solves:
                solver, ladder = constant, [constant, *ladder]
        return _Found(judge, scale, ladder, smallest.fewest_actions(judge, solver))


def _first_solver(rungs: list[Rung]) -> Rung | None:
    return next((each for each in rungs if each.solves), None)


def _episodes(found: _Found) -> list[Episode]:
    """The smallest solver, after the best policy of the rungs that do not solve the task."""
    failing = (each for each in found.ladder if not each.solves and known(each.score) is not None)
    rungs = {
        "smaller": max(failing, key=lambda each: each.score, default=None),
        "smallest": _first_solver(found.ladder),
    }
    profile, names, players = found.judge.profile, {}, []
    for role, rung in rungs.items():
        if rung and rung.policy:
            names[role] = rung.name
            players.append((role, profile, padding.padded(rung.policy)))
    return [
        {**each, "row": profile.name, "task_name": names[each["role"]]}
        for each in replays.side_by_side(players, found.judge.seed, worst_for="smaller")
    ]


def _entry(found: _Found) -> dict[str, Any]:
    profile, actions, scale = found.judge.profile, found.judge.task.actions, found.scale
    solver, fewest = _first_solver(found.ladder), _first_solver(found.by_actions)
    return {
        "name": profile.name,
        "smallest": solver and solver.name,
        "actions": fewest and fewest.actions,
        "all_actions": actions.size,
        "discrete": isinstance(actions, OneHot),
        "ladder": [*map(_row, found.ladder)],
        "action_ladder": [*map(_row, found.by_actions)],
        "threshold": scale.stated,
        "floor": scale.floor,
        "threshold_source": scale.threshold_source,
        "floor_source": scale.floor_source,
        "budget": {"expert_steps": profile.expert_steps, **profile.effort.of_solvers()},
    }


def _row(rung: Rung) -> dict[str, Any]:
    return {
        "space": rung.name,
        "actions": rung.actions,
        "score": known(rung.score),
        "interval": rung.interval and [*rung.interval],
        "return": known(rung.mean_return),
        "episodes": rung.episodes,
        "solves": rung.solves,
        "memory": bool(rung.policy and rung.policy.memory_size),
        "starts": rung.starts,
        "failed": rung.failed,
    }
