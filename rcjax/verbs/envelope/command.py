"""The options of `envelope`, and its command."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from rcjax._options import POLICY, TASK, Budget, Option, Policy, Preset, Resumable, count
from rcjax.verbs.command import Command


class Options(Preset, Resumable, total=False):
    policies: Annotated[
        Policy | Iterable[Policy] | Mapping[str, Policy],
        Option(
            f"A policy to test. Give up to 64 to rank them. {POLICY}",
            "POLICY",
            list[str],
            (),
            "policy",
        ),
    ]
    vary: Annotated[
        str | Iterable[str] | Mapping[str, Any],
        Option(
            "A task option to vary, with a range that holds its nominal value. KEY=LOW..HIGH:N "
            "gives N evenly spaced values, and KEY=A,B,… gives only those listed. You can vary up "
            "to 12 options.",
            "KEY=LOW..HIGH",
            list[str],
            (),
        ),
    ]
    threshold: Annotated[
        float | None,
        Option(
            "The mean return that counts as success. By default it is the task's own threshold, "
            "or else it is set at 95% of the best policy's score.",
            "X",
        ),
    ]
    require: Annotated[
        str | Iterable[str] | None,
        Option(
            "A bound that a metric's mean must keep, such as 'terminated<=0.05'. Repeat this "
            "option to give several. Success then depends on these bounds alone, unless you also "
            "give a threshold.",
            "METRIC<=X",
            list[str],
        ),
    ]
    points: Annotated[
        int | None,
        count(
            "How many points of the ranges to test. The standard preset has 1,024, or fewer for a "
            "task whose steps are slow."
        ),
    ]
    episodes: Annotated[
        int | None,
        count(
            "How many episodes to play at each point at first; a point in doubt gets more. The "
            "standard preset has 64, or fewer for a task whose steps are slow."
        ),
    ]
    budget: Annotated[
        Budget | None, Option("An `rcjax.Budget`, of which only episodes applies here.")
    ]


COMMAND = Command(
    "envelope",
    "Find where your policies fail as a task's options change.\n\nThe policies are ranked by the "
    "share of the options' ranges in which they succeed. Nothing is trained.",
    {"task": f"The nominal task, whose options are varied. {TASK}"},
    Options,
    lambda task: ("envelope", task),
)
