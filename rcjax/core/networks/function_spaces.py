"""The function spaces H and G from which encoders and decoders are drawn."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, finite_number, summarise, whole_number
from rcjax.core.fingerprints import fingerprint
from rcjax.core.networks.coordinates import Coordinates, OneHot, Standardised
from rcjax.core.networks.memory import GRU, MAX_HISTORY, History
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.modules import Custom, Module, is_module
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.products import product
from rcjax.core.seeds import Seed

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
        change = seed.normal(outputs * (outputs + 1)).reshape(outputs, -1)
        return change * min(self.radius, 1) / 2 / (change**2).sum() ** 0.5

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        assert isinstance(target, Standardised)
        same = target.replace(bounded=False).features(source.elements(features))
        if weights.ndim == 2:
            return same + product(weights[:, :-1], same) + weights[:, -1:]
        return same + (weights[:, :-1] * same).sum(1) + weights[:, -1]


@dataclasses.dataclass(frozen=True)
class Diagonal:
    """A gain and an offset for each entry: x + a·(x - centre) + b·unit, by the target's scale.

    The weights `[a b]` are `[size, 2]`, or have a last axis more, with a map for each example.
    """

    name = "diagonal"

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return seed.normal(2 * outputs).reshape(outputs, 2) / 2

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        assert isinstance(target, Standardised)
        same = source.elements(features).reshape(target.size, -1)
        gain, offset = (weights[:, part].reshape(target.size, -1) for part in range(2))
        changed = same + gain * (same - target.centre) + offset * target.spread
        return target.replace(bounded=False).features(changed)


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
        return forward(gate, features)[0]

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
        return {"logits": seed.normal(outputs * inputs).reshape(outputs, inputs)}

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        logits = weights["logits"]
        for _ in range(SINKHORN_ROUNDS):
            logits = jax.nn.log_softmax(jax.nn.log_softmax(logits, axis=1), axis=0)

        def claim(taken: jax.Array, column: jax.Array) -> tuple[jax.Array, jax.Array]:
            chosen = jnp.arange(len(column)) == jnp.where(taken, -jnp.inf, column).argmax()
            return taken | chosen, chosen

        _, chosen = jax.lax.scan(claim, jnp.zeros_like(logits[0], bool), logits.T, unroll=8)
        return chosen_above(logits, chosen.T) @ features


def chosen_above(logits: jax.Array, chosen: jax.Array) -> jax.Array:
    """`logits` with their gradient, but in each column the `chosen` one is the largest."""
    return logits + chosen * jax.lax.stop_gradient(logits.max(0) - logits + 1e-3)


@dataclasses.dataclass(frozen=True)
class Written:
    """Only the user's function, from one element to another in the tasks' own units."""

    function: Callable[..., Any] = dataclasses.field(repr=False)
    name: str

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        return {}

    def apply(
        self, weights: Any, features: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        return as_outputs(target, self._images(as_given(source, features)))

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
            # Weights that the caller is tracing have no values to check.
            with contextlib.suppress(jax.errors.TracerArrayConversionError):
                return self.stray(source.start + np.arange(source.size), target)
        return None

    def stray(self, elements: np.ndarray, target: OneHot) -> str | None:
        """How it takes one of these elements, which lie along the last axis, out of the set."""
        images = np.asarray(jax.jit(self._images)(elements))
        strays = (images < target.start) | (images > target.last)
        if strays.any():
            at = strays.argmax()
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

    def _images(self, elements: jax.Array) -> jax.Array:
        return jax.vmap(self._image, -1, -1)(elements)


def as_outputs(target: Coordinates, images: jax.Array) -> jax.Array:
    if isinstance(target, OneHot):
        return CERTAIN * target.features(jnp.clip(images, target.start, target.last))
    return target.features(images)


def as_given(source: Coordinates, features: jax.Array) -> jax.Array:
    """The elements. Whole numbers are restored, since a user's code may test them for equality."""
    elements = source.elements(features)
    if isinstance(source, OneHot):
        return elements
    scale = abs(source.centre) + abs(source.colouring).sum(1, keepdims=True)
    # Features that are the elements themselves have no error, however small those are.
    exact = (source.centre == 0).all() & (source.colouring == np.eye(source.size)).all()
    blur = jnp.where(exact, 0, BLUR) * scale.reshape(*source.shape, 1)
    blurred = abs(elements - elements.round()) < blur
    # Rounding has no gradient, so the difference, which is 0, passes that of the elements on.
    whole = elements.round() + (elements - jax.lax.stop_gradient(elements))
    return jnp.where(blurred, whole, elements)


FunctionSpace = (
    Identity | NearIdentity | Diagonal | Perceptron | Permutation | Gated | Custom | Written
)


