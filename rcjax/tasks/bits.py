"""The parity MDP and the majority MDP of Zhu, Huang and Russell, with their exact values.

A state is a vector of bits, and numbers have their most significant bit first.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, checked_seed, one_of, whole_number
from rcjax.core.spaces import MAX_SIZE, Box, Discrete
from rcjax.core.task import Task
from rcjax.tasks import sketches

MAX_BITS = 255
MAX_DRAWS = 10_000


def to_bits(numbers: Any, width: int) -> Any:
    return (numbers[..., None] >> np.arange(width)[::-1]) & 1


def from_bits(bits: Any) -> Any:
    return bits @ (1 << np.arange(bits.shape[-1])[::-1])


class BitsMDP(abc.ABC):
    """Deterministic, with a reward of 1 for each step that starts in the state `goal`."""

    n: int
    goal: np.ndarray
    horizon: int
    actions: int

    @abc.abstractmethod
    def start(self, key: jax.Array) -> jax.Array: ...

    @abc.abstractmethod
    def model(self, state: jax.Array, action: jax.Array) -> jax.Array: ...

    @abc.abstractmethod
    def value(self, state: jax.Array, steps: int) -> jax.Array:
        """V* with so many steps left."""

    @abc.abstractmethod
    def action_bits(self, actions: np.ndarray) -> np.ndarray:
        """Actions as circuits take them."""

    def reward(self, state: jax.Array) -> jax.Array:
        return (state == self.goal).all().astype(jnp.int32)

    def q_value(self, state: jax.Array, action: jax.Array) -> jax.Array:
        """Q* at the first step."""
        return self.reward(state) + self.value(self.model(state, action), self.horizon - 1)

    def task(self) -> Task:
        if self.actions > MAX_SIZE:
            raise InputError(f"n={self.n} gives {self.actions:,} actions, above {MAX_SIZE:,}")

        def reset(key: jax.Array, params: Any) -> tuple[jax.Array, jax.Array]:
            return (self.start(key),) * 2

        def step(key: jax.Array, state: jax.Array, action: jax.Array, params: Any) -> tuple:
            following = self.model(state, action)
            return following, following, self.reward(state), False

        def optimal(state: jax.Array, params: Any) -> jax.Array:
            return jax.vmap(self.q_value, (None, 0))(state, jnp.arange(self.actions))

        return Task(
            reset=reset,
            step=step,
            observation_space=Box(np.zeros(len(self.goal)), 1.0),
            action_space=Discrete(self.actions),
            horizon=self.horizon,
            observation_names=[f"bit {index}" for index in range(len(self.goal))],
            _optimal=optimal,
            _scene=sketches.Sketch(self._drawing, self.goal.shape, 0.4, timed=False),
        )

    def _drawing(self, states: np.ndarray, actions: np.ndarray, params: Any) -> sketches.Parts:
        """An abacus. A bead is up if its bit is 1, and a green mark shows the goal."""
        for index, (bits, goal) in enumerate(zip(states.T, self.goal, strict=True)):
            yield sketches.rod((index, 0.5, 0), (index, 0.5, 2), 0.04, sketches.GREY)
            yield sketches.box((index, 0.4, 2 * goal), (0.42, 0.02, 0.42), sketches.GREEN)
            yield sketches.ball((index, 0, 2 * bits), 0.33, sketches.BLUE)


class Parity(BitsMDP):
    """Action i × n + j flips bit i and then bit j. The goal is all zeros."""

    def __init__(self, *, n: int = 8) -> None:
        self.n = self.horizon = whole_number("n", n, low=2, high=MAX_BITS)
        self.goal, self.actions = np.zeros(n, int), n * n
        self.index_bits = (n - 1).bit_length()

    def start(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (self.n,), 0, 2)

    def model(self, state: jax.Array, action: jax.Array) -> jax.Array:
        places = jnp.arange(self.n)
        return state ^ (places == action // self.n) ^ (places == action % self.n)

    def value(self, state: jax.Array, steps: int) -> jax.Array:
        weight = state.sum()
        return jnp.where(weight % 2 == 0, jnp.maximum(0, steps - weight // 2), 0)

    def action_bits(self, actions: np.ndarray) -> np.ndarray:
        return np.hstack([to_bits(each, self.index_bits) for each in np.divmod(actions, self.n)])


@dataclasses.dataclass(frozen=True)
class DNF:
    """True where, in some row, each of the `variables` has its `wanted` value."""

    variables: np.ndarray
    wanted: np.ndarray

    @classmethod
    def random(cls, n: int, k: int, m: int, generator: np.random.Generator) -> Self:
        shape = (m // k, k)
        variables = generator.choice(n, shape, replace=False)
        return cls(variables, generator.integers(2, size=shape))

    def __call__(self, bits: Any) -> Any:
        return (bits[..., self.variables] == self.wanted).all(-1).any(-1)


class Majority(BitsMDP):
    """A state is b control bits, and n = 2ᵇ - 1 bits of representation.

    Action 1 flips the bit that the control names, counted from 1, if the condition holds. Otherwise
    the control moves on along `order`, which runs from 0 to n.
    """

    actions = 2

    def __init__(
        self,
        *,
        n: int = 7,
        control: str | Sequence[int] = "count",
        k: int = 2,
        m: int = 0,
        reachable: bool = True,
        seed: int = 0,
    ) -> None:
        """With m > 0 the condition is a random (k, m)-DNF; if `reachable`, one true at the goal."""
        self.n = whole_number("n", n, low=3, high=MAX_BITS)
        if n & (n + 1):
            raise InputError(f"n must be one less than a power of 2, such as 7 or 15, not {n}")
        if reachable not in (True, False):
            raise InputError(f"reachable must be true or false, not {reachable!r}")
        self.control_bits, self.horizon = n.bit_length(), 2 * n + 1
        generator = np.random.default_rng(checked_seed(seed))
        self.target = generator.integers(2, size=n)
        self.goal = np.concatenate([np.ones(self.control_bits, int), self.target])
        self.order = _order(n, control, generator)
        self.position = np.argsort(self.order)
        self.successor = self.order[np.minimum(self.position + 1, n)]
        self.condition: DNF | None = None
        if whole_number("m", m, low=0, high=n // 2):
            whole_number("k", k, low=1, high=m)
            draws = (DNF.random(n, k, m, generator) for _ in range(MAX_DRAWS))
            self.condition = next((c for c in draws if not reachable or c(self.target)), None)
            if self.condition is None:
                raise InputError(f"no ({k}, {m})-DNF that was drawn holds at the goal; lower k")

    def start(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, self.goal.shape, 0, 2).at[: self.control_bits].set(0)

    def model(self, state: jax.Array, action: jax.Array) -> jax.Array:
        control, bits = self._parts(state)
        flips = (action == 1) & self._allows(bits)
        following = jnp.where(flips, control, jnp.asarray(self.successor)[control])
        bits ^= flips & (jnp.arange(1, self.n + 1) == control)
        return jnp.concatenate([to_bits(following, self.control_bits), bits])

    def value(self, state: jax.Array, steps: int) -> jax.Array:
        """Each wrong bit can be put right at its own turn alone, so there is one way to go."""
        control, bits = self._parts(state)
        now, turns = jnp.asarray(self.position)[control], self.position[1:]
        wrong = bits != self.target
        before_turn = jnp.where(turns < turns[:, None], self.target, bits)
        possible = (~wrong | ((turns >= now) & self._allows(before_turn))).all()
        return possible * jnp.maximum(0, steps - (self.n - now) - wrong.sum())

    def action_bits(self, actions: np.ndarray) -> np.ndarray:
        return actions[:, None]

    def _parts(self, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        return from_bits(state[: self.control_bits]), state[self.control_bits :]

    def _allows(self, bits: jax.Array) -> Any:
        return True if self.condition is None else self.condition(bits)


def _order(n: int, control: str | Sequence[int], generator: np.random.Generator) -> np.ndarray:
    if isinstance(control, str) and "+" not in control:
        counts = one_of("control", control, ("count", "random")) == "count"
        between = np.arange(1, n) if counts else generator.permutation(np.arange(1, n))
        return np.array([0, *between, n])
    listed = control.split("+") if isinstance(control, str) else np.ravel(control).tolist()
    texts, every = [str(each).strip() for each in listed], [*map(str, range(n + 1))]
    if sorted(texts) != sorted(every) or (texts[0], texts[-1]) != (every[0], every[-1]):
        raise InputError(
            f"control must list each of 0 to {n} once, starting with 0 and ending with {n}, as in "
            "0+2+1+3"
        )
    return np.array(texts, int)


def maker(kind: type[BitsMDP]) -> Callable[..., Task]:
    """A function that takes the options of that MDP, and makes its task."""

    @functools.wraps(kind, updated=())
    def make(**options: Any) -> Task:
        return kind(**options).task()

    return make
