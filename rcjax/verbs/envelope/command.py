"""The options of `envelope`, and its command."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from rcjax._options import POLICY, TASK, Budget, Option, Policy, Preset, Resumable, count
from rcjax.verbs.command import Command


class Options(Preset, Resumable, total=False):
    policies: Annotated[
        Policy | Iterable[Policy] | Mapping[str, Policy],
        Option(f"Can be repeated. {POLICY}", "POLICY", list[str], (), "policy"),
    ]
    vary: Annotated[
        str | Iterable[str] | Mapping[str, Any],
        Option(
            "An option and its range; or N even steps, LOW..HIGH:N; or A,B,…. Can be repeated.",
            "KEY=LOW..HIGH",
            list[str],
            (),
        ),
    ]
    threshold: Annotated[
        float | None,
        Option("The return that counts as success: the task's, or 0.95 of the best policy's.", "X"),
    ]
    require: Annotated[
        str | Iterable[str] | None,
        Option(
            "A bound on a metric's mean, such as 'terminated<=0.05'. Can be repeated. It takes the "
            "threshold's place, unless that is given too.",
            "METRIC<=X",
            list[str],
        ),
    ]
    points: Annotated[int | None, count("That stand for the ranges: 1,024; fewer if costly.")]
    episodes: Annotated[int | None, count("At each point: 64; fewer if the task is costly.")]
    budget: Annotated[Budget | None, Option("Only its episodes apply.")]


COMMAND = Command(
    "envelope",
    "Find where your policies break as TASK's options vary, and rank them. Trains nothing.",
    {"task": TASK},
    Options,
    lambda task: ("envelope", task),
)
