"""A policy as an ONNX graph for any batch, which is held to the JAX policy in onnxruntime.

It translates the traced program, so one way serves networks, imported policies and users' code.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend import core
from onnx import helper

from rcjax._errors import InputError, summarise
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.wrapped import Wrapped
from rcjax.interop import samples
from rcjax.interop.onnx import check as onnx_check
from rcjax.interop.onnx.builder import Builder, Value, element_type, translate
from rcjax.policies.acting import Acting

# Every node is written in a form that means the same in all of these, where it exists at all.
OPSETS = range(9, 13)
INPUT, OUTPUT = "observation", "action"
STATE, NEXT_STATE = "state", "next_state"
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")
# A share of the largest action. Rounding in float32 stays far below it.
TOLERANCE = 1e-3
# The states on which a graph with memory is tried are those after up to so many steps.
STEPS = 8


def stacked_by(task: str) -> int:
    """How many observations the task of this name shows at once, if that is its last change."""
    key, value = [("", ""), *re.findall(r",\s*obs\.(\w+)\s*=\s*([^,]*)", task.lower())][-1]
    return int(float(value)) if key == "history" else 1


@dataclasses.dataclass(frozen=True)
class Stateful:
    """`act` sees the last `steps` observations, and this takes one. Zeros start an episode."""

    act: Acting
    steps: int

    @property
    def discrete(self) -> bool:
        return isinstance(self.act._source, OneHot)

    @property
    def shape(self) -> tuple[int, ...]:
        source = self.act._source
        return source.shape if self.discrete or self.steps == 1 else (source.size // self.steps,)

    @property
    def layout(self) -> list[dict[str, Any]]:
        """The parts of the state, in their order."""
        actor, past = self.act._actor, (self.steps - 1) * int(np.prod(self.shape))
        parts = [("earlier observations, newest first", past), ("1 after a step", int(past > 0))]
        if isinstance(actor, Wrapped):
            encoder, actor = actor.adapter.encoder, actor.policy
            parts.append((f"the encoder's memory ({encoder.space.name})", encoder.memory_size))
        parts.append(("the policy's memory", actor.memory_size))
        return [{"holds": holds, "size": size} for holds, size in parts if size]

    @property
    def size(self) -> int:
        return sum(part["size"] for part in self.layout)

    def newest(self, stacks: np.ndarray) -> np.ndarray:
        """The last observation in each of a batch of those that `act` sees."""
        if isinstance(source := self.act._source, OneHot):
            return source.start + (stacks - source.start) % self._choices
        return stacks if self.steps == 1 else stacks[:, : self.shape[0]]

    @property
    def _choices(self) -> int:
        return round(self.act._source.size ** (1 / self.steps))

    def __call__(self, state: jax.Array, observation: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.steps == 1:
            return self.act._stepped(state, observation)
        seen = observation.ravel().astype(jnp.float32)
        edge = (self.steps - 1) * len(seen)
        past = jnp.where(state[edge] > 0, state[:edge], jnp.tile(seen, self.steps - 1))
        shown = stack = jnp.concatenate([seen, past])
        if isinstance(source := self.act._source, OneHot):
            places = self._choices ** np.arange(self.steps, dtype=np.float32)
            shown = source.start + ((stack - source.start) * places).sum().astype(jnp.int32)
        memory, action = self.act._stepped(state[edge + 1 :], shown)
        return jnp.concatenate([stack[:edge], jnp.ones(1), memory]), action


def convert(
    function: Callable,
    shape: tuple[int, ...],
    discrete: bool,
    *,
    state_size: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> bytes:
    """Whole numbers go in and come out in 64 bits, as is usual in ONNX.

    Args:
        function: from an observation to an action. With a `state_size`, it is
            `(state, observation) -> (state, action)`, and the state is so many float32s.
        shape: that of an observation, which may be `discrete`.
        metadata: text for the model's metadata.
    """
    [batch] = jax.export.symbolic_shape("batch")
    given = {INPUT: jax.ShapeDtypeStruct((batch, *shape), np.int32 if discrete else np.float32)}
    if state_size is not None:
        given[STATE] = jax.ShapeDtypeStruct((batch, state_size), np.float32)

    def in_order(observation: jax.Array, *state: jax.Array) -> Any:
        return function(*state, observation)[::-1] if state else function(observation)

    traced, graph = jax.make_jaxpr(jax.vmap(in_order))(*given.values()), Builder(INPUT)
    made = dict(zip([OUTPUT, NEXT_STATE][: len(given)], traced.out_avals, strict=True))
    if STATE in given and made[NEXT_STATE].shape != given[STATE].shape:
        raise InputError(f"the policy must return a state of {state_size} numbers, as it takes")
    values = _run(graph, traced, [graph.cast(name, each.dtype) for name, each in given.items()])
    for (name, each), value in zip(made.items(), values, strict=True):
        whole = graph.node("Expand", graph.cast(value, _outer(each)), graph.shape(each.shape))
        graph.nodes.append(helper.make_node("Identity", [whole], [name]))
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, element_type(_outer(x)), ["batch", *x.shape[1:]])
            for name, x in end.items()
        ]
        for end in (given, made)
    )
    model = _oldest(helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.weights))
    helper.set_model_props(model, {**(metadata or {})})
    return model.SerializeToString()


def _outer(array: jax.ShapeDtypeStruct | jax.core.ShapedArray) -> str:
    return "f4" if jax.dtypes.issubdtype(array.dtype, np.floating) else "i8"


def _oldest(graph: onnx.GraphProto) -> onnx.ModelProto:
    """With the lowest opset in which the graph is valid, since robots' runtimes are often old."""
    for version in OPSETS:
        opsets = [helper.make_opsetid("", version)]
        model = helper.make_model_gen_version(graph, producer_name="rcjax", opset_imports=opsets)
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            fault = error
        else:
            return model
    raise InputError(
        f"the policy is no valid graph in ONNX ({summarise(fault)}); write it in float32 and int32"
    )


