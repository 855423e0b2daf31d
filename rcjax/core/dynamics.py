"""The static part of a task: traced once, checked, and known by its fingerprint."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from rcjax._errors import LARGEST, InputError, summarise
from rcjax.core import backend, fingerprints, purity
from rcjax.core.fingerprints import HOST_CALLS, operations
from rcjax.core.host_calls import HostFunction
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Discrete, Space, outline
from rcjax.core.task import Pure, Task
from rcjax.core.truncation import truncated

# One of brax's robots with contacts has over 10,000 operations in a step.
COSTLY_OPERATIONS = 4000
# An engine that steps on the device does so in a jitted function of this name.
_SIMULATOR = "simulator_step"
# Every task has this metric: the share of episodes that it ends before the time limit.
TERMINATED = "terminated"


class _Kind(NamedTuple):
    """All that a task's program depends on, besides its functions."""

    spaces: tuple[str, str]
    horizon: int
    params: Hashable
    accelerated: bool


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """A task's functions. Equal fingerprints mean equal computations, so they share programs.

    `reset` and `step` replay what was traced, so they stay as they are when something that the
    user's functions read is changed later.

    Attributes:
        costly: whether a step calls a simulator, or is one. Budgets are then counted in steps.
        one_per_device: whether a cell should have a device to itself, since padding is expensive.
        opaque: whether it calls code that the fingerprint cannot see, so that it means nothing
            in another process.
        truncates: whether it may cut an episode short before the horizon.
        state: the structure, shapes and types of its state.
        source: the task whose functions were traced.
        metrics: the names of its own. If it has any, `measure` is a step that also gives them.
    """

    fingerprint: str
    horizon: int
    costly: bool
    one_per_device: bool = dataclasses.field(repr=False)
    opaque: bool
    truncates: bool = dataclasses.field(repr=False)
    operations: int = dataclasses.field(repr=False)
    reset: Callable[..., tuple[Any, jax.Array]] = dataclasses.field(compare=False, repr=False)
    step: Callable[..., tuple[Any, jax.Array, jax.Array, jax.Array]] = dataclasses.field(
        compare=False, repr=False
    )
    state: Hashable = dataclasses.field(compare=False, repr=False)
    source: Task = dataclasses.field(compare=False, repr=False)
    kind: _Kind = dataclasses.field(compare=False, repr=False)
    metrics: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    measure: Any = dataclasses.field(default=None, compare=False, repr=False)

    def measuring(self) -> Self:
        """With `measure` as its step, for a variant or a range to pass the fifth value on."""
        fingerprint = f"{self.fingerprint} measuring"
        return dataclasses.replace(self, fingerprint=fingerprint, step=self.measure)


def separate(task: Task, known: dict[Any, Dynamics] | None = None) -> tuple[Dynamics, Any]:
    """A task's dynamics and its parameters as NumPy arrays. Compiles nothing.

    Tasks that are given the same `known`, and have the very same functions, are traced once. None
    of the user's code may run between those calls, since it could change what the functions read.

    Raises:
        InputError: if the functions cannot be traced, or return the wrong things.
    """
    known = {} if known is None else known
    try:
        with purity.aside(), backend.numerics():
            params = jax.tree.map(parameter, task.params)
            spaces = outline(task.observation_space), outline(task.action_space)
            kind = _Kind(spaces, task.horizon, _types(params), backend.accelerated())
            if is_pure(task):
                functions = task.reset, task.step, task._measuring
                return _of_pure(_Request((*functions, kind), task, params)), params
            if (key := (id(task.reset), id(task.step), id(task.metrics), kind)) not in known:
                known[key] = _dynamics(task, params, kind)
            return known[key], params
    except InputError as error:
        raise InputError(f"task {task.name!r}: {error}" if task.name else str(error)) from error


def frozen(task: Task) -> Task:
    """The task with its functions traced now. Whatever changes later cannot reach them."""
    if is_pure(task):
        return task
    dynamics, _ = separate(task)
    task = dataclasses.replace(task, reset=Pure(_reset, dynamics), step=Pure(_step, dynamics))
    return task._measured_by(Pure(_measure, dynamics))


