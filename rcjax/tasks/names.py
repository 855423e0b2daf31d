"""Tasks from text: `NAME[,key=value…]`, where NAME is built in, a library's or the user's."""

import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from rcjax._errors import InputError, suggest, summarise, user_path
from rcjax.tasks import bits, environments, finite, ranges, robots, variants
from rcjax.tasks.cartpole import cartpole
from rcjax.tasks.grasp import grasp
from rcjax.tasks.navigation import navigation
from rcjax.tasks.task import Task
from rcjax.tasks.user_code import FUNCTION_NAME, imported
from rcjax.tasks.walker2d import walker2d

BUILT_IN: dict[str, tuple[Callable[..., Task], str]] = {
    "cartpole-up": (functools.partial(cartpole, True), "Balance a pole upright on a cart."),
    "cartpole-down": (functools.partial(cartpole, False), "Keep a pole hanging from a cart."),
    "walker2d": (walker2d, "Walk at a given speed; without one, as fast as possible."),
    "ant": (robots.ant, "Run on four legs: Gymnasium's Ant-v4."),
    "hopper": (robots.hopper, "Hop on one leg: Gymnasium's Hopper-v4."),
    "half-cheetah": (robots.half_cheetah, "Run on two legs: Gymnasium's HalfCheetah-v4."),
    "inverted-pendulum": (robots.inverted_pendulum, "Gymnasium's InvertedPendulum-v4."),
    "parity": (bits.parity, "Clear n bits by flipping two at a time."),
    "majority": (bits.majority, "Bring n bits to a goal, each at its own turn."),
    "navigation": (navigation, "Reach a goal on one side of a grid, among random obstacles."),
    "grasp": (grasp, "Grasp a known object in one step, from a camera's view of its keypoints."),
}

_FILE_NAME = re.compile(r"(?P<path>.+?\.json)\s*(?:,(?P<options>.*))?", re.IGNORECASE)
_LIBRARY_NAME = re.compile(rf"({'|'.join(environments.LIBRARIES)})/(.+)", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "none": None}


def make_task(task: str | Task, /, options: str = "") -> Task:
    """The task that a name such as `cartpole-up,gravity=12` or `robot.py:make,mass=2` stands for.

    `options` are added to the name's. A `Task` takes only dotted ones, such as `obs.delay=1`.
    So does an environment of Gymnasium, brax, MuJoCo Playground or gymnax.

    Example:
        >>> rcjax.make_task("cartpole-up,gravity=12", "obs.history=2").observation_space.shape
        (8,)
    """
    return resolve(task, options, build)


def resolve(task: str | Task, options: str, then: Callable[..., Any]) -> Any:
    """What `then` gives for the arguments of `build`. A `Task` with no options comes back."""
    if not isinstance(options, str):
        raise InputError(f"options are text such as 'obs.delay=1', not {options!r}")
    if environments.is_environment(task):
        task = environments.environment_task(task)
    if isinstance(task, Task):
        text = f"{task.name or 'task'},{options}"
        return then(text, lambda: task, options) if options.strip() else task
    if not isinstance(task, str):
        raise InputError(
            f"a task is a name, an rcjax.Task, or an environment of {environments.KINDS}, "
            f"not a {type(task).__name__}"
        )

    text = ",".join(filter(None, (task.strip(), options.strip())))
    name, _, options = text.partition(",")
    if name.strip().lower() in BUILT_IN:
        return then(text, BUILT_IN[name.strip().lower()][0], options)
    if (match := _FILE_NAME.fullmatch(text)) and not FUNCTION_NAME.fullmatch(text):
        with _blamed_on(text):
            fields = finite.read(user_path(match["path"]))
        options = match["options"] or ""
        make = finite.remembering_task if "obs.history" in options.lower() else finite.finite_task
        return then(text, functools.partial(make, **fields), options)
    if match := FUNCTION_NAME.fullmatch(text):
        with imported(match["source"], match["function"]) as function:
            source = match["source"]
            source = str(user_path(source).resolve()) if source.lower().endswith(".py") else source
            home = {"source": source, "function": match["function"]}
            return then(text, function, match["options"] or "", home)
    if match := _LIBRARY_NAME.fullmatch(name.strip()):
        make = functools.partial(environments.named, match[1].lower(), match[2])
        return then(text, make, options)
    if name.strip().lower().endswith(".xml"):
        raise InputError(
            f"{name.strip()} has no reward; return rcjax.mjcf_task(model, reward=…) from a "
            "function, and name that as file.py:function"
        )
    raise InputError(
        f"unknown task {name!r}; {suggest(name, BUILT_IN)}, or name your own as "
        "file.py:function, file.json, gym/ID, brax/NAME, playground/NAME or gymnax/NAME"
    )


def build(
    text: str, function: Callable[..., Task], options: str, home: dict[str, str] | None = None
) -> Task:
    """`home` says where another process finds the function."""
    given = parse_options(f"task {text!r}", options)
    keywords = {key: value for key, value in given.items() if "." not in key}
    parameters = inspect.signature(function).parameters
    scale, horizon = {}, None
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        scale = {
            key: keywords.pop(key)
            for key in {"threshold", "floor"} & keywords.keys() - {*parameters}
        }
        if home and "horizon" not in parameters:
            horizon = keywords.pop("horizon", None)
        for key in (key for key in keywords if key not in parameters):
            advice = suggest(key, parameters) if parameters else "it takes none"
            raise InputError(f"task {text!r} has no option {key!r}; {advice}")

    def built(values: dict[str, Any]) -> Task:
        task = environments.made_by(function, values, home, horizon) if home else function(**values)
        if environments.is_environment(task):
            return environments.environment_task(task, horizon=horizon)
        if not isinstance(task, Task):
            raise InputError(f"it gave a {type(task).__name__}; return an rcjax.Task")
        if horizon not in (None, task.horizon):
            raise InputError("it has no option 'horizon'; give its function one")
        return task

    with _blamed_on(text):
        whole = [key.lower() for key, each in parameters.items() if each.annotation in (int, "int")]
        task = dataclasses.replace(ranges.build(built, keywords, whole), **scale)

    def name(chosen: str) -> str:
        """Variants of one named task must stay distinguishable in results."""
        stem = text.removesuffix(options).rstrip(", ")
        if task.name is None:
            return text if chosen == options else f"{stem},{chosen}".rstrip(",")
        differs = parse_options(text, chosen).keys() - {"name"}
        return f"{task.name},{chosen.strip()}" if differs else task.name

    plain = [each for each in options.split(",") if "." not in each.partition("=")[0]]
    varied = dataclasses.replace(task, name=name(",".join(plain)))
    for key in (key for key in given if "." in key):
        varied = variants.vary(varied, key, given[key])
    return dataclasses.replace(varied, name=name(options))


@contextlib.contextmanager
def _blamed_on(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"task {text!r}: {error}") from error
    except Exception as error:
        raise InputError(f"task {text!r} could not be built; fix {summarise(error)}") from error


def parse_options(owner: str, options: str) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for option in filter(str.strip, options.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not (key and equals and value):
            raise InputError(f"{owner}: write {option.strip()!r} as key=value")
        if key in keywords:
            raise InputError(f"{owner} sets {key!r} twice; keep one")
        keywords[key] = _parse_value(value)
    return keywords


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return ranges.parse(text) or _WORDS.get(text.lower(), text)
