"""The options that verbs share, each declared once: for Python, the command line and sweep files.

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


def count(help: str, default: int | None = None) -> Option:
    return Option(help, "N", int, default)


def switch(help: str) -> Option:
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
    "identity, diagonal, affine:R for a radius R, affine, widths such as mlp:32x32, or if "
    "discrete, permutation or any; with memory, affine+history:8 or gru:32. From Python also a "
    "flax module."
)
FUNCTION = "FILE.py:FUNCTION"
_PRESETS = "quick|standard|paper"


class Seeded(TypedDict, total=False):
    seed: Annotated[int, count("The root of all randomness.", 0)]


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


ExpertBudget = Annotated[
    Budget | None, Option("Only its expert_steps, expert_learner and episodes apply.")
]


class Lengths(TypedDict, total=False):
    expert_steps: Annotated[int | None, count("The most environment steps of each expert's run.")]
    episodes: Annotated[int | None, count("Behind each reported return.")]


class Counts(Lengths, total=False):
    """Short for the fields of a `Budget`."""

    iterations: Annotated[
        int | None, count("Of each run in the main search: the game, or else the adapter's.")
    ]
    restarts: Annotated[int | None, count("Of the search for an adapter around each policy.")]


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
    seeds: Annotated[int | None, count("Runs side by side: games at each alpha, or fits.")]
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
    processes: Annotated[int | None, count("How many share the run.")]
    process: Annotated[int | None, Option("This one's number, from 0.", "I", int)]


class Game(Adapters, Players, TwoExperts, Preset, Budgeted, total=False):
    pass


class Comparing(Ladder, Architecture, TwoExperts, Estimator, Training, total=False):
    """All that the estimator takes."""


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
    agent_steps: Annotated[int | None, count("For a task: the steps of its SAC agent.")]


# The keys of `columns`. Each is a flag, such as --action-columns.
COLUMNS = ("episode", "step", "observation", "action", "next", "reward", "terminal")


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
