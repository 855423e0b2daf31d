"""The spaces H and G from which encoders and decoders are drawn."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, finite_number, summarise
from rcjax.engine import devices
from rcjax.engine.seeds import Seed
from rcjax.networks.coordinates import Coordinates, OneHot, Standardised
from rcjax.networks.mlp import MLP, forward, weight_shapes
from rcjax.networks.products import product
from rcjax.tasks.dynamics import fingerprint

MAX_DEPTH = 8
MAX_WIDTH = 1024
MAX_RADIUS = 1000
# A logit so far above the others that its choice is certain in float32.
CERTAIN = 1e4
SINKHORN_ROUNDS = 3
# Above the relative error of standardising an element in float32 and undoing that.
BLUR = 2e-5


@dataclasses.dataclass(frozen=True)
class Identity:
    """Only the map that leaves each element as it is, in the task's own units."""

    name: str = dataclasses.field(default="identity", repr=False)

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return {}

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        if isinstance(source, OneHot):
            return CERTAIN * features
        return target.features(source.elements(features))


@dataclasses.dataclass(frozen=True)
class NearIdentity:
    """x + A·x + b in the target's coordinates. The `Adapter` holds `[A b]` within the radius.

    The weights are `[size, size + 1]`, or have a last axis more, with a map for each example.
    """

    radius: float

    @property
    def name(self) -> str:
        return f"affine:{self.radius:g}"

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        change = seed.generator().normal(size=(outputs, outputs + 1))
        return (change * min(self.radius, 1) / 2 / np.linalg.norm(change)).astype(np.float32)

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        assert isinstance(target, Standardised)
        same = target.replace(bounded=False).features(source.elements(features))
        if weights.ndim == 2:
            return same + product(weights[:, :-1], same) + weights[:, -1:]
        return same + (weights[:, :-1] * same).sum(1) + weights[:, -1]


@dataclasses.dataclass(frozen=True)
class Perceptron:
    """Networks of tanh layers; with none, the affine maps. `skip` adds an affine map to them."""

    hidden: tuple[int, ...]
    skip: bool = True

    @property
    def name(self) -> str:
        return "mlp:" + "x".join(map(str, self.hidden)) if self.hidden else "affine"

    @property
    def holds_affine(self) -> bool:
        return self.skip or not self.hidden

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        """LeCun's initialisation, drawn in NumPy: JAX would compile a program for each shape."""
        generator = seed.generator()
        shapes = weight_shapes(MLP(self.hidden, outputs, self.skip), inputs)
        weights = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
        for name, layer in weights.items():
            if name != "skip":
                kernel = layer["kernel"]
                kernel += generator.normal(0.0, kernel.shape[1] ** -0.5, kernel.shape)
        return weights

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return forward(MLP(self.hidden, target.size, self.skip), weights, features)


@dataclasses.dataclass(frozen=True, eq=False)
class Custom:
    """The user's flax module, from one vector of features to one of features or logits."""

    module: nn.Module

    # Modules with lists among their fields cannot be hashed, so the object itself is the key.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Custom) and self.module is other.module

    def __hash__(self) -> int:
        return id(self.module)

    @property
    def name(self) -> str:
        return f"flax:{type(self.module).__name__}"

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        with devices.numerics():
            return jax.device_get(self.module.init(seed.key(), jnp.zeros(inputs)))

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return jax.vmap(lambda one: self.module.apply(weights, one), 1, 1)(features)  # type: ignore[return-value]

    def fingerprint(self, source: Coordinates) -> str:
        """Of how the module starts, and of what it computes."""
        with devices.numerics():
            start = jax.jit(lambda key, features: self.module.init_with_output(key, features))
            features = jax.ShapeDtypeStruct((source.size,), jnp.float32)
            return fingerprint(start.trace(jax.eval_shape(Seed.of().key), features))

    def misfit(self, inputs: int, outputs: int) -> str | None:
        """Why the module is no map between vectors of these sizes, if it is not."""
        try:
            result, variables = jax.eval_shape(
                lambda: self.module.init_with_output(jax.random.key(0), jnp.zeros(inputs))
            )
        except Exception as error:
            return f"fails on a vector of {inputs} features ({summarise(error)})"
        if getattr(result, "shape", None) != (outputs,):
            return f"must map a vector of {inputs} features to one of {outputs}"
        if set(variables) - {"params"}:
            return "keeps state besides its parameters; use one without"
        return None


