"""Policies from text: `SOURCE[,key=value…]`, where SOURCE is a function, a file or a folder."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rcjax._errors import InputError, one_of, user_path
from rcjax.networks import coordinates, policies
from rcjax.networks.maps import Map
from rcjax.networks.modules import initial_carry
from rcjax.policy_io import brax_checkpoint, statistics, storage
from rcjax.policy_io.acting import Acting, acting
from rcjax.policy_io.imported import Function, Imported, adjusted, from_network
from rcjax.policy_io.recurrent import Recurrent
from rcjax.results import folder, loading
from rcjax.results.comparison import Comparison
from rcjax.results.stored_policy import StoredPolicy
from rcjax.results.training import Training
from rcjax.results.transfer import Transfer
from rcjax.tasks.names import make_task, parse_options
from rcjax.tasks.spaces import Box, Space
from rcjax.tasks.task import Task
from rcjax.tasks.user_code import FUNCTION_NAME, load_function

Given = str | os.PathLike[str] | Function | Comparison | Training | Transfer
OPTIONS = ("actions", "stats", "adapted")
# A path may hold commas itself, so options begin at the first `,key=`.
_OPTIONS_START = re.compile(
    r",(?=\s*\w+\s*=[^/]*$|\s*(?:actions|stats|adapted)\s*=)", re.IGNORECASE
)


class _Source(NamedTuple):
    """`compare` checks the function against its format's own runtime, on a space of inputs.

    A `model` of Stable-Baselines3 knows its own range of actions, and perhaps its statistics.
    """

    function: Function
    stored: StoredPolicy
    compare: Callable[[Function, Space], None] | None = None
    model: Any = None


def import_policy(policy: Given, task: str | Task) -> Acting:
    """A policy as `transfer` and `compare` see it: from one observation of `task` to an action.

    An ONNX file is first compared with onnxruntime, and a checkpoint with brax's own inference.

    Args:
        policy: a JAX function, a model of Stable-Baselines3, a result that keeps a policy, or
            the name of a function (`"file.py:function"`), an ONNX file, a model's `.zip`, a brax
            checkpoint or a run's folder. A name may end in options, as in
            `"sac.onnx,actions=rescale,stats=stats.npz"`.
        task: the task that it acts in.
    """
    task = make_task(task)
    ends = coordinates.unscaled(task.observation_space), coordinates.unscaled(task.action_space)
    return acting(policies.unrestricted(Map(read(policy, task), {}, *ends)))


def read_all(given: Any, task: Task) -> tuple[Imported, ...]:
    """Of one policy, or of a list of them."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(read(each, task) for each in several)


def read(given: Given, task: Task) -> Imported:
    """Checked against the task's spaces, before anything compiles, and then against its runtime."""
    name, options = getattr(given, "__name__", type(given).__name__), {}
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given).strip()
        given, *rest = [name] if os.path.exists(name) else _OPTIONS_START.split(name, 1)  # noqa: PTH110
        options = parse_options(f"policy {name!r}", "".join(rest))
    if hasattr(given, "initialize_carry"):  # one of flax's recurrent cells, with its weights
        given = Recurrent(given, initial_carry(given, task.observation_space.shape or (1,)))  # type: ignore[arg-type]
    with _named(name):
        options = {one_of("option", key.lower(), OPTIONS): value for key, value in options.items()}
        function, stored, compare, model = _source(given, options.pop("adapted", None))
        arrays = {f"network/{key}": value for key, value in stored.arrays.items()}
        if isinstance(task.action_space, Box) and getattr(function, "chooses", False):
            raise InputError("it ends in a choice among discrete actions, but the task's are a Box")
        if model is None:
            arrays |= _action_range(function, options.get("actions"), task.action_space)
        else:
            arrays |= _own_arrays(model, options)
        if options.get("stats") is not None:
            found = statistics.read(user_path(str(options["stats"])), task.observation_space.shape)
            arrays |= {f"stats/{key}": value for key, value in found.items()}

    description = {**stored.description, "name": name, "shape": [*task.action_space.shape]}
    whole = adjusted(function, description, arrays)
    imported = Imported(whole, name, stored=StoredPolicy(description, arrays))
    ends = map(coordinates.unscaled, (task.observation_space, task.action_space))
    if reason := imported.misfit(*ends):
        raise InputError(f"the policy {name} {reason}")
    if compare:
        seen = task.observation_space
        if (clip := arrays.get("stats/clip")) is not None:
            seen = Box(np.full(seen.shape, -clip), clip)
        with _named(name):
            compare(function, seen)
    return imported


