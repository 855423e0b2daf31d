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
    "A task is named by a built-in name (see `rcjax tasks`), file.py:function, file.json, gym/ID, "
    "brax/NAME, playground/NAME or gymnax/NAME. Options follow after commas, as in "
    "cartpole-up,gravity=12. An option given as LOW..HIGH is drawn anew for each episode."
)
POLICY = (
    "A policy is named by file.py:function, an ONNX file, a Stable-Baselines3 .zip file, a brax "
    "checkpoint's folder, or the folder of an rcjax run. Add ,actions=rescale if its actions lie "
    "in [-1, 1], and ,stats=FILE if it was trained on normalised observations."
)
_SPACE = (
    "A function space is identity, diagonal, affine, affine:R (within a radius R of the "
    "identity), or a network such as mlp:32x32. Between discrete sets it can be permutation or "
    "any. From Python it can be a flax module."
)
FUNCTION = "FILE.py:FUNCTION"
_PRESETS = "quick|standard|paper"


class Seeded(TypedDict, total=False):
    seed: Annotated[int, count("The seed from which all of the run's random numbers are drawn.", 0)]


class Tracked(TypedDict, total=False):
    callback: Annotated[
        Callable[[Event], object] | None,
        Option(
            "A function that is called as the run goes on, with an event that has the `stage`, "
            "its `progress` from 0 to 1, and its `figures`."
        ),
    ]


class Shown(Tracked, total=False):
    progress: Annotated[bool, Option("Whether to show progress on standard error.", default=True)]


class Preset(Seeded, Shown, total=False):
    preset: Annotated[
        str,
        Option(
            "How much work the run does: quick gives a first look, and paper does the most.",
            _PRESETS,
            default="standard",
        ),
    ]


class Saved(TypedDict, total=False):
    out: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "The folder to save the run in. It must be new or empty, or hold an earlier run to "
            "resume or extend. A sweep needs it. Other commands that write a report make a folder "
            "under ./runs by default, and a Python call saves nothing.",
            "DIR",
        ),
    ]


class Resumable(Saved, total=False):
    memory: Annotated[
        str | int | None,
        Option(
            "The most RAM that the run may use, such as 2GB. On a GPU the limit is on each "
            "device's RAM. By default it follows from what the machine has.",
            "SIZE",
        ),
    ]
    checkpoint_every: Annotated[
        float | None,
        Option(
            "How many seconds pass between checkpoints. The default is 60, or more on a slow disk.",
            "SECONDS",
            float,
        ),
    ]


ExpertBudget = Annotated[
    Budget | None,
    Option(
        "An `rcjax.Budget`, of which only expert_steps, expert_learner and episodes apply here."
    ),
]


class Lengths(TypedDict, total=False):
    expert_steps: Annotated[
        int | None,
        count(
            "The most environment steps for training each expert, which is a policy trained on "
            "one task alone. By default the preset decides."
        ),
    ]
    episodes: Annotated[
        int | None,
        count(
            "How many episodes each reported return is averaged over. By default the preset "
            "decides."
        ),
    ]


class Counts(Lengths, total=False):
    """Short for the fields of a `Budget`."""

    iterations: Annotated[
        int | None,
        count(
            "How many iterations each game runs for, or each search for an adapter if the command "
            "plays no game. By default the preset decides."
        ),
    ]
    restarts: Annotated[
        int | None,
        count(
            "How many random starts the search for an adapter makes around each policy. By "
            "default the preset decides."
        ),
    ]


class Budgeted(Counts, total=False):
    budget: Annotated[
        Budget | None,
        Option(
            "An `rcjax.Budget`, which overrides the preset's amounts of work and the learners' "
            "settings."
        ),
    ]


class Training(Preset, Budgeted, Resumable, total=False):
    """What every command takes that trains."""


class Tolerant(TypedDict, total=False):
    tolerance: Annotated[
        float,
        Option(
            "How far below 1 a policy's score may be while the policy still counts as solving its "
            "task. A score is 0 at the task's floor and 1 at its threshold.",
            "X",
            float,
            0.01,
        ),
    ]


class Architecture(TypedDict, total=False):
    policy_space: Annotated[
        Space | None,
        Option(
            "The architecture of the policies that rcjax trains, such as affine, mlp:64x64 or "
            "gru:32, or from Python a flax module. The default is mlp:32x32, or mlp:64x64x64 for "
            "a task whose steps are slow.",
            "SPACE",
        ),
    ]


class Adapters(TypedDict, total=False):
    encoder: Annotated[
        Space | None,
        Option(
            "The function space of the encoder, which turns observations into those that the "
            f"wrapped policy expects. {_SPACE} The encoders affine+history:8 and gru:32 have "
            "memory. By default it is mlp:32x32 for discrete actions and mlp:64x64x64 for "
            "continuous ones, except in transfer, which climbs a ladder.",
            "SPACE",
        ),
    ]
    decoder: Annotated[
        Space | None,
        Option(
            "The function space of the decoder, which turns the wrapped policy's actions into "
            "those of the task to be solved. It is named like the encoder's, and cannot have "
            "memory. By default it is mlp:32 for discrete actions and mlp:64x64x64 for continuous "
            "ones, except in transfer.",
            "SPACE",
        ),
    ]


