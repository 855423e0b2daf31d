"""Gradient descent on a pytree of parameters, at a traced rate."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.flatten_util import ravel_pytree

from rcjax.core.networks.products import few_launches

MAX_GRADIENT_NORM = 0.5

# Flattened, Adam is a few long operations in place of a few for each tiny layer.
_ADAM = optax.flatten(
    optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.scale_by_adam())
)
Optimizer: TypeAlias = optax.GradientTransformation


class Schedule(struct.PyTreeNode):
    """A learning rate that falls linearly by `fall` each step, until it is 0."""

    initial: float
    fall: float = 0.0

    @classmethod
    def decaying(cls, initial: float, steps: int) -> Self:
        return cls(initial, initial / steps)

    def __call__(self, index: jax.Array) -> jax.Array:
        return jnp.maximum(self.initial - self.fall * index, 0.0)


class TrainState(struct.PyTreeNode):
    """`loss` is that of the last step, if it is kept.

    With the user's `optimizer`, parameters are `(weights, noise)`, and it moves the weights alone.
    """

    parameters: Any
    moments: optax.OptState
    loss: Any = None
    optimizer: Optimizer | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def start(cls, parameters: Any, optimizer: Optimizer | None = None) -> Self:
        if optimizer is None:
            return cls(parameters, _ADAM.init(parameters))
        moments = optimizer.init(parameters[0]), _ADAM.init(parameters[1])
        return cls(parameters, moments, optimizer=optimizer)

    def step(self, loss: Callable[[Any, Any], jax.Array], batch: Any, learning_rate: Any) -> Self:
        value, gradient = jax.value_and_grad(loss)(self.parameters, batch)
        if self.optimizer is None:
            parameters, moments = _adam(self.parameters, gradient, self.moments, learning_rate)
        else:
            (weights, noise), (own, adams) = self.parameters, self.moments
            # Line searches and their like ask for more than the gradient.
            more = {
                "value": value,
                "grad": gradient[0],
                "value_fn": lambda w: loss((w, noise), batch),
            }
            optimizer = optax.with_extra_args_support(self.optimizer)
            updates, own = optimizer.update(gradient[0], own, weights, **more)
            noise, adams = _adam(noise, gradient[1], adams, learning_rate)
            parameters, moments = (optax.apply_updates(weights, updates), noise), (own, adams)
        kept = None if self.loss is None else value
        return self.replace(parameters=parameters, moments=moments, loss=kept)

    def minimise(
        self,
        loss: Callable[[Any, Any], jax.Array],
        minibatches: Any,
        learning_rate: Any,
        epochs: int,
    ) -> Self:
        """One step on `loss(parameters, minibatch)` for each minibatch, `epochs` times over."""
        count = len(jax.tree.leaves(minibatches)[0])
        steps = epochs * count

        def step(index: Any, now: Self, loss: Callable = loss) -> Self:
            return now.step(
                loss, jax.tree.map(lambda x: x[index % count], minibatches), learning_rate
            )

        if steps == 1:  # outside a loop, XLA can reuse the caller's forward pass
            return step(0, self)
        if self.optimizer is not None or not few_launches.value:
            return jax.lax.fori_loop(0, steps, step, self)

        # Each array that a loop changes is a kernel, so the parameters are made one array, and
        # Adam's count follows from the index.
        flat, restored = ravel_pytree(self.parameters)

        def counted(index: Any, now: Self) -> Self:
            taken = optax.tree.get(self.moments, "count") + index
            return now.replace(moments=optax.tree.set(now.moments, count=taken))

        def flat_step(index: Any, now: Self) -> Self:
            return step(index, counted(index, now), lambda flat, batch: loss(restored(flat), batch))

        end = jax.lax.fori_loop(0, steps, flat_step, self.replace(parameters=flat))
        return counted(steps, end).replace(parameters=restored(end.parameters))


def _adam(parameters: Any, gradient: Any, moments: Any, learning_rate: Any) -> tuple[Any, Any]:
    direction, moments = _ADAM.update(gradient, moments)
    return optax.tree.add_scale(parameters, -learning_rate, direction), moments