@contextlib.contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"policy {name!r}: {error}") from error


def _source(given: Any, adapted: Any) -> _Source:
    if isinstance(given, str):
        given = _opened(given.strip())
    if isinstance(given, Comparison | Training | Transfer):
        if not isinstance(adapted, bool | None):
            raise InputError(f"adapted is true or false, not {adapted!r}")
        kept, adapted = (
            storage.kept_by(given),
            adapted is not False and not isinstance(given, Training),
        )
        description = {"kind": "rcjax", "network": kept.description, "adapted": adapted}
        return _Source(storage.restore(kept, adapted), StoredPolicy(description, kept.arrays))
    if adapted is not None:
        raise InputError("only a run of rcjax has an adapted policy; leave out adapted")
    if isinstance(given, _Source):
        return given
    if all(hasattr(given, part) for part in ("predict", "save", "get_vec_normalize_env")):
        from rcjax.policy_io import stable_baselines  # ONNX is slow to import

        compare = functools.partial(stable_baselines.compare, given)
        return _baselines(stable_baselines.of_object(given), compare)
    if not callable(given):
        raise InputError(
            "it must be a function, a name, a model of Stable-Baselines3, or a result of train, "
            "compare or transfer"
        )
    return _Source(given, StoredPolicy({"kind": "function"}, {}))


def _opened(name: str) -> Any:
    """A function, a result, or a network."""
    path = user_path(name)
    if path.name == folder.POLICY and path.is_file():
        path = path.parent
    if path.is_dir():
        if configuration := brax_checkpoint.find(path):
            return _network("brax", *brax_checkpoint.read(configuration))
        if not (path / folder.POLICY).is_file():
            raise InputError(f"{path} holds neither a policy of rcjax nor a checkpoint of brax")
        return loading.load(path)
    if path.is_file() and path.suffix.lower() == ".onnx":
        from rcjax.policy_io import onnx_check, onnx_graph  # ONNX is slow to import

        arrays = {"file": np.frombuffer(onnx_graph.read(path), np.uint8)}
        return _network("onnx", None, arrays, onnx_check.compare)
    if path.is_file() and path.suffix.lower() == ".zip":
        from rcjax.policy_io import stable_baselines

        return _baselines(stable_baselines.read(path), None)
    if path.is_file():
        raise InputError(
            "name a function as file.py:function, an .onnx file, Stable-Baselines3's .zip, or a "
            "brax checkpoint's folder. brax's save_params are pickles, which are never opened"
        )
    if not FUNCTION_NAME.fullmatch(name):
        advice = "check the path, and write options as key=value"
        raise InputError(f"there is no file or folder {name!r}; {advice}")
    return load_function(name)


def _network(
    kind: str, network: Any, arrays: dict[str, np.ndarray], compare: Callable[..., None] | None
) -> _Source:
    stored = StoredPolicy({"kind": kind, "network": network}, arrays)
    return _Source(from_network(kind, network, arrays), stored, compare)


def _baselines(model: Any, compare: Callable[..., None] | None) -> _Source:
    arrays = {"file": np.frombuffer(model.graph, np.uint8)}
    return _network("onnx", None, arrays, compare)._replace(model=model)


def _own_arrays(model: Any, options: dict[str, Any]) -> dict[str, np.ndarray]:
    if "actions" in options:
        raise InputError("a model of Stable-Baselines3 knows its range; leave out actions=")
    if model.lacks_statistics and "stats" not in options:
        raise InputError(
            "it was trained under VecNormalize, whose statistics it does not hold; give the model "
            "object that environment; or name its .zip with ,stats=FILE, a numpy.savez of its "
            "obs_rms.mean and var, or with ,stats=none if only rewards were normalised"
        )
    return model.arrays


def _action_range(function: Function, choice: Any, space: Space) -> dict[str, np.ndarray]:
    bounded = isinstance(space, Box) and bool(np.isfinite([space.low, space.high]).all())
    if choice is None:
        unit = Box(np.full(space.shape, -1.0), 1.0)
        if bounded and space != unit and getattr(function, "ends_in_tanh", False):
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