@dataclasses.dataclass(frozen=True)
class Table(Perceptron):
    """Every map between discrete sets. On one-hot features, those are the affine maps."""

    hidden: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return "any"


@dataclasses.dataclass(frozen=True)
class Gated:
    """For policies alone: a perceptron, but a fixed output wherever a gate's logit is above 0."""

    inner: Perceptron
    GATE: ClassVar[Perceptron] = Perceptron((32, 32))

    @property
    def name(self) -> str:
        return f"gated:{self.inner.name}"

    @classmethod
    def logit(cls, gate: Any, features: jax.Array) -> jax.Array:
        return forward(MLP(cls.GATE.hidden, 1, cls.GATE.skip), gate, features)[0]

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return {
            "policy": self.inner.init(seed, inputs, outputs),
            "gate": self.GATE.init(seed.child("gate"), inputs, 1),
            "fallback": np.zeros((outputs, 1), np.float32),
        }

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        ungated = self.inner.apply(weights["policy"], features, source, target)
        return jnp.where(self.logit(weights["gate"], features) > 0, weights["fallback"], ungated)


@dataclasses.dataclass(frozen=True)
class Permutation:
    """The one-to-one maps between discrete sets of one size.

    While it trains, a member is a nearly doubly stochastic matrix. Its largest logits, which are
    what a deterministic choice sees, always form a permutation.
    """

    name = "permutation"

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return {"logits": seed.generator().normal(size=(outputs, inputs)).astype(np.float32)}

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        logits = weights["logits"]
        for _ in range(SINKHORN_ROUNDS):
            logits = jax.nn.log_softmax(jax.nn.log_softmax(logits, axis=1), axis=0)

        def claim(taken: jax.Array, column: jax.Array) -> tuple[jax.Array, jax.Array]:
            chosen = jnp.arange(len(column)) == jnp.where(taken, -jnp.inf, column).argmax()
            return taken | chosen, chosen

        _, chosen = jax.lax.scan(claim, jnp.zeros(len(logits), bool), logits.T, unroll=8)
        return chosen_above(logits, chosen.T) @ features


def chosen_above(logits: jax.Array, chosen: jax.Array) -> jax.Array:
    """`logits` with their gradient, but in each column the `chosen` one is the largest."""
    return logits + chosen * jax.lax.stop_gradient(logits.max(0) - logits + 1e-3)


@dataclasses.dataclass(frozen=True)
class Written:
    """Only the user's function, from one element to another in the tasks' own units."""

    function: Callable[[jax.Array], Any] = dataclasses.field(repr=False)
    name: str

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return {}

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        images = jax.vmap(self._image, -1, -1)(as_given(source, features))
        if isinstance(target, OneHot):
            return CERTAIN * target.features(jnp.clip(images, target.start, target.last))
        return target.features(images)

    def misfit(self, source: Coordinates, target: Coordinates) -> str | None:
        """Why the function is no map between these sets, if it is not."""
        try:
            image = self.traced(source).out_info
        except InputError as error:
            return f"does not fit: {error}"
        except Exception as error:
            return f"fails under jax.jit ({summarise(error)}); write it with jax.numpy"
        if image.shape != target.shape:
            return f"must return an array of shape {target.shape}, not {image.shape}"
        if not isinstance(target, OneHot):
            return None
        if jnp.issubdtype(image.dtype, jnp.floating):
            return f"must return an integer from {target.start} to {target.last}, not a float"
        if isinstance(source, OneHot):
            return self.stray(source.start + np.arange(source.size), target)
        return None

    def stray(self, elements: np.ndarray, target: OneHot) -> str | None:
        """How it takes one of these elements, which lie along the last axis, out of the set."""
        images = np.asarray(jax.jit(jax.vmap(self._image, -1))(elements))
        for at in np.flatnonzero((images < target.start) | (images > target.last)):
            given = np.array2string(elements[..., at].ravel().squeeze(), 999, 4, threshold=8)
            return f"takes {given} to {images[at]}; return {target.start} to {target.last}"
        return None

    def fingerprint(self, source: Coordinates) -> str:
        return fingerprint(self.traced(source))

    def traced(self, source: Coordinates) -> Any:
        dtype = jnp.int32 if isinstance(source, OneHot) else jnp.float32
        return jax.jit(self._image).trace(jax.ShapeDtypeStruct(source.shape, dtype))

    def _image(self, element: jax.Array) -> jax.Array:
        return jnp.asarray(self.function(element))


