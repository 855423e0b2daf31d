"""Small policies inside larger networks, where they share compiled programs.

A hidden unit whose weights are all 0 changes no action and gets no gradient. So padding needs no
mask while a policy imitates another.
"""

import dataclasses
import operator
from typing import Any

import jax
import numpy as np

from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.memory import GRU
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed

# Affine maps, and networks with one layer of at most so many units, are searched at this width.
WIDTH = 4
# On inputs this small, tanh is the identity to the precision of float32.
LINEAR = 2.0**-12


def padded_space(space: Perceptron) -> Perceptron:
    is_narrow = len(space.hidden) <= 1 and sum(space.hidden) <= WIDTH and not isinstance(space, GRU)
    return dataclasses.replace(space, hidden=(WIDTH,)) if is_narrow else space


def padded(policy: Policy) -> Policy:
    """In the form in which small policies share their programs."""
    space = policy.network.space
    return (isinstance(space, Perceptron) and inside(policy, padded_space(space))) or policy


def inside(policy: Policy, space: FunctionSpace) -> Policy | None:
    """The same policy as a member of `space`, if that is known to hold it."""
    small: Any = policy.network
    if small.space == space:
        return policy
    if not (isinstance(space, Perceptron) and _holds(space, small.space)):
        return None
    weights = _zeros(small, space)
    for name, layer in small.weights.items():
        for part, values in layer.items():
            weights[_place(name, part, small.space, space)][part][_corner(values)] = values
    if len(small.space.hidden) == 1 and len(space.hidden) > 1:
        [units] = small.space.hidden
        # The deeper layers pass the units on, shrunk so far that they do not bend them.
        for depth in range(1, len(space.hidden)):
            gain = LINEAR if depth == 1 else 1.0
            weights[f"hidden{depth}"]["kernel"][:units, :units] = gain * np.eye(units)
        weights["output"]["kernel"] /= LINEAR
    return policy.replace(network=small.replace(space=space, weights=weights))


def cut_to(policy: Policy, space: Perceptron) -> Policy:
    """The member of `space` that `inside` has padded to one wider layer."""
    wide = policy.network

    def cut(path: Any, blank: np.ndarray) -> np.ndarray:
        name, part = (each.key for each in path)
        return np.array(wide.weights[_place(name, part, space, wide.space)][part][_corner(blank)])

    weights = jax.tree.map_with_path(cut, _zeros(wide, space))
    return policy.replace(network=wide.replace(space=space, weights=weights))


def _holds(large: Perceptron, small: FunctionSpace) -> bool:
    if not (isinstance(small, Perceptron) and large.holds_affine):
        return False
    if isinstance(large, GRU) or isinstance(small, GRU):
        return False
    # A history's newest steps come first, so a shorter one lies in its corner.
    if getattr(large, "steps", 0) < getattr(small, "steps", 0):
        return False
    if len(small.hidden) == len(large.hidden):
        return all(map(operator.le, small.hidden, large.hidden))
    return len(small.hidden) <= 1 and sum(small.hidden) <= min(large.hidden, default=0)


def _place(name: str, part: str, small: Any, large: Any) -> str:
    """The matrix of an affine map is the skip of a network."""
    return "skip" if part == "kernel" and large.hidden and not small.hidden else name


def _corner(values: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, values.shape))


def _zeros(like: Map, space: Perceptron) -> Any:
    return jax.tree.map(np.zeros_like, space.init(Seed.of(), like.source.size, like.target.size))
