"""`rcjax.distance`: how far apart the tasks of a family are, and which to train on."""

from collections.abc import Iterable
from typing import Unpack

from rcjax import _options
from rcjax._errors import InputError, whole_number
from rcjax.core.task import Task
from rcjax.engine import hosts, runs
from rcjax.estimate import manifests
from rcjax.results.manifest import Manifest
from rcjax.tasks import families
from rcjax.verbs.distance import command, estimator
from rcjax.verbs.distance.family import RADII, Family
from rcjax.verbs.distance.result import Distance
from rcjax.verbs.distance.summary import summarise

MAX_TASKS, MAX_ZERO_SHOT_TASKS = 128, 1024


@_options.takes(command.Options)
def distance(
    *tasks: str | Task | Iterable[str | Task], **options: Unpack[command.Options]
) -> Distance:
    """Train policies on each task, and measure how much adapting they need on every other.

    Example:
        >>> options = {"solvers": 2, "zero_shot": True, "preset": "quick", "progress": False}
        >>> rcjax.distance("cartpole-up", vary="force=5,10", **options).zero_shot.shape
        (2, 2)

    Args:
        tasks: up to 128 names or `Task`s, or one list of them. Their observations must have one
            shape, and so must their actions.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run = runs.Run(options)
    zero_shot, radii, choose = options["zero_shot"], options["radii"], options["choose"]
    if zero_shot and radii is not None:
        raise InputError("zero-shot transfer has no adapter, and so no radius; leave out radii")
    hosts.join(**_options.part(_options.Hosts, options))
    if zero_shot:
        radii = ()
        most, taker, advice = MAX_ZERO_SHOT_TASKS, "a zero-shot map", "use fewer"
    else:
        most, taker = MAX_TASKS, "distance"
        advice = f"use fewer, or --zero-shot for up to {MAX_ZERO_SHOT_TASKS:,}"
    members = families.expand(tasks, options["vary"], most=most, taker=taker, advice=advice)
    if choose is not None:
        choose = whole_number("choose", choose, low=1, high=len(members))
    family = Family.checked(members, RADII if radii is None else radii, options)

    def compute() -> Distance:
        result = summarise(family, *estimator.curves(family))
        return result.choose(choose) if choose else result

    return run.result(lambda: _manifest(family, choose), compute)


def _manifest(family: Family, choose: int | None) -> Manifest:
    settings = {
        "seeds": family.solvers,
        "radii": family.radii,
        "choose": choose,
        "raw_observations": family.members[0].effort.expert_raw_observations,
        "seed": family.root,
        "preset": family.preset,
        "tolerance": family.tolerance,
        "asked_budget": family.budget._asked(),
    }
    entries = [manifests.of_task(profile, settings) for profile in family.members]
    return runs.manifest("distance", representations=entries)
