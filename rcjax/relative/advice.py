"""What a user should know about the experts and scale behind a result, and the flag that helps."""

from collections.abc import Iterator

from rcjax.experts.profile import TaskProfile
from rcjax.experts.scales import Scale
from rcjax.relative.estimate import Estimate
from rcjax.tasks.spaces import outline

# An expert hardly beats a constant action if it gains less than this share of its own margin.
WEAK_LEAD = 0.1
# Thresholds differ much if they are this share of the way to the floor apart.
UNLIKE = 0.05
MORE_STEPS = 4


def on_task(profile: TaskProfile, scale: Scale, flag: str | None = None) -> Iterator[str]:
    """`flag` takes the user's own expert for this task, if the command has one."""
    name = profile.name
    if scale.floor_source == "random":
        yield (
            f"The default floor of 0 is no lower than success on {name}, so its floor is the "
            f"return of random actions, {scale.floor:.4g}."
        )
    sets_threshold = scale.threshold_source == "expert"
    if sets_threshold and profile.base:
        name = f"{name} before its dotted options"
        profile, flag = profile.base, None
    if not (profile.experts and profile.experts.ranked):
        return
    earned, remedy = profile.measure_expert(), _remedy(profile, flag)
    if sets_threshold and profile.experts.still_improving:
        yield f"The expert that sets the threshold of {name} was still improving; {remedy}."
    for constant in profile.find_constants()[: int(sets_threshold)]:
        if earned - constant.mean_return < WEAK_LEAD * (earned - scale.floor):
            yield (
                f"The expert that sets the threshold of {name} returns {earned:.4g}, and hardly "
                f"beats a constant action's {constant.mean_return:.4g}; {remedy}."
            )
    if earned < scale.threshold and not sets_threshold:
        yield (
            f"The best expert for {name} returns {earned:.4g}, below the threshold of "
            f"{scale.threshold:.4g}. If more is possible, {remedy}."
        )


def on_thresholds(first: Scale, second: Scale, *, flags: bool) -> Iterator[str]:
    sources = {first.threshold_source, second.threshold_source}
    apart = abs(first.threshold - second.threshold) / (first.threshold - first.floor)
    if "expert" in sources and "shared" not in sources and apart > UNLIKE:
        yield (
            f"Each task is graded by its own threshold, {first.threshold:.4g} and "
            f"{second.threshold:.4g}, so C does not count that difference. If their returns mean "
            f"the same, grade both by one with {'' if flags else 'compare '}--threshold task2."
        )


def on_reduction(estimate: Estimate) -> list[str]:
    """That tasks reduce says nothing of how far apart they are."""
    first, second = estimate.problem.first, estimate.problem.second
    shapes = {
        (outline(s.task.observation_space), outline(s.task.action_space)) for s in (first, second)
    }
    if estimate.verdict.name != "reduces" or len(shapes) > 1 or first.name == second.name:
        return []
    return ["To see how much adapting that takes, run `rcjax distance` on the same two tasks."]


def _remedy(profile: TaskProfile, flag: str | None) -> str:
    if profile.expert or not profile.experts:
        return f"check the policy's options, or leave out {flag}"
    longer = f"train longer with --expert-steps {MORE_STEPS * profile.experts.steps}"
    return f"{longer}, or give your own with {flag}" if flag else longer
