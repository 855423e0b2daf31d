"""Episodes from the same starts at two points: to show a failure, and to tell if an option acts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rcjax.engine.seeds import Seed
from rcjax.learning import recording
from rcjax.relative import replays
from rcjax.relative.envelope import limits
from rcjax.relative.envelope.plan import Plan, Player
from rcjax.tasks.variation import Point

# So many episodes are recorded at a point, or fewer if they would hold too many numbers.
RECORDED, RECORDED_NUMBERS = 32, 2**20
# An option may act only together with others, so it is also tried at so many of the points.
TOGETHER = 16


def of_failure(plan: Plan, player: Player, failure: Point) -> list[dict[str, Any]]:
    """From one start, as named and at the failure. It is the start at which they differ most."""
    task, seed = plan.own.unscaled, Seed.of(plan.root, "episode")
    steps = min(task.dynamics.horizon, replays.MAX_STEPS)
    both = _recorded(plan, player, (plan.variation.named, failure), seed, steps)
    running = [each["ended"].cumsum(0) - each["ended"] == 0 for each in both]
    with np.errstate(all="ignore"):  # the failure may be a divergence, which then comes first
        sound, failed = (x["reward"].sum(0, where=on) for x, on in zip(both, running, strict=True))
        start = np.argmax(sound - failed)
        shown = [
            {key: x[on[:, start], ..., start] for key, x in each.items() if x is not None}
            for each, on in zip(both, running, strict=True)
        ]
        return [
            {"role": role, **replays.in_own_units(task, steps)}
            for role, steps in zip(("sound", "failed"), shown, strict=True)
        ]


def acts(plan: Plan, players: Sequence[Player], index: int, failures: Sequence[Point]) -> bool:
    """Whether that option changes any step of any policy.

    Returns cannot tell, since a robust policy earns the same on tasks that differ.
    """
    axes, horizon = plan.variation.axes, plan.own.task.horizon
    axis = axes[index]
    values = axis.low, axis.high, *axis.scan(plan.own.effort.envelope_steps)
    spread = plan.points[:: max(1, len(plan.points) // TOGETHER)]
    points = [*(limits.alone(axes, index, value) for value in values), *failures, *spread]
    moved = [point for point in dict.fromkeys(points) if point[index] != axis.named]
    for player in players:
        for point in moved:
            back = (*point[:index], axis.named, *point[index + 1 :])
            seed = Seed.of(plan.root, "effect", *point)
            one, other = _recorded(plan, player, (back, point), seed, horizon)
            for key in ("features", "reward", "ended"):
                if not np.array_equal(one[key], other[key], equal_nan=True):
                    return True
    return False


def _recorded(
    plan: Plan, player: Player, points: Sequence[Point], seed: Seed, steps: int
) -> list[dict[str, Any]]:
    fitting = RECORDED_NUMBERS // (steps * plan.own.unscaled.observations.size)
    count = min(plan.episodes, RECORDED, max(1, fitting))
    players = [(plan.environment(point), player.actor) for point in points]
    return recording.record(players, seed, explores=False, environments=count, steps=steps)
