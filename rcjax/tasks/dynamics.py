"""The static part of a task: traced once, checked, and known by its fingerprint."""

import contextvars
import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from rcjax._errors import LARGEST, InputError, summarise
from rcjax.engine import devices
from rcjax.engine.seeds import Seed
from rcjax.engine.tree_specs import TreeSpec
from rcjax.tasks.host_calls import HostFunction
from rcjax.tasks.spaces import Discrete, Space, outline
from rcjax.tasks.task import Task
from rcjax.tasks.truncation import truncated

# One of brax's robots with contacts has over 10,000 operations in a step.
COSTLY_OPERATIONS = 4000
_HOST_CALLS = ("pure_callback", "io_callback", "buffer_callback", "ffi_call")
# A `Simulator` that steps on the device does so in a jitted function of this name.
_SIMULATOR = "simulator_step"
# Warp numbers its calls as they are traced, and a rule for vmap prints its address.
_PASSING = re.compile(r"(?<=func_wrapper_)\d+|call_id\W+\d+|rule=<.*? at 0x\w+>")

# While a family is built: the dynamics that it has met, and what tells its functions apart.
FAMILY: contextvars.ContextVar[tuple[dict, Callable]] = contextvars.ContextVar("family")


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """A task's functions. Equal fingerprints mean equal computations, so they share programs.

    Attributes:
        costly: whether a step calls a simulator, or is one. Budgets are then counted in steps.
        one_per_device: whether a cell should have a device to itself, since padding would be dear.
        opaque: whether it calls code that the fingerprint cannot see, so that it means nothing
            in another process.
        truncates: whether it may cut an episode short before the horizon.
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


def separate(task: Task, known: dict[Any, Dynamics] | None = None) -> tuple[Dynamics, Any]:
    """A task's dynamics and its parameters as NumPy arrays. Compiles nothing.

    Tasks that are given the same `known`, and differ only in their numbers, are traced once.

    Raises:
        InputError: if the functions cannot be traced, or return the wrong things.
    """
    known, identity = FAMILY.get(({} if known is None else known, id))
    try:
        with devices.numerics():
            params = jax.tree.map(_parameter, task.params)
            spaces = outline(task.observation_space), outline(task.action_space)
            functions = identity(task.reset), identity(task.step)
            kind = functions, spaces, task.horizon, TreeSpec.of(params)
            if kind not in known:
                known[kind] = _dynamics(task, params)
    except InputError as error:
        raise InputError(f"task {task.name!r}: {error}") from error
    return known[kind], params


def _dynamics(task: Task, params: Any) -> Dynamics:
    @jax.jit
    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, observation = _unpack("reset", task.reset(key, params), "state", "observation")
        return _arrays(state), _observation("reset", observation, task.observation_space)

    @jax.jit
    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        outputs = task.step(key, state, action, params)
        following, observation, reward, terminated = _unpack(
            "step", outputs, "state", "observation", "reward", "terminated"
        )
        return (
            _like(state, _arrays(following)),
            _observation("step", observation, task.observation_space),
            _scalar("reward", reward, jnp.float32),
            _scalar("terminated", terminated, jnp.bool_),
        )

    key = jax.eval_shape(Seed.of().key)
    action = jax.ShapeDtypeStruct(task.action_space.shape, _dtype(task.action_space))
    traced_reset = _trace("reset", reset, key, params)
    traced_step = _trace("step", step, key, traced_reset.out_info[0], action, params)
    operations = [*_operations(traced_reset.jaxpr.jaxpr), *_operations(traced_step.jaxpr.jaxpr)]
    simulators = [e.params["jaxpr"] for e in operations if e.params.get("name") == _SIMULATOR]
    on_device = {id(each) for simulator in simulators for each in _operations(simulator.jaxpr)}
    calls = [e for e in operations if e.primitive.name in _HOST_CALLS and id(e) not in on_device]
    if any(call.params.get("vmap_method", "") is None for call in calls):
        raise InputError("it has a callback that cannot vmap; set its vmap_method")
    costly = bool(calls or simulators) or len(operations) > COSTLY_OPERATIONS
    return Dynamics(
        fingerprint=fingerprint(traced_reset, traced_step),
        horizon=task.horizon,
        costly=costly,
        one_per_device=bool(calls) or (costly and not devices.accelerated()),
        opaque=not all(isinstance(_callee(call), HostFunction) for call in calls),
        truncates=truncated(traced_reset.out_info[0]) is not None,
        operations=len(operations),
        reset=reset,
        step=step,
    )


def _operations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    yield from jaxpr.eqns
    for inner in core.subjaxprs(jaxpr):
        yield from _operations(inner)


def _callee(call: core.JaxprEqn) -> Any:
    callback = call.params.get("callback")
    return getattr(callback, "callback_func", callback)


def _trace(name: str, function: Any, *arguments: Any) -> Any:
    try:
        return function.trace(*arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} fails under jax.jit ({summarise(error)}); check its arguments, and write it "
            "with jax.numpy, using jnp.where in place of `if`"
        ) from error


def fingerprint(*traces: Any) -> str:
    digest = hashlib.sha256()
    for traced in traces:
        # The jaxpr tells host callbacks apart; only the lowered text spells out every constant.
        # It is lowered for a CPU, so that a run can resume on another kind of device. JAX lowers
        # a call out of the program only for the device at hand.
        names = {each.primitive.name for each in _operations(traced.jaxpr.jaxpr)}
        calls_out = names & {*_HOST_CALLS, "debug_callback", "debug_print"}
        lowered = traced.lower(lowering_platforms=None if calls_out else ("cpu",))
        digest.update(_PASSING.sub("", f"{traced.jaxpr}{lowered.as_text()}").encode())
    return digest.hexdigest()


def _parameter(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"params holds {value!r}; keep numbers there, and close over the rest")
    if (np.isfinite(array) & (np.abs(array.astype(float)) > LARGEST)).any():
        raise InputError(f"params holds a number too large for float32; keep within ±{LARGEST:.1e}")
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


def _unpack(function: str, outputs: Any, *names: str) -> Any:
    if not isinstance(outputs, tuple | list) or len(outputs) != len(names):
        raise InputError(f"{function} must return {len(names)} values: ({', '.join(names)})")
    return outputs


def _arrays(state: Any) -> Any:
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


def _scalar(name: str, value: Any, dtype: Any) -> jax.Array:
    array = jnp.asarray(value)
    if array.shape != ():
        raise InputError(f"step returns {name} with shape {array.shape}; return a scalar")
    return array.astype(dtype)