def parse(role: str, space: str | Module | FunctionSpace, *, skip: bool) -> FunctionSpace:
    """The function space that the user chose for the `role` of policy, encoder or decoder."""
    if isinstance(space, FunctionSpace):
        return space
    if is_module(space):
        if role == "decoder" and Custom(space).is_recurrent:
            raise InputError("a decoder keeps no memory; use a module without a carry")
        return Custom(space)
    text = space.strip().lower() if isinstance(space, str) else ""
    plain, plus, steps = (part.strip() for part in text.partition("+"))
    if plus or text.startswith("gru"):
        if role == "decoder":
            raise InputError(f"a decoder keeps no memory, so it cannot be {space!r}; use affine")
        return _with_memory(role, plain, steps, skip)
    if text == "identity":
        return Identity()
    if text == "diagonal":
        return Diagonal()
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
        f"unknown {role} space {shown}; use identity, diagonal, affine, affine:R for a radius R, "
        "hidden widths such as mlp:32x32, permutation or any between discrete sets, "
        "affine+history:8 or gru:32 for memory, or from Python a flax module"
    )


def _with_memory(role: str, plain: str, history: str, skip: bool) -> FunctionSpace:
    if not history and (match := re.fullmatch(r"gru:\s*([0-9]{1,9})", plain)):
        return GRU((whole_number("a GRU's size", int(match[1]), low=1, high=MAX_WIDTH),), skip)
    match = re.fullmatch(r"history:\s*([0-9]{1,9})", history)
    if match and plain.startswith(("affine", "mlp", "any")):
        inner, steps = parse(role, plain, skip=skip), int(match[1])
        if isinstance(inner, Perceptron):
            steps = whole_number("a history's length", steps, low=1, high=MAX_HISTORY)
            return History(inner.hidden, inner.skip, steps=steps)
    raise InputError(
        f"cannot read the {role}'s memory; write affine+history:8, mlp:32+history:8 or gru:32"
    )


def without_memory(space: Any) -> Any:
    """What the decoder gets on a ladder's rung with this function space."""
    text = space.strip().lower() if isinstance(space, str) else ""
    if text.startswith("gru") or (is_module(space) and Custom(space).is_recurrent):
        return "affine"
    return text.partition("+")[0] or space


def policy_space(space: str | Module | None) -> FunctionSpace | None:
    """The architecture that the user chose for trained policies, if any."""
    chosen = None if space is None else parse("policy", space, skip=True)
    if not isinstance(chosen, Custom | Perceptron | None) or isinstance(chosen, Table):
        raise InputError(
            f"a policy cannot be trained in the function space {space!r}; use affine, hidden "
            "widths such as mlp:64x64, gru:32 for memory, or from Python a flax module"
        )
    return chosen


def holds(large: FunctionSpace, small: FunctionSpace) -> bool:
    """Whether every member of `small` is known to be in `large`, or as near to it as one likes."""
    if isinstance(large, Perceptron) and isinstance(small, Perceptron):
        return _holds_perceptrons(large, small)
    if isinstance(large, NearIdentity) and isinstance(small, NearIdentity):
        return large.radius >= small.radius
    if isinstance(small, Identity):
        return isinstance(large, Identity | NearIdentity | Diagonal | Permutation | Perceptron)
    if isinstance(small, NearIdentity | Diagonal | Permutation) and isinstance(large, Perceptron):
        return True
    return large == small


def _holds_perceptrons(large: Perceptron, small: Perceptron) -> bool:
    if getattr(small, "steps", 0) > getattr(large, "steps", 0):
        return False
    if not small.hidden:
        return True
    spare = len(large.hidden) - len(small.hidden)
    if spare < 0 or isinstance(large, GRU) != isinstance(small, GRU):
        return False
    # A spare tanh layer can pass its input on, if it is as wide.
    needed = small.hidden + spare * small.hidden[-1:]
    return all(width >= least for width, least in zip(large.hidden, needed, strict=True))


def memory_size(space: Any, source: Coordinates) -> int:
    return space.memory_size(source.size) if hasattr(space, "memory_size") else 0


def without_skip(space: FunctionSpace) -> FunctionSpace:
    """As the paper has its networks."""
    return dataclasses.replace(space, skip=False) if isinstance(space, Perceptron) else space


def fitted(space: FunctionSpace, source: Coordinates, actions: Coordinates) -> FunctionSpace:
    """`space` on the elements of `source`, in a task with these `actions`."""
    if isinstance(space, Custom):
        return space.fitted(source)
    if isinstance(space, History | GRU):
        return dataclasses.replace(space, actions=actions.size)
    # No other map is near a discrete set's identity.
    if isinstance(space, NearIdentity | Diagonal) and isinstance(source, OneHot):
        return Identity(space.name)
    return Identity(space.name) if space == NearIdentity(0) else space


def checked_radius(radius: Any) -> float:
    """To the six digits that a function space's name has."""
    if not 0 <= finite_number("a radius", radius) <= MAX_RADIUS:
        raise InputError(f"a radius must be from 0 to {MAX_RADIUS:,}, not {radius}")
    return float(f"{abs(radius):g}")
