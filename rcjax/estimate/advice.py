"""What a user should know about the experts and scale behind a result, and the flag that helps."""

from collections.abc import Iterator, Sequence

from rcjax.core.networks.memory import History
from rcjax.estimate import verdict
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Return, Scale
from rcjax.estimate.findings import Estimate
from rcjax.estimate.problem import Problem
from rcjax.tasks import variants
from rcjax.tasks.robots.notes import physics_notes

# Thresholds differ much if they are this share of the way to the floor apart.
UNLIKE = 0.05
MORE_STEPS = 4


def on_task(
    profile: TaskProfile, scale: Scale, flag: str | None = None, *, is_moot: bool = False
) -> Iterator[str]:
    """`flag` takes the user's own expert for this task, if the command has one.

    An expert's shortfall `is_moot` if a wrapped policy has solved the task, or if the expert lacks
    the memory that the task needs.
    """
    name = profile.name
    yield from on_physics(profile)
    if scale.floor_source == "random" and scale.is_known:
        yield (
            f"The default floor of 0 is no lower than success on {name}, so its floor is the "
            f"return of random actions, {scale.floor:.4g}."
        )
    if scale.is_measured and profile.base:
        name = f"{name} without its variant options"
        profile, flag = profile.base, None
    if not profile.known_experts:
        return
    earned, remedy = profile.measure_expert().mean, _remedy(profile, flag)
    if not scale.is_known:
        yield (
            f"On {name} the best policy returns {scale.best:.4g}, the best "
            f"constant action {profile.constant_return().mean:.4g}, and random actions "
            f"{profile.play_randomly().mean:.4g}."
        )
    elif scale.threshold_source == "policy":
        yield (
            f"A policy in this run returns {scale.best:.4g} on {name}, where the "
            f"expert returns {earned:.4g}, so that policy sets the threshold."
        )
        if profile.train_experts().still_improving:
            yield f"That expert was still improving; {remedy}."
    elif scale.threshold_source == "expert" and profile.train_experts().still_improving:
        yield f"The expert that sets the threshold of {name} was still improving; {remedy}."
    elif earned < scale.threshold and not (scale.is_measured or is_moot):
        yield (
            f"The best expert for {name} returns {earned:.4g}, below the threshold of "
            f"{scale.threshold:.4g}. If more is possible, {remedy}."
        )


def on_physics(*profiles: TaskProfile) -> list[str]:
    return physics_notes({profile.name: profile.task.params for profile in profiles})


def on_training(profile: TaskProfile, earned: Return) -> list[str]:
    threshold, remedy = profile.task.threshold, _remedy(profile, None)
    hides = variants.needing_memory(profile.task._lineage())
    if hides and not profile.train_experts().ranked[0].policy.memory_size:
        remedy = "give it memory with --policy-space gru:32"
    if threshold is not None:
        if earned.mean < threshold - 0.01 * abs(threshold - profile.task.floor):
            return [f"The policy's return is below the threshold of {threshold:.4g}; {remedy}."]
    elif not earned.beats(profile.constant_return()):
        return [f"The policy does not clearly beat a constant action; {remedy}."]
    elif profile.train_experts().still_improving:
        return [f"The policy was still improving; {remedy}."]
    return []


def on_memory(problem: Problem) -> list[str]:
    """For an adapter that has left a gap."""
    if isinstance(space := problem.encoder, History) and not space.hidden:
        larger = f"mlp:32x32+history:{space.steps}"
        return [f"If something is hidden, it may be no linear function of the past; try {larger}."]
    hidden = " and ".join(problem.lacks_memory)
    return [f"Only memory can make up for {hidden}; {verdict.TRY_MEMORY}."] if hidden else []


def on_thresholds(names: Sequence[str], scales: Sequence[Scale], *, flags: bool) -> Iterator[str]:
    first, second = scales
    sources = {first.threshold_source, second.threshold_source}
    apart = abs(first.threshold - second.threshold) / (first.threshold - first.floor)
    if sources & {"expert", "policy"} and "shared" not in sources and apart > UNLIKE:
        yield (
            f"{names[0]} and {names[1]} are each graded by their own threshold, "
            f"{first.threshold:.4g} and {second.threshold:.4g}, so C does not count that "
            "difference. If their returns mean the same, grade both by one threshold with "
            f"{'' if flags else 'compare '}--threshold task2."
        )


def on_reduction(estimate: Estimate) -> list[str]:
    """That tasks reduce says nothing of how far apart they are."""
    problem = estimate.problem
    is_comparable = problem.has_equal_shapes and problem.first.name != problem.second.name
    if estimate.verdict.name != "reduces" or not is_comparable:
        return []
    return [
        "To see how much adapting the policies need, run `rcjax distance` on the same two tasks."
    ]


def _remedy(profile: TaskProfile, flag: str | None) -> str:
    if profile.expert or not profile.experts:
        return f"check the policy's options, or leave out {flag}"
    longer = f"train longer with --expert-steps {MORE_STEPS * profile.expert_steps}"
    return f"{longer}, or give your own with {flag}" if flag else longer
