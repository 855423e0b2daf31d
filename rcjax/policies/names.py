"""Policies from text: `SOURCE[,key=value…]`, where SOURCE is a function, a file or a folder."""

import contextlib
import dataclasses
import functools
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rcjax._errors import InputError, one_of, user_path, whole_number
from rcjax.core import backend
from rcjax.core.networks import coordinates, policies
from rcjax.core.networks.maps import Map
from rcjax.core.networks.modules import initial_carry
from rcjax.core.networks.recurrent import Recurrent
from rcjax.core.spaces import MAX_SIZE, Box, Space, combinations
from rcjax.core.task import Task
from rcjax.interop import statistics
from rcjax.interop.brax import checkpoint as brax_checkpoint
from rcjax.policies import hidden_state, storage
from rcjax.policies.acting import Acting, acting
from rcjax.policies.imported import Function, Imported, adjusted, from_network
from rcjax.results import folder, loading
from rcjax.results.stored_policy import Keeping, StoredPolicy
from rcjax.tasks.names import make_task
from rcjax.tasks.recipes import parse_options
from rcjax.user_code.functions import FUNCTION_NAME, load_function

Given = str | os.PathLike[str] | Function | Recurrent | Keeping
_OWNERS = {
    "adapted": "a run of rcjax",
    **dict.fromkeys(("input", "output", "state"), "an ONNX file"),
    **dict.fromkeys(("stack", "masks"), "a model's .zip"),
}
OPTIONS = ("actions", "logits", "stats", *_OWNERS)
_TO_ONNX = "export it to ONNX, as docs/policies.md shows"
# A path may hold commas itself, so options begin at the first `,key=`.
_OPTIONS_START = re.compile(rf",(?=\s*\w+\s*=[^/]*$|\s*(?:{'|'.join(OPTIONS)})\s*=)", re.IGNORECASE)


class _Source(NamedTuple):
    """A policy as its format gives it.

    Attributes:
        compare: checks the function against its format's own runtime, in an observation space.
        chooses: whether it ends in a choice among discrete actions.
        squashes: whether it ends in tanh.
    """

    function: Function | Recurrent
    stored: StoredPolicy
    compare: Callable[[Any, Space], None] | None = None
    chooses: bool = False
    squashes: bool = False


def import_policy(policy: Given, task: str | Task) -> Acting:
    """Load a policy for `task`, as a JAX function from one observation to one action.

    An ONNX file is first checked against onnxruntime, and a brax checkpoint against brax's own
    inference. A policy with memory comes as a `Recurrent`. An action outside a discrete action
    space raises an error; under `jax.jit` or `jax.vmap` it becomes the integer just below the first
    action.

    Example:
        >>> policy = rcjax.import_policy(lambda seen: 5 * seen[2:], "gym/Pendulum-v1")
        >>> policy(np.ones(3)).tolist()  # within the task's bounds
        [2.0]

    Args:
        policy: a JAX function, a `Recurrent`, a Stable-Baselines3 model, a result that keeps a
            policy, or a name. A name is `"file.py:function"`, an ONNX file, a Stable-Baselines3
            `.zip` file, a brax checkpoint or a run's folder. It may end in options, as in
            `"sac.onnx,actions=rescale,stats=stats.npz"`.
        task: the task that the policy acts in.
    """
    with jax.core.eval_context():  # the caller may be tracing, and a task is built from values
        task = make_task(task)
    ends = coordinates.unscaled(task.observation_space), coordinates.unscaled(task.action_space)
    imported = dataclasses.replace(read(policy, task), strict=True)
    return acting(policies.unrestricted(Map(imported, {}, *ends)))