def as_given(source: Coordinates, features: jax.Array) -> jax.Array:
    """The elements. Whole numbers are restored, since a user's code may test them for equality."""
    elements = source.elements(features)
    if isinstance(source, OneHot):
        return elements
    scale = abs(source.centre) + abs(source.colouring).sum(1, keepdims=True)
    blurred = abs(elements - elements.round()) < BLUR * scale.reshape(*source.shape, 1)
    return jnp.where(blurred, elements.round(), elements)


FunctionSpace = Identity | NearIdentity | Perceptron | Permutation | Gated | Custom | Written


def parse(role: str, space: str | nn.Module | FunctionSpace, *, skip: bool) -> FunctionSpace:
    """The space that the user chose for the `role` of encoder or decoder."""
    if isinstance(space, FunctionSpace):
        return space
    if isinstance(space, nn.Module):
        return Custom(space)
    text = space.strip().lower() if isinstance(space, str) else ""
    if text == "identity":
        return Identity()
    if text == "affine":
        return Perceptron(())
    if text.startswith("affine:"):
        try:
            return NearIdentity(checked_radius(float(text.removeprefix("affine:"))))
        except ValueError as error:
            raise InputError(
                f"cannot read {role} {space!r}; give a radius from 0 to {MAX_RADIUS:,}, as in "
                "affine:0.25"
            ) from error
    if role == "policy" and text.startswith("gated:"):
        inner = parse(role, text.removeprefix("gated:"), skip=True)
        if isinstance(inner, Perceptron):
            return Gated(inner)
    if text == "any":
        return Table()
    if text == "permutation":
        return Permutation()
    if match := re.fullmatch(r"mlp:([0-9]{1,9}(?:x[0-9]{1,9})*)", text):
        hidden = tuple(map(int, match[1].split("x")))
        if len(hidden) > MAX_DEPTH or not all(1 <= width <= MAX_WIDTH for width in hidden):
            raise InputError(
                f"{role} {space!r} is out of range; use at most {MAX_DEPTH} layers of 1 to "
                f"{MAX_WIDTH} units"
            )
        return Perceptron(hidden, skip)
    shown = repr(space) if isinstance(space, str) else f"of type {type(space).__name__}"
    raise InputError(
        f"unknown {role} space {shown}; use identity, affine, affine:R for a radius R, hidden "
        "widths such as mlp:32x32, permutation or any between discrete sets, or from Python a "
        "flax.linen module"
    )


def fitted(space: FunctionSpace, source: Coordinates) -> FunctionSpace:
    """`space` on the elements of `source`. No other map is near a discrete set's identity."""
    alone = isinstance(space, NearIdentity) and (isinstance(source, OneHot) or not space.radius)
    return Identity(space.name) if alone else space


def checked_radius(radius: Any) -> float:
    """To the six digits that a space's name has."""
    if not 0 <= finite_number("a radius", radius) <= MAX_RADIUS:
        raise InputError(f"a radius must be from 0 to {MAX_RADIUS:,}, not {radius}")
    return float(f"{abs(radius):g}")