def _run(graph: Builder, closed: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Value:
        if isinstance(atom, core.Literal):
            return np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
        return values[atom]

    for equation in jaxpr.eqns:
        made = _equation(graph, equation, [*map(read, equation.invars)])
        results = made if isinstance(made, list) else [made]
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, jaxpr.outvars)]


def _equation(graph: Builder, equation: Any, inputs: list[Value]) -> Value | list[Value]:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:
        return _run(graph, options.get("jaxpr") or options["call_jaxpr"], inputs)
    shapes = [[s if isinstance(s, int) else 1 for s in x.aval.shape] for x in equation.outvars]
    if all(0 in shape for shape in shapes):  # to ONNX's Reshape, 0 is no size
        return [np.zeros(s, x.aval.dtype) for s, x in zip(shapes, equation.outvars, strict=True)]
    sizes = [size for each in equation.outvars for size in each.aval.shape]
    if not any(isinstance(x, str) for x in inputs) and all(isinstance(s, int) for s in sizes):
        made = equation.primitive.bind(*inputs, **options)
        return [*map(np.asarray, made)] if isinstance(made, list | tuple) else np.asarray(made)
    return translate(graph, equation, inputs)


def largest_error(policy: Stateful, saved: bytes) -> tuple[float, bool]:
    """And whether it is allowed. Where the policy jumps, rounding may take either side."""
    step, target = jax.jit(jax.vmap(policy)), policy.act._target
    inputs = policy.newest(_samples(policy.act._source))
    if policy.size and len(inputs) < samples.COUNT:
        inputs = np.resize(inputs, samples.COUNT)
    states = np.zeros((len(inputs), policy.size), np.float32)
    for age in range(STEPS * bool(policy.size)):
        later = step(states, np.roll(inputs, age + 1, 0))[0]
        states = np.where(np.arange(len(inputs))[:, None] % (STEPS + 1) > age, later, states)

    rows = np.r_[: len(inputs), 0]  # the first is also run alone
    found = [onnx_check.outputs(saved, inputs[at], states[at]) for at in (rows[:-1], rows[-1:])]
    given = [np.concatenate(each).reshape(len(rows), -1) for each in zip(*found, strict=True)]
    following, wanted = (np.reshape(x, (len(inputs), -1))[rows] for x in step(states, inputs))
    entries, allowed = onnx_check.differences(given[0], wanted), np.zeros(len(rows))
    errors = entries.max(1)
    if not isinstance(target, OneHot):
        sizes = np.nan_to_num(abs(wanted), posinf=0).max(1)
        usual = max(sizes[: samples.COUNT].max(), min(1, abs(target.colouring).max()))
        allowed = TOLERANCE * np.maximum(sizes, usual)
    if policy.size:  # a state holds the action, so it can agree only where that does
        apart = onnx_check.differences(given[1], following).max(1)
        sizes = np.nan_to_num(abs(following), posinf=0).max(1, initial=1)
        if (off := (errors <= allowed) & (apart > TOLERANCE * sizes)).any():
            return float(apart[off].max()), False
    for nearby in samples.nudged(inputs) if inputs.dtype.kind == "f" else ():
        if (errors > allowed).any():
            other = np.reshape(step(states, nearby)[1], (len(inputs), -1))[rows]
            # Each entry may lie on a jump of its own.
            entries = np.minimum(entries, onnx_check.differences(given[0], other))
            errors = entries.max(1)
    return float(errors.max()), bool((errors <= allowed).all())


def _samples(space: Coordinates) -> np.ndarray:
    """From the middle of what the task shows to far beyond it, and then zeros and whole numbers."""
    if isinstance(space, OneHot):
        return space.start + np.arange(space.size, dtype=np.int64)
    offsets = samples.offsets((space.size,)) @ space.colouring.T
    found = np.vstack([space.centre.T + offsets, samples.corners(space.size)])
    return found.reshape(-1, *space.shape).astype(np.float32)