def read_all(given: Any, task: Task) -> tuple[Imported, ...]:
    """Of one policy, or of a list of them."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(read(each, task) for each in several)


@backend.numerics()
def read(given: Given, task: Task) -> Imported:
    """Checked against the task, before anything compiles, and then against its runtime."""
    name, options = getattr(given, "__name__", type(given).__name__), {}
    if isinstance(given, Keeping) and not given._adapted:
        name = "the trained policy"
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given).strip()
        given, *rest = [name] if os.path.exists(name) else _OPTIONS_START.split(name, 1)  # noqa: PTH110
        options = parse_options(f"policy {name!r}", "".join(rest))
    if hasattr(given, "initialize_carry"):  # one of flax's recurrent cells, with its weights
        given = Recurrent(given, initial_carry(given, task.observation_space.shape or (1,)))  # type: ignore[arg-type]
    with _opening(name):
        options = {one_of("option", key.lower(), OPTIONS): value for key, value in options.items()}
        function, stored, compare, chooses, squashes = _source(given, task, options)
        arrays = {f"network/{key}": value for key, value in stored.arrays.items()}
        if isinstance(task.action_space, Box) and chooses:
            raise InputError("it ends in a choice among discrete actions, but the task's are a Box")
        arrays |= _action_range(squashes, options.pop("actions", None), task.action_space)
        logits = options.pop("logits", None)
        arrays |= _logits(logits, task._choices)
        if (file := options.pop("stats", None)) is not None:
            path = user_path(str(file))
            found = statistics.read(path, task.observation_space.shape, task._entries)
            arrays |= {f"stats/{key}": value for key, value in found.items()}
        if option := next(iter(options), None):
            raise InputError(f"{option} is only for {_OWNERS[option]}; leave it out")

    description = {**stored.description, "name": name, "shape": [*task.action_space.shape]}
    whole = adjusted(function, description, arrays)
    imported = Imported(whole, name, stored=StoredPolicy(description, arrays))
    ends = coordinates.unscaled(task.observation_space), coordinates.unscaled(task.action_space)
    is_code = stored.description["kind"] == "function"
    if is_code and hidden_state.is_kept(whole, ends[0], task.horizon):
        raise InputError(
            f"the policy {name} acts otherwise from call to call, since it keeps a state in Python "
            "or draws at random; make it deterministic, and pass what it remembers as the state "
            "of an rcjax.Recurrent"
        )
    if reason := imported.misfit(*ends):
        raise InputError(f"the policy {name} {reason}{_sizes(task)}")
    is_open = stored.description["kind"] == "onnx" and not chooses and logits is None
    if is_open and _is_ambiguous(task._choices) and imported.gives_logits(*ends):
        raise InputError(
            f"the policy {name} gives {sum(task._choices)} logits; add ,logits=each if they are "
            "those of each choice in turn, or ,logits=all if there is one for each combination"
        )
    if compare:
        seen = task.observation_space
        if (clip := arrays.get("stats/clip")) is not None:
            seen = Box(np.full(seen.shape, -clip), clip)
        with _opening(name):
            compare(function, seen)
    return imported


@contextlib.contextmanager
def _opening(name: str) -> Iterator[None]:
    """Errors name the policy. A file is read as plain values, even while the caller is tracing."""
    try:
        with jax.core.eval_context():
            yield
    except InputError as error:
        raise InputError(f"policy {name!r}: {error}") from error


def _sizes(task: Task) -> str:
    """What a contract asks of a policy, for the message about one that does not fit."""
    if not task._terms or sum(task._terms.values()) != math.prod(task.observation_space.shape):
        return ""
    terms = " + ".join(f"{size} {term}" for term, size in task._terms.items())
    return f". The contract has {math.prod(task.action_space.shape)} actions, and observes {terms}"


def _source(given: Any, task: Task, options: dict[str, Any]) -> _Source:
    """The options that belong to its kind are taken out of `options`."""
    if isinstance(given, str):
        given = _opened(given.strip(), task, options)
    if isinstance(given, Keeping):
        if not isinstance(adapted := options.pop("adapted", None), bool | None):
            raise InputError(f"adapted is true or false, not {adapted!r}")
        kept, adapted = given._kept(), given._adapted and adapted is not False
        description = {"kind": "rcjax", "network": kept.description, "adapted": adapted}
        return _Source(storage.restore(kept, adapted), StoredPolicy(description, kept.arrays))
    if isinstance(given, _Source):
        return given
    if all(hasattr(given, part) for part in ("predict", "save", "get_vec_normalize_env")):
        from rcjax.interop.stable_baselines import model as baselines_object
        from rcjax.interop.stable_baselines import policy as stable_baselines

        model = baselines_object.Model(given)
        stable_baselines.check_masks(model.saved, options)
        network, arrays, window = stable_baselines.network(
            model.saved, task, model.moments, model.stack
        )
        return _network("baselines", network, arrays, functools.partial(model.compare, window))
    if hasattr(given, "state_dict"):
        raise InputError(f"it is a module of PyTorch; {_TO_ONNX}")
    if not callable(given):
        raise InputError(
            "it must be a function, a name, a model of Stable-Baselines3, or a result of train, "
            "classify, compare or transfer"
        )
    return _Source(given, StoredPolicy({"kind": "function"}, {}))


def _opened(name: str, task: Task, options: dict[str, Any]) -> Any:
    """A function, a result, or a network."""
    path = user_path(name)
    if path.name == folder.POLICY and path.is_file():
        path = path.parent
    if path.is_dir():
        if configuration := brax_checkpoint.find(path):
            network, arrays, compare = brax_checkpoint.read(configuration)
            return _network("brax", network, arrays, compare)._replace(squashes=network["squashed"])
        if not (path / folder.POLICY).is_file():
            raise InputError(f"{path} holds neither a policy of rcjax nor a checkpoint of brax")
        return loading.load(path)
    if not path.is_file():
        if not FUNCTION_NAME.fullmatch(name):
            advice = "check the path, and write options as key=value"
            raise InputError(f"there is no file or folder {name!r}; {advice}")
        return load_function(name)
    match path.suffix.lower():
        case ".onnx":
            return _onnx(path, task, options)
        case ".zip":
            return _zipped(path, task, options)
        case ".pt" | ".pth" | ".jit":
            raise InputError(
                f"TorchScript and PyTorch's checkpoints hold code, and are never run; {_TO_ONNX}"
            )
    raise InputError(
        "name a function as file.py:function, an .onnx file, Stable-Baselines3's .zip, or a "
        "brax checkpoint's folder. brax's save_params are pickles, which are never opened"
    )


def _network(
    kind: str, network: Any, arrays: dict[str, np.ndarray], compare: Callable[..., None] | None
) -> _Source:
    stored = StoredPolicy({"kind": kind, "network": network}, arrays)
    return _Source(from_network(kind, network, arrays), stored, compare)


def _onnx(path: Path, task: Task, options: dict[str, Any]) -> _Source:
    from rcjax.interop.onnx import check as onnx_check  # ONNX is slow to import
    from rcjax.interop.onnx import ends as onnx_ends
    from rcjax.interop.onnx import graph as onnx_graph
    from rcjax.interop.onnx import joints as onnx_joints

    spaces = task.observation_space, task.action_space
    saved = onnx_graph.read(path)
    try:
        saved = onnx_ends.arranged(saved, *spaces, options)
    except InputError as error:
        raise InputError(f"{error}{_sizes(task)}") from error
    if task._terms and task.action_names:
        onnx_joints.check(saved, task.action_names)
    graph, arrays = onnx_graph.Graph(saved), {"file": np.frombuffer(saved, np.uint8)}
    return _Source(
        graph.policy(),
        StoredPolicy({"kind": "onnx", "network": None}, arrays),
        compare=lambda _, seen: onnx_check.compare(graph, seen),
        chooses=graph.chooser is not None,
        squashes=graph.ends_in_tanh,
    )


def _zipped(path: Path, task: Task, options: dict[str, Any]) -> _Source:
    from rcjax.interop.stable_baselines import file as baselines_file
    from rcjax.interop.stable_baselines import policy as stable_baselines

    if "actions" in options:
        raise InputError("a model of Stable-Baselines3 knows its range; leave out actions=")
    saved, moments, stack = baselines_file.read(path), None, options.pop("stack", None)
    stable_baselines.check_masks(saved, options)
    if "stats" in options:
        file, moments = options.pop("stats"), {}
        if file is not None:
            moments = statistics.load(user_path(str(file)), clip=stable_baselines.DEFAULT_CLIP)
        stable_baselines.check_clip(saved, moments)
    stack = None if stack is None else whole_number("stack", stack, low=1, high=MAX_SIZE)
    network, arrays, _ = stable_baselines.network(saved, task, moments, stack)
    return _network("baselines", network, arrays, None)


def _logits(choice: Any, counts: tuple[int, ...]) -> dict[str, np.ndarray]:
    """A combination's logit is the sum of those of its choices."""
    if choice is None or one_of("logits", str(choice).lower(), ("each", "all")) == "all":
        return {}
    if len(counts) < 2:
        raise InputError("logits=each needs a task with a MultiDiscrete or a MultiBinary")
    return {"actions/picks": combinations(counts).astype(np.float32)}


def _is_ambiguous(counts: tuple[int, ...]) -> bool:
    return len(counts) > 1 and sum(counts) == math.prod(counts)


def _action_range(squashes: bool, choice: Any, space: Space) -> dict[str, np.ndarray]:
    bounded = isinstance(space, Box) and bool(np.isfinite([space.low, space.high]).all())
    if choice is None:
        unit = Box(np.full(space.shape, -1.0), 1.0)
        if bounded and space != unit and squashes:
            raise InputError(
                "its actions lie in [-1, 1], and the task's do not; add ,actions=rescale to "
                "stretch them as Stable-Baselines3's SAC and TD3 do, or else ,actions=raw"
            )
        return {}
    if one_of("actions", str(choice).lower(), ("rescale", "raw")) == "raw":
        return {}
    if not (bounded and isinstance(space, Box)):
        raise InputError("actions=rescale needs a task whose actions are a bounded Box")
    return {"actions/low": space.low, "actions/high": space.high}