class Ladder(Adapters, total=False):
    ladder: Annotated[
        str | Iterable[Space] | None,
        Option(
            "Function spaces to try in turn, from small to large, such as identity,affine,mlp:32. "
            "Each serves for both the encoder and the decoder, unless you fix one of the two. By "
            "default only transfer climbs a ladder.",
            "SPACE,…",
        ),
    ]


class Players(TypedDict, total=False):
    learner: Annotated[
        str | Learner | None,
        Option(
            "The reinforcement-learning algorithm that plays the game. The default is ppo; the "
            "paper's method uses sac for continuous actions and pg for discrete ones. From Python "
            "it can be your own `rcjax.Learner`.",
            "pg|ppo|sac",
        ),
    ]
    rule: Annotated[
        str | Rule,
        Option(
            "How the game's two players take their steps: alternating (as in the paper), "
            "extragradient or adaptive. From Python it can be your own `rcjax.Rule`.",
            "RULE",
            default="alternating",
        ),
    ]
    optimizer: Annotated[
        GradientTransformation | None,
        Option(
            "The optax optimiser that trains the game's policy. The default is Adam with clipped "
            "gradients."
        ),
    ]
    adapter_optimizer: Annotated[
        GradientTransformation | None,
        Option(
            "The optax optimiser that trains the game's encoder and decoder. By default it is the "
            "same as `optimizer`."
        ),
    ]


class Grid(TypedDict, total=False):
    seeds: Annotated[
        int | None,
        count(
            "How many times each game is played at each alpha, or each network is fitted, from "
            "different seeds. By default the preset decides."
        ),
    ]
    alphas: Annotated[
        Iterable[float] | None,
        Option(
            "The values of alpha to play the game at. Alpha is the weight that the game's policy "
            "gives to failing on task 1, against solving task 2. By default the preset decides.",
            "A,B,…",
            (float,),
        ),
    ]


class Estimator(Grid, Players, Tolerant, total=False):
    method: Annotated[
        str,
        Option(
            "How C is estimated. The audited method checks the game's outcome with further "
            "searches, and gives a verdict. The paper method runs the published algorithm alone.",
            "audited|paper",
            str,
            "audited",
        ),
    ]


class Graded(TypedDict, total=False):
    threshold: Annotated[
        float | str | None,
        Option(
            "The mean return that counts as success on both tasks, or the word task2 to grade "
            "both by task 2's threshold. By default each task has its own.",
            "X",
        ),
    ]


class TwoExperts(Graded, total=False):
    expert1: Annotated[
        Policy | None,
        Option(
            "Your own policy that solves task 1. By default rcjax trains such experts itself.",
            "POLICY",
        ),
    ]
    expert2: Annotated[
        Policy | None,
        Option(
            "Your own policy that solves task 2, which is also tried as the hardest policy. By "
            "default rcjax trains such experts itself.",
            "POLICY",
        ),
    ]


class Family(TypedDict, total=False):
    vary: Annotated[
        str | Iterable[str] | Mapping[str, Any],
        Option(
            "Turn each task into a family, with one member for each value of the option KEY. "
            "KEY=LOW..HIGH:N gives N evenly spaced values. Repeat this option to get every "
            "combination.",
            "KEY=A,B,…",
            list[str],
            (),
        ),
    ]


class Hosts(TypedDict, total=False):
    coordinator: Annotated[
        str | None,
        Option(
            "The address at which process 0 listens, when several processes share the run. Under "
            "Slurm it is found automatically.",
            "HOST:PORT",
        ),
    ]
    processes: Annotated[
        int | None,
        count(
            "How many processes share the run. The default is one, or under Slurm the number of "
            "its tasks."
        ),
    ]
    process: Annotated[
        int | None,
        Option(
            "The number of this process among those that share the run, counted from 0.", "I", int
        ),
    ]


class Game(Adapters, Players, TwoExperts, Preset, Budgeted, total=False):
    pass


class Comparing(Ladder, Architecture, TwoExperts, Estimator, Training, total=False):
    """All that the estimator takes."""


class Fits(TypedDict, total=False):
    depths: Annotated[
        int | Iterable[int] | None,
        Option(
            "The numbers of hidden layers in the networks to fit. The default is 2.",
            "A,B,…",
            (int,),
        ),
    ]
    widths: Annotated[
        int | Iterable[int] | None,
        Option("The numbers of units in each hidden layer. The default is 32.", "A,B,…", (int,)),
    ]
    value: Annotated[
        str | None,
        Option(
            "Which value function is fitted for a task. By default it is the exact one where that "
            "is known, and otherwise the critic of a SAC agent.",
            "sac|actor-critic|monte-carlo|exact",
        ),
    ]
    agent_steps: Annotated[
        int | None,
        count(
            "How many steps the SAC agent that collects a task's data is trained for. By default "
            "the preset decides."
        ),
    ]


# The keys of `columns`, and what each holds. Each is a flag, such as --action-columns.
COLUMNS = {
    "episode": "the episode's number",
    "step": "the step's number",
    "observation": "the observation",
    "action": "the action",
    "next": "the next observation",
    "reward": "the reward",
    "terminal": "whether the episode terminated",
}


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
