"""The user's policy, as the one member of a function space."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core.fingerprints import fingerprint
from rcjax.core.networks import states
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.function_spaces import (
    Perceptron,
    Written,
    as_given,
    as_outputs,
    chosen_above,
)
from rcjax.core.networks.recurrent import Recurrent
from rcjax.interop.stable_baselines import network as baselines_network
from rcjax.results.stored_policy import StoredPolicy

Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Imported(Written):
    """For discrete actions, the function gives either an integer or the logits of all.

    Attributes:
        stored: what makes the function again, unless that is the user's code.
        guide: an integer has no gradient. A network of this function space that has learned to
            choose alike then lends its own, while the function still makes every choice.
        strict: whether a choice outside the set is NaN. Behind an encoder, which may show the
            function anything, it is the nearest action.
    """

    stored: StoredPolicy = dataclasses.field(repr=False, compare=False, kw_only=True)
    guide: Perceptron | None = None
    strict: bool = False

    def memory_size(self, inputs: int) -> int:
        recurrent = isinstance(self.function, Recurrent)
        return states.size(self.function.initial_state) if recurrent else 0  # type: ignore[attr-defined]

    def remember(
        self, weights: Any, inputs: jax.Array, action: jax.Array, source: Coordinates
    ) -> jax.Array:
        return self._stepped(inputs, source)[0]

    def _stepped(self, inputs: jax.Array, source: Coordinates) -> tuple[jax.Array, jax.Array]:
        function, elements = self.function, as_given(source, inputs[: source.size])
        if not isinstance(function, Recurrent):
            return inputs[:0], self._images(elements)

        def one(memory: jax.Array, element: jax.Array) -> tuple[jax.Array, jax.Array]:
            state, image = function(states.restored(function.initial_state, memory), element)
            return states.flat(function.initial_state, state), jnp.asarray(image)

        return jax.vmap(one, -1, -1)(inputs[source.size :], elements)

    def _image(self, element: jax.Array) -> jax.Array:
        """With memory, that of the first step."""
        if not isinstance(function := self.function, Recurrent):
            return super()._image(element)
        return jnp.asarray(function(jax.tree.map(jnp.asarray, function.initial_state), element)[1])

    def fingerprint(self, source: Coordinates) -> str:
        """What the first step does with its state would be dropped as unused."""
        if not (size := self.memory_size(source.size)):
            return super().fingerprint(source)
        step = jax.jit(lambda inputs: self._stepped(inputs, source))
        return fingerprint(step.trace(np.zeros((source.size + size, 1), np.float32)))

    def apply(
        self, weights: Any, inputs: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        images, features = self._stepped(inputs, source)[1], inputs[: source.size]
        if self.gives_logits(source, target):
            return images
        outputs = as_outputs(target, images)
        if self.strict and isinstance(target, OneHot):
            return jnp.where((images < target.start) | (images > target.last), jnp.nan, outputs)
        if self.guide is None:
            return outputs
        return chosen_above(self.guide.apply(weights, features, source, target), outputs > 0)

    def gives_logits(self, source: Coordinates, target: Coordinates) -> bool:
        return isinstance(target, OneHot) and self.traced(source).out_info.shape == (target.size,)

    def misfit(self, source: Coordinates, target: Coordinates) -> str | None:
        with contextlib.suppress(Exception):  # the general check says what failed
            if self.gives_logits(source, target):
                return None
            if isinstance(target, OneHot) and len(shape := self.traced(source).out_info.shape) == 1:
                return f"chooses among {shape[0]} actions, but the task has {target.size}"
        reason = super().misfit(source, target)
        if reason and reason.startswith("fails") and not isinstance(self.function, Recurrent):
            return f"{reason}, and as an rcjax.Recurrent if it keeps a state"
        return reason


def adjusted(
    function: Function, description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> Function:
    """A function or a `Recurrent`, between the statistics and range that its file leaves out."""

    def seen(observation: jax.Array) -> jax.Array:
        if "stats/mean" not in arrays:
            return observation
        standard = (observation - arrays["stats/mean"]) / arrays["stats/std"]
        return jnp.clip(standard, -arrays["stats/clip"], arrays["stats/clip"])

    def acted(output: jax.typing.ArrayLike) -> jax.Array:
        action = jnp.asarray(output)
        if (picks := arrays.get("actions/picks")) is not None and action.size == picks.shape[1]:
            return picks @ action.ravel()
        if action.size == np.prod(description["shape"]):
            action = action.reshape(description["shape"])
        if "actions/low" in arrays and action.shape == arrays["actions/low"].shape:
            low, high = arrays["actions/low"], arrays["actions/high"]
            return low + (action + 1) / 2 * (high - low)
        return action

    def step(state: Any, observation: jax.Array) -> tuple[Any, jax.Array]:
        state, output = function(state, seen(observation))
        return state, acted(output)

    if isinstance(function, Recurrent):
        return Recurrent(step, states.narrowed(function.initial_state))
    return lambda observation: acted(function(seen(observation)))


def from_network(kind: str, description: Any, arrays: dict[str, np.ndarray]) -> Function:
    """A function, or a `Recurrent`."""
    if kind == "onnx":
        from rcjax.interop.onnx import graph as onnx_graph  # ONNX is slow to import

        return onnx_graph.Graph(arrays["file"].tobytes()).policy()
    if kind == "baselines":
        return baselines_network.function(description, arrays)
    if kind == "brax":
        from rcjax.interop.brax import checkpoint as brax_checkpoint

        return brax_checkpoint.function(description, arrays)
    raise InputError(f"the stored policy is of the unknown kind {kind!r}; upgrade rcjax")
