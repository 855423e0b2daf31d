"""A target that is its source with variant options, so the policy itself can show the job."""

import numpy as np

from rcjax.core.seeds import Seed
from rcjax.estimate.experts import scales
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Return, Scale
from rcjax.estimate.verdict import MARGIN
from rcjax.tasks.tapped import added_options


def is_variant(target: TaskProfile, source: TaskProfile) -> bool:
    added = added_options(target.task, source.task)
    if not added:
        return False
    unvaried = added[0][0]
    if unvaried is source.task:
        return True
    own = TaskProfile(unvaried, source.name, lambda _: source.effort, Seed.of()).fingerprint
    return own is not None and own == source.fingerprint


def has_same_sensors(target: TaskProfile, source: TaskProfile) -> bool:
    """Of a variant."""
    keys = [key for _, key, _ in added_options(target.task, source.task)]
    same_space = target.task.observation_space == source.task.observation_space
    return same_space and not any(key.startswith("obs.") for key in keys)


def without_experts(target: TaskProfile, source: TaskProfile) -> TaskProfile:
    """The user's own expert stays."""
    if target.expert:
        return target
    return target.without_experts(source if has_same_sensors(target, source) else None)


def shown_scale(
    target: TaskProfile, source: TaskProfile, own: np.ndarray, random: np.ndarray
) -> Scale | None:
    """The target's scale, if the policy's `own` returns on the source show what success is.

    They do if they reach a given threshold. Without one, they must clearly beat those of random
    actions and of a `random` policy, and then they set it.
    """
    if target.task.threshold is not None:
        scale = target.scale()
        return scale if scale.on(source.survey()).score(own) >= 1 - MARGIN else None
    best = Return.of(own)
    if target.expert and (given := target.measure_expert()).mean > best.mean:
        best = given
    baselines = Return.of(random), source.play_randomly()
    is_above_floor = best.mean > target.task.floor or target.task._has_default_floor
    if not (is_above_floor and scales.shows_success(target.task, best, *baselines)):
        return None
    return scales.measured(target.name, target.task, best, "policy", *baselines)
