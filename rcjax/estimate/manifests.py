"""Problems as a run folder records them."""

from collections.abc import Callable, Sequence
from typing import Any

from rcjax.core.fingerprints import fingerprint
from rcjax.core.networks.function_spaces import Written
from rcjax.core.networks.modules import Custom
from rcjax.engine import runs
from rcjax.estimate import game_setup
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.problem import Problem
from rcjax.estimate.settings import OPTIMIZERS
from rcjax.results.manifest import Manifest


def of(
    command: str, problems: Sequence[Problem], folders: Sequence[str | None] = ()
) -> Callable[[], Manifest]:
    """`folders` says where the last problems' results will be."""
    places = [None] * (len(problems) - len(folders)) + [*folders]
    return lambda: runs.manifest(command, comparisons=[*map(_entry, problems, places)])


def of_task(profile: TaskProfile, settings: dict[str, Any]) -> dict:
    """The entry of a task that is trained on by itself."""
    fingerprints = {"task": profile.fingerprint, **_of_space(profile)}
    space = profile.effort.policy_space.name
    return {"task": profile.name, **settings, "policy_space": space, "fingerprints": fingerprints}


def _of_space(profile: TaskProfile) -> dict[str, str]:
    space, seen = profile.effort.policy_space, profile.unscaled.observations
    return {"policy_space": space.fingerprint(seen)} if isinstance(space, Custom) else {}


def _entry(problem: Problem, place: str | None) -> dict:
    fingerprints: dict[str, Any] = {
        "task1": problem.first.fingerprint,
        "task2": problem.second.fingerprint,
    }
    for role, space, source in (
        ("encoder", problem.encoder, problem.first.unscaled.observations),
        ("decoder", problem.decoder, problem.second.unscaled.actions),
    ):
        if isinstance(space, Custom | Written):  # the others are known by their names
            fingerprints[role] = space.fingerprint(source)
    settings = problem.settings.to_dict()
    settings |= {"asked_budget": problem.settings.budget._asked(), "threshold": problem.threshold}
    for role, profile in (("expert1", problem.first), ("expert2", problem.second)):
        settings[role] = profile.expert and profile.expert.name
        if profile.expert:
            fingerprints[role] = profile.expert.fingerprint(profile.unscaled.observations)
    settings["policy_space"] = problem.second.effort.policy_space.name
    fingerprints |= _of_space(problem.second)
    for role, optimizer in zip(OPTIMIZERS, problem.settings.optimizers, strict=True):
        settings[role] = optimizer and "given"
    if own := problem.settings.own_parts:
        settings["game"] = " and ".join(own.values())
        rate = problem.settings.game_learner.learning_rate  # an input of the traced program
        fingerprints["game"] = f"{fingerprint(game_setup.traced(problem))} at {rate}"
    if problem.given:
        seen = problem.second.unscaled.observations
        settings["policies"] = [each.name for each in problem.given]
        fingerprints["policies"] = [each.fingerprint(seen) for each in problem.given]
    return {**problem.names, **settings, "folder": place, "fingerprints": fingerprints}
