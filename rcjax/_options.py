"""Every option, declared once: for Python, for the command line and for sweep files.

This imports no JAX, so the command's help is quick.
"""

import dataclasses
import functools
import inspect
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar

from rcjax._errors import suggest

if TYPE_CHECKING:
    from flax import linen, nnx
    from optax import GradientTransformation

    from rcjax.core.game import Rule
    from rcjax.core.learners.learner import Learner
    from rcjax.estimate.learning.budget import Budget

    Space = str | linen.Module | nnx.Module
else:
    Budget = GradientTransformation = Learner = Rule = Space = Any
# Whatever `import_policy` takes.
Policy = Any
F = TypeVar("F", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Option:
    """How an option is explained, and how the command line reads it.

    Attributes:
        metavar: stands for its value in the help. Without one, only Python has the option.
        kind: the type of the flag. A tuple of one type stands for values with commas between.
        flag: its name on the command line, if that differs, as a repeated one's does.
    """

    help: str
    metavar: str | None = None
    kind: Any = str
    default: Any = None
    flag: str | None = None


@dataclasses.dataclass(frozen=True)
class Event:
    """What a `callback` is given: the stage, the share of it that is done, and its figures."""

    stage: str
    progress: float
    figures: dict[str, float]


def _count(help: str, default: int | None = None) -> Option:
    return Option(help, "N", int, default)


def _switch(help: str) -> Option:
    return Option(help, "", bool, False)


TASK = (
    "A built-in name, file.py:function, file.json, gym/ID, brax/NAME, playground/NAME or "
    "gymnax/NAME, then any ,key=value options. A value LOW..HIGH is drawn anew for each episode."
)
POLICY = (
    "file.py:function, file.onnx, Stable-Baselines3's file.zip, or the folder of a brax "
    "checkpoint or of a run. Add ,actions=rescale if it acts in [-1, 1], and ,stats=FILE if it "
    "saw normalised observations."
)
_SPACE = (
    "identity, affine:R for a radius R, affine, widths such as mlp:32x32, or if discrete, "
    "permutation or any; with memory, affine+history:8 or gru:32. From Python also a flax module."
)
_MAPS = "identity, permutation, any, or a list of maps such as [[0,1],[1,0]]."
_FUNCTION = "FILE.py:FUNCTION"
_PRESETS = "quick|standard|paper"


class Seeded(TypedDict, total=False):
    seed: Annotated[int, _count("The root of all randomness.", 0)]


class Tracked(TypedDict, total=False):
    callback: Annotated[
        Callable[[Event], object] | None,
        Option("A function that is given each event, with its stage, progress and figures."),
    ]


class Shown(Tracked, total=False):
    progress: Annotated[bool, Option("Whether to show progress.", default=True)]


class Preset(Seeded, Shown, total=False):
    preset: Annotated[str, Option("How much work to spend.", _PRESETS, default="standard")]


class Saved(TypedDict, total=False):
    out: Annotated[
        str | os.PathLike[str] | None,
        Option("A new or empty folder to save in, or a run to resume or to grow.", "DIR"),
    ]


class Resumable(Saved, total=False):
    memory: Annotated[
        str | int | None,
        Option("As in 2GB: for the process on a CPU, and else for each device.", "SIZE"),
    ]
    checkpoint_every: Annotated[
        float | None, Option("Between saves: 60, or more on a slow disk.", "SECONDS", float)
    ]


class Lengths(TypedDict, total=False):
    expert_steps: Annotated[int | None, _count("The most environment steps of each expert's run.")]
    episodes: Annotated[int | None, _count("Behind each reported return.")]


class Counts(Lengths, total=False):
    """Short for the fields of a `Budget`."""

    iterations: Annotated[
        int | None, _count("Of each run in the main search: the game, or else the adapter's.")
    ]
    restarts: Annotated[int | None, _count("Of the search for an adapter around each policy.")]


class Budgeted(Counts, total=False):
    budget: Annotated[
        Budget | None, Option("The work to do and the learners' settings, in place of a preset's.")
    ]


class Training(Preset, Budgeted, Resumable, total=False):
    """What every command takes that trains."""


class Tolerant(TypedDict, total=False):
    tolerance: Annotated[
        float, Option("A policy is admissible with a score within this of 1.", "X", float, 0.01)
    ]


class Architecture(TypedDict, total=False):
    policy_space: Annotated[
        Space | None,
        Option(
            "Of trained policies: affine, mlp:64x64, gru:32 and so on, or a flax module.", "SPACE"
        ),
    ]


class Adapters(TypedDict, total=False):
    encoder: Annotated[Space | None, Option(f"H: {_SPACE}", "SPACE")]
    decoder: Annotated[Space | None, Option("G, likewise, but without memory.", "SPACE")]


class Ladder(Adapters, total=False):
    ladder: Annotated[
        str | Iterable[Space] | None,
        Option("Spaces from small to large, each as H and G or as the one not given.", "SPACE,…"),
    ]


class Players(TypedDict, total=False):
    learner: Annotated[
        str | Learner | None,
        Option(
            "The game's loss, by default ppo. The paper's method has sac if actions are "
            "continuous, and else pg. From Python it can be a learner of your own.",
            "pg|ppo|sac",
        ),
    ]
    rule: Annotated[
        str | Rule,
        Option(
            "How the game's players move: alternating, as in the paper, extragradient or "
            "adaptive. From Python it can be an rcjax.Rule.",
            "RULE",
            default="alternating",
        ),
    ]
    optimizer: Annotated[
        GradientTransformation | None,
        Option("Any optax transformation, for the game's policy. By default Adam, clipped."),
    ]
    adapter_optimizer: Annotated[
        GradientTransformation | None,
        Option("For the game's encoder and decoder, if it is to differ from optimizer."),
    ]


class Grid(TypedDict, total=False):
    seeds: Annotated[int | None, _count("Runs side by side: games at each alpha, or fits.")]
    alphas: Annotated[
        Iterable[float] | None, Option("Weights of the adversarial term.", "A,B,…", (float,))
    ]


class Estimator(Grid, Players, Tolerant, total=False):
    method: Annotated[
        str, Option("paper is the paper's algorithm as printed.", "audited|paper", str, "audited")
    ]


class Graded(TypedDict, total=False):
    threshold: Annotated[
        float | str | None,
        Option(
            "The return that counts as success. Of two tasks it grades both, and may be task2.", "X"
        ),
    ]


class TwoExperts(Graded, total=False):
    expert1: Annotated[
        Policy | None, Option("Your own policy for task 1, in place of trained experts.", "POLICY")
    ]
    expert2: Annotated[Policy | None, Option("Likewise for task 2, and a candidate.", "POLICY")]


class Family(TypedDict, total=False):
    vary: Annotated[
        str | Iterable[str] | Mapping[str, Any],
        Option(
            "Expand each task into a family; LOW..HIGH:N gives N even steps. Can be repeated.",
            "KEY=A,B,…",
            list[str],
            (),
        ),
    ]


class Hosts(TypedDict, total=False):
    coordinator: Annotated[
        str | None, Option("Where process 0 listens, outside Slurm.", "HOST:PORT")
    ]
    processes: Annotated[int | None, _count("How many share the run.")]
    process: Annotated[int | None, Option("This one's number, from 0.", "I", int)]


class Game(Adapters, Players, TwoExperts, Preset, Budgeted, total=False):
    pass


class Compare(Ladder, Architecture, TwoExperts, Estimator, Training, total=False):
    candidates: Annotated[
        Policy | Iterable[Policy],
        Option(f"Yours for task 2, to audit too. {POLICY}", "POLICY", list[str], (), "candidate"),
    ]


class Order(Family, Adapters, Architecture, Estimator, Training, total=False):
    exact: Annotated[bool, _switch("Solve finite tasks exactly; both spaces are then any.")]


class Distance(Family, Architecture, Tolerant, Training, Hosts, total=False):
    solvers: Annotated[int, _count("Policies to train for each task.", 8)]
    radii: Annotated[
        Iterable[float] | None, Option("Of the adapter; by default 0 to 1.", "A,B,…", (float,))
    ]
    zero_shot: Annotated[bool, _switch("No adapters, for up to 1,024 tasks.")]
    choose: Annotated[int | None, _count("Pick so many tasks, whose solvers cover the most.")]
    raw_observations: Annotated[bool, _switch("Train solvers on unwhitened observations.")]


class Transfer(Ladder, Training, total=False):
    threshold: Annotated[
        float | None, Option("The return that counts as success on the target.", "X")
    ]
    expert: Annotated[
        Policy | None,
        Option("Your own policy for the target, in place of trained experts.", "POLICY"),
    ]


class Train(Architecture, Preset, Lengths, Resumable, total=False):
    budget: Annotated[
        Budget | None, Option("Only its expert_steps, expert_learner and episodes apply.")
    ]


class Envelope(Preset, Resumable, total=False):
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
    points: Annotated[int | None, _count("That stand for the ranges: 1,024, or 128 if costly.")]
    episodes: Annotated[int | None, _count("At each point: 64, or 16 if the task is costly.")]
    budget: Annotated[Budget | None, Option("Only its episodes apply.")]


class Verify(TwoExperts, Tolerant, Training, total=False):
    encoder: Annotated[
        Callable[[Any], Any] | str | None,
        Option("h, from task 1's observation to task 2's.", _FUNCTION),
    ]
    decoder: Annotated[
        Callable[[Any], Any] | str | None, Option("g, from task 2's action to task 1's.", _FUNCTION)
    ]
    policies: Annotated[
        Policy | Iterable[Policy] | None,
        Option("For task 2. By default they are sought.", "POLICY", list[str], flag="policy"),
    ]


class Exact(Tolerant, Saved, Tracked, total=False):
    encoder: Annotated[str | Iterable[Iterable[int]], Option(f"H: {_MAPS}", "SPACE", str, "any")]
    decoder: Annotated[str | Iterable[Iterable[int]], Option("G, likewise.", "SPACE", str, "any")]


class Sweep(Shown, Budgeted, Resumable, Hosts, total=False):
    shard: Annotated[str | None, Option("Run every Nth comparison; I counts from 0.", "I/N")]
    dry_run: Annotated[bool, _switch("Give the cells, their memory and their time, and stop.")]


class Fits(TypedDict, total=False):
    depths: Annotated[
        int | Iterable[int] | None, Option("Hidden layers; 2 by default.", "A,B,…", (int,))
    ]
    widths: Annotated[
        int | Iterable[int] | None, Option("Units in each; 32 by default.", "A,B,…", (int,))
    ]
    value: Annotated[
        str | None, Option("For a task: what its value is.", "sac|actor-critic|monte-carlo|exact")
    ]
    agent_steps: Annotated[int | None, _count("For a task: the steps of its SAC agent.")]


class Represent(Fits, Preset, Resumable, total=False):
    seeds: Annotated[int | None, _count("Networks for each target and size; 5 by default.")]
    transitions: Annotated[int | None, _count("For a task: how many to collect.")]
    discount: Annotated[
        float | None, Option("For a log: that of its returns; 0.99 by default.", "X", float)
    ]
    columns: Annotated[
        Mapping[str, str | Iterable[str]] | None,
        Option("For CSV and Parquet: names, or patterns such as joint_*.", "NAME,…", dict),
    ]


# The keys of `columns`. Each is a flag, such as --action-columns.
COLUMNS = ("episode", "step", "observation", "action", "next", "reward", "terminal")


class Reproduce(Grid, Fits, Training, total=False):
    pass


class Kept(TypedDict, total=False):
    """Which of a run's policies, and the code that it needs, since code is never stored."""

    source: Annotated[
        int | str | None, Option("In an order or a map: the task that it solves.", "N", int)
    ]
    target: Annotated[
        int | str | None, Option("In an order or a map: the task it is adapted to.", "N", int)
    ]
    solver: Annotated[int | None, _count("In a map: which solver; by default 0, the best.")]
    policy: Annotated[Any, Option("The run's policy, if that was code or a module.", _FUNCTION)]
    encoder: Annotated[Any, Option("The flax module that H was, if it was one.")]
    decoder: Annotated[Any, Option("Likewise for G.")]


class LoadPolicy(Kept, total=False):
    adapted: Annotated[bool, Option("Whether it comes with its adapter.", default=True)]


class Export(Kept, total=False):
    unadapted: Annotated[bool, _switch("Write the policy alone.")]
    force: Annotated[bool, _switch("Replace a file that is no export of this run.")]


@functools.cache
def declared(group: type) -> dict[str, Option]:
    hints = typing.get_type_hints(group, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def filled(group: type, given: Mapping[str, Any], taker: str) -> dict[str, Any]:
    """`given`, and the default of every other option."""
    options = declared(group)
    if unknown := [name for name in given if name not in options]:
        raise TypeError(f"{taker}() has no option {unknown[0]!r}; {suggest(unknown[0], options)}")
    return {name: given.get(name, option.default) for name, option in options.items()}


def part(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in declared(group) if name in options}


def takes(group: type) -> Callable[[F], F]:
    """For a function of `**options`: fills in their defaults, and shows them in its help."""

    def decorate(function: Any) -> Any:
        whole, options = inspect.signature(function), declared(group)
        *own, _ = whole.parameters.values()
        names = {each.name for each in own}

        @functools.wraps(function)
        def taking(*arguments: Any, **given: Any) -> Any:
            named = {name: given.pop(name) for name in names & given.keys()}
            taker = function.__qualname__.removesuffix(".__init__")
            return function(*arguments, **named, **filled(group, given, taker))

        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(key, keyword, default=x.default) for key, x in options.items()]
        taking.__signature__ = whole.replace(parameters=own + added)  # type: ignore[attr-defined]
        listed = "".join(f"\n    {name}: {each.help}" for name, each in options.items())
        taking.__doc__ = f"{inspect.getdoc(function) or ''}\n\nOptions:{listed}"
        return taking

    return decorate