def is_pure(task: Task) -> bool:
    functions = [task.reset, task.step, *([] if task.metrics is None else [task._measuring])]
    return all(isinstance(each, Pure) for each in functions)


def with_metrics(task: Task, step: Callable[..., Any]) -> Callable[..., tuple]:
    """The task's `step`, or a replay of it, with the metrics as a fifth value."""

    def measure(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple:
        outputs = step(key, state, action, params)
        return *outputs, task.metrics(outputs[0], action, params)  # type: ignore[misc]

    return task._measuring or measure


def _reset(dynamics: Dynamics, key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
    return dynamics.reset(key, params)


def _step(dynamics: Dynamics, key: jax.Array, state: Any, action: Any, params: Any) -> tuple:
    return dynamics.step(key, state, action, params)


def _measure(dynamics: Dynamics, key: jax.Array, state: Any, action: Any, params: Any) -> tuple:
    return dynamics.measure(key, state, action, params)


@dataclasses.dataclass(frozen=True)
class _Request:
    key: tuple[Any, Any, Any, _Kind]
    task: Task = dataclasses.field(compare=False)
    params: Any = dataclasses.field(compare=False)


@functools.lru_cache(64)
def _of_pure(request: _Request) -> Dynamics:
    reset, step, measure, kind = request.key
    if step.function is _step:
        [dynamics] = step.arguments
        own = Pure(_reset, dynamics), dynamics.measure and Pure(_measure, dynamics), dynamics.kind
        if (reset, measure, kind) == own:
            return dynamics
    return _dynamics(request.task, request.params, kind)


def _dynamics(task: Task, params: Any, kind: _Kind) -> Dynamics:
    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, observation = _unpack("reset", task.reset(key, params), "state", "observation")
        return strongly_typed(state), _observation("reset", observation, task.observation_space)

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        return checked(state, task.step(key, state, action, params))

    def metrics(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        *outputs, measured = with_metrics(task, replayed_step)(key, state, action, params)
        return *checked(state, outputs), _metrics(measured)

    def checked(state: Any, outputs: Any) -> tuple[Any, ...]:
        following, observation, reward, terminated = _unpack(
            "step", outputs, "state", "observation", "reward", "terminated"
        )
        return (
            _like(state, strongly_typed(following)),
            _observation("step", observation, task.observation_space),
            _scalar("reward", reward, jnp.float32),
            _scalar("terminated", terminated, jnp.bool_),
        )

    key = _key_type()
    action = jax.ShapeDtypeStruct(task.action_space.shape, _dtype(task.action_space))
    traced_reset, replayed_reset = _trace(reset, key, params)
    arguments = key, traced_reset.out_info[0], action, params
    traced_step, replayed_step = _trace(step, *arguments)
    whole, measure, names = traced_step, None, ()
    if task.metrics is not None:
        whole, measure = _trace(metrics, *arguments)
        names = tuple(whole.out_info[-1])
    equations = [*operations(traced_reset.jaxpr.jaxpr), *operations(traced_step.jaxpr.jaxpr)]
    simulators = [e.params["jaxpr"] for e in equations if e.params.get("name") == _SIMULATOR]
    on_device = {id(each) for simulator in simulators for each in operations(simulator.jaxpr)}
    calls = [e for e in equations if e.primitive.name in HOST_CALLS and id(e) not in on_device]
    if any(call.params.get("vmap_method", "") is None for call in calls):
        raise InputError("it has a callback that cannot vmap; set its vmap_method")
    costly = bool(calls or simulators) or len(equations) > COSTLY_OPERATIONS
    return Dynamics(
        fingerprint=fingerprints.remembered([traced_reset, whole]) + "".join(map(repr, names)),
        horizon=task.horizon,
        costly=costly,
        one_per_device=bool(calls) or (costly and not kind.accelerated),
        opaque=not all(isinstance(_callee(call), HostFunction) for call in calls),
        truncates=truncated(traced_reset.out_info[0]) is not None,
        operations=len(equations),
        reset=replayed_reset,
        step=replayed_step,
        state=_types(traced_reset.out_info[0]),
        source=task,
        kind=kind,
        metrics=names,
        measure=measure,
    )


@functools.cache
def _key_type() -> jax.ShapeDtypeStruct:
    return jax.eval_shape(Seed.of().key)


def _callee(call: core.JaxprEqn) -> Any:
    callback = call.params.get("callback")
    return getattr(callback, "callback_func", callback)


def _trace(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[..., Any]]:
    """The trace, and a function that replays it.

    Arguments of other types are traced anew. So are those on a mesh of the caller's, whose axes
    are part of their types.
    """
    try:
        traced = jax.jit(function).trace(*arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{function.__name__} fails under jax.jit ({summarise(error)}); check its arguments, "
            "and write it with jax.numpy, using jnp.where in place of `if`"
        ) from error
    types = _types(arguments)

    @functools.wraps(function)
    def replay(*given: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        if _types(given) != types or mesh.manual_axes != mesh.axis_names:
            return function(*given)
        results = core.jaxpr_as_fun(traced.jaxpr)(*jax.tree.leaves(given))
        return jax.tree.unflatten(jax.tree.structure(traced.out_info), results)

    return traced, jax.jit(replay)


def _types(tree: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def parameter(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"params holds {value!r}; keep numbers there, and close over the rest")
    if array.dtype.itemsize <= 4:
        return array
    if (np.isfinite(array) & (np.abs(array) > LARGEST)).any():
        raise InputError(f"params holds a number too large for float32; keep within ±{LARGEST:.1e}")
    narrowed = array.astype(f"{array.dtype.kind}4")
    if array.dtype.kind != "f" and (narrowed != array).any():
        raise InputError(
            f"params holds {array[narrowed != array][0]}, a whole number too large for "
            f"{narrowed.dtype}; keep it smaller, or make it a float"
        )
    return narrowed


def _unpack(function: str, outputs: Any, *names: str) -> Any:
    if not isinstance(outputs, tuple | list) or len(outputs) != len(names):
        raise InputError(f"{function} must return {len(names)} values: ({', '.join(names)})")
    return outputs


def strongly_typed(state: Any) -> Any:
    """Python numbers become arrays of a definite type, which a loop can carry."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


def _like(state: Any, following: Any) -> Any:
    def types(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)

    before, after = types(state), types(following)
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise InputError(
            f"step returns a state like {after}, but reset one like {before}; give both the "
            "same structure, shapes and dtypes"
        )
    return following


def _dtype(space: Space) -> Any:
    return jnp.int32 if isinstance(space, Discrete) else jnp.float32


def _observation(function: str, observation: Any, space: Space) -> jax.Array:
    array = jnp.asarray(observation)
    if array.shape != space.shape:
        raise InputError(
            f"{function} returns an observation of shape {array.shape}, but observation_space "
            f"has shape {space.shape}; make them agree"
        )
    if isinstance(space, Discrete) and jnp.issubdtype(array.dtype, jnp.floating):
        raise InputError(
            f"{function} returns a float observation, but observation_space is Discrete; "
            "return an integer, or use a Box"
        )
    return array.astype(_dtype(space))


def _metrics(given: Any) -> Mapping[str, jax.Array]:
    """In the user's order, which JAX would not keep in a plain dictionary."""
    if not (isinstance(given, Mapping) and all(isinstance(key, str) and key for key in given)):
        raise InputError("metrics must return a dictionary from names to numbers")
    if taken := given.keys() & {TERMINATED, "return"}:
        raise InputError(f"every task has the metric {min(taken)!r}; give yours another name")
    return collections.OrderedDict(
        (name, _scalar(repr(name), value, jnp.float32, "metrics")) for name, value in given.items()
    )


def _scalar(name: str, value: Any, dtype: Any, function: str = "step") -> jax.Array:
    array = jnp.asarray(value)
    if array.shape != ():
        raise InputError(f"{function} returns {name} with shape {array.shape}; return a scalar")
    return array.astype(dtype)
