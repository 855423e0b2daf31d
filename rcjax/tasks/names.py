"""Tasks from text: `NAME[,key=value…]`, where NAME is built in, a library's or the user's."""

import functools
import re
from collections.abc import Callable

from rcjax._errors import InputError, suggest, user_path
from rcjax.core.task import Task
from rcjax.tasks import bits, classic_control, environments, finite
from rcjax.tasks.cartpole import cartpole
from rcjax.tasks.grasp import grasp
from rcjax.tasks.navigation import navigation
from rcjax.tasks.recipes import Recipe, blamed_on
from rcjax.tasks.robots import built_in as robots
from rcjax.user_code.functions import FUNCTION_NAME, imported

BUILT_IN: dict[str, tuple[Callable[..., Task], str]] = {
    "cartpole-up": (functools.partial(cartpole, True), "Balance a pole upright on a cart."),
    "cartpole-down": (functools.partial(cartpole, False), "Keep a pole hanging from a cart."),
    "pendulum": (classic_control.pendulum, "Swing a rod upright: Gymnasium's Pendulum-v1."),
    "mountain-car": (classic_control.mountain_car, "Rock uphill: Gymnasium's MountainCar-v0."),
    "acrobot": (classic_control.acrobot, "Swing two links up: Gymnasium's Acrobot-v1."),
    "walker2d": (robots.walker2d, "Walk at a given speed; without one, as fast as possible."),
    "ant": (robots.ant, "Run on four legs: Gymnasium's Ant-v4."),
    "hopper": (robots.hopper, "Hop on one leg: Gymnasium's Hopper-v4."),
    "half-cheetah": (robots.half_cheetah, "Run on two legs: Gymnasium's HalfCheetah-v4."),
    "inverted-pendulum": (robots.inverted_pendulum, "Gymnasium's InvertedPendulum-v4."),
    "parity": (bits.maker(bits.Parity), "Clear n bits by flipping two at a time."),
    "majority": (bits.maker(bits.Majority), "Bring n bits to a goal, each at its own turn."),
    "navigation": (navigation, "Reach a goal on one side of a grid, among random obstacles."),
    "grasp": (grasp, "Grasp a known object in one step, from a camera's view of its keypoints."),
}

_FILE_NAME = re.compile(r"(?P<path>.+?\.json)\s*(?:,(?P<options>.*))?", re.IGNORECASE)
_CONTRACT_NAME = re.compile(r"(?P<path>.+?\.ya?ml)\s*(?:,(?P<options>.*))?", re.IGNORECASE)
_LIBRARY_NAME = re.compile(rf"({'|'.join(environments.LIBRARIES)})/(.+)", re.IGNORECASE)


def make_task(task: str | Task, /, options: str = "") -> Task:
    """Make the task that a name such as `cartpole-up,gravity=12` or `robot.py:make` stands for.

    `options` are added to those in the name. In place of a name you can give a `Task`, or a
    Gymnasium, brax, MuJoCo Playground or gymnax environment. These take only variant options, such
    as `obs.delay=1`.

    Example:
        >>> rcjax.make_task("cartpole-up,gravity=12", "obs.history=2").observation_space.shape
        (8,)
    """
    recipe = read(task, options)
    return recipe.task() if isinstance(task, str) or options.strip() else recipe.function()


def read(task: str | Task, options: str = "") -> Recipe:
    """What a name stands for. A user's file is run, and its function is not yet called."""
    if not isinstance(options, str):
        raise InputError(f"options are text such as 'obs.delay=1', not {options!r}")
    if environments.is_environment(task):
        task = environments.environment_task(task)
    if isinstance(task, Task):
        text = f"{task.name or 'task'},{options}" if options.strip() else task.name or "task"
        return Recipe(text, lambda: task, options)
    if not isinstance(task, str):
        raise InputError(
            f"a task is a name, an rcjax.Task, or an environment of {environments.KINDS}, "
            f"not a {type(task).__name__}"
        )

    text = ",".join(filter(None, (task.strip(), options.strip())))
    name, _, options = text.partition(",")
    if name.strip().lower() in BUILT_IN:
        return Recipe(text, BUILT_IN[name.strip().lower()][0], options)
    if (match := _FILE_NAME.fullmatch(text)) and not FUNCTION_NAME.fullmatch(text):
        with blamed_on(text):
            fields = finite.read(user_path(match["path"]))
        options = match["options"] or ""
        make = finite.remembering_task if "obs.history" in options.lower() else finite.finite_task
        return Recipe(text, functools.partial(make, **fields), options)
    if (match := _CONTRACT_NAME.fullmatch(text)) and _is_contract(text, match["path"]):
        from rcjax.tasks.legged import task as legged  # MuJoCo is slow to import

        with blamed_on(text):
            return Recipe(text, legged.from_file(user_path(match["path"])), match["options"] or "")
    if match := FUNCTION_NAME.fullmatch(text):
        with imported(match["source"], match["function"]) as function:
            source = match["source"]
            source = str(user_path(source).resolve()) if source.lower().endswith(".py") else source
            home = {"source": source, "function": match["function"]}
            return Recipe(text, function, match["options"] or "", home)
    if match := _LIBRARY_NAME.fullmatch(name.strip()):
        make = functools.partial(environments.named, match[1].lower(), match[2])
        return Recipe(text, make, options)
    if name.strip().lower().endswith(".xml"):
        raise InputError(
            f"{name.strip()} has no reward; return rcjax.mjcf_task(model, reward=…) from a "
            "function, and name that as file.py:function. A legged robot is "
            f"deploy.yaml,model={name.strip()}"
        )
    raise InputError(
        f"unknown task {name!r}; {suggest(name, BUILT_IN)}, or name your own as "
        "file.py:function, file.json, deploy.yaml,model=scene.xml, gym/ID, brax/NAME, "
        "playground/NAME or gymnax/NAME"
    )


def _is_contract(text: str, path: str) -> bool:
    """A YAML file may also be the value of another task's option."""
    return not FUNCTION_NAME.fullmatch(text) and not re.search(r",\s*\w+\s*=", path)
