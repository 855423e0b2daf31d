"""Every return that a run measures on a task counts toward a threshold that is not given."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from rcjax.engine import progress
from rcjax.engine.seeds import Seed
from rcjax.experts.profile import TaskProfile, measure
from rcjax.experts.scales import Return
from rcjax.learning import evaluation
from rcjax.networks.coordinates import Coordinates
from rcjax.networks.policies import Actor, Policy
from rcjax.networks.wrapped import unadapted

# A rise by less than this share of the way from the floor is not worth working anything out again.
NEGLIGIBLE = 0.005


class Offer(NamedTuple):
    """What an actor earned on a task, perhaps on episodes that chose it."""

    profile: TaskProfile
    actor: Actor
    mean_return: float


def offer(offers: Iterable[Offer]) -> bool:
    """Whether a threshold rose. The best offer for each is measured on new episodes first.

    Dotted options make a task no easier, so what is earned on it counts for its base.
    """
    best: dict[TaskProfile, Offer] = {}
    for each in (x for x in offers if x.profile.counts_for_base):
        setter = each.profile.base or each.profile
        if setter.task.threshold is None and _is_higher(setter, Return(each.mean_return)):
            best[setter] = max(best.get(setter, each), each, key=lambda x: x.mean_return)
    rose = False
    for setter, returns in zip(best, measure([each[:2] for each in best.values()]), strict=True):
        if _is_higher(setter, earned := Return.of(returns)):
            progress.announce(
                f"A policy returns {earned.mean:,.6g} on {setter.name}, and so sets its threshold"
            )
            setter.record, rose = earned, True
    return rose


def as_they_are(profile: TaskProfile, policies: list[Policy]) -> list[Offer]:
    """Of those policies whose spaces have the right shapes, on the task and on its base."""
    found = []
    for each in filter(None, (profile, profile.base)) if profile.task.threshold is None else ():
        task = each.survey()
        actors = [
            unadapted(policy, task.observations, task.actions)
            for policy in policies
            if _shapes(policy.network.source, policy.network.target)
            == _shapes(task.observations, task.actions)
        ]
        means = evaluation.returns(task, actors, 1, Seed.of("offers")).mean(1)
        found += [Offer(each, *pair) for pair in zip(actors, means, strict=True)]
    return found


def _shapes(*spaces: Coordinates) -> list[tuple]:
    return [(type(each), each.size, each.shape) for each in spaces]


def _is_higher(setter: TaskProfile, earned: Return) -> bool:
    if not math.isfinite((best := setter.best_return()).mean):
        return math.isfinite(earned.mean)
    span = best.mean - min(setter.task.floor, setter.play_randomly().mean, best.mean)
    return earned.beats(best) and earned.mean > best.mean + NEGLIGIBLE * span
