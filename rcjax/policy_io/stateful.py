"""A policy, with the stacking that its task did for it, as a function of one flat state."""

import dataclasses
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.networks.coordinates import OneHot
from rcjax.networks.wrapped import Wrapped
from rcjax.policy_io.acting import Acting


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
