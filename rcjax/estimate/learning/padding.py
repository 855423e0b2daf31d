"""Small policies inside larger networks, where they share compiled programs.

A hidden unit whose weights are all 0 changes no action and gets no gradient. So padding needs no
mask while a policy imitates another.
"""

import dataclasses
from typing import Any

import jax
import numpy as np

from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron, holds
from rcjax.core.networks.maps import Map
from rcjax.core.networks.memory import GRU
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed

# Affine maps, and networks with one layer of at most so many units, are searched at this width.
WIDTH = 4
# On inputs this small, tanh is the identity to the precision of float32.
LINEAR = 2.0**-12


def padded(policy: Policy) -> Policy:
    """In the form in which small policies share their programs."""
    space = policy.network.space
    if not isinstance(space, Perceptron) or len(space.hidden) > 1:
        return policy
    return inside(policy, dataclasses.replace(space, hidden=(WIDTH,))) or policy


def inside(policy: Policy, space: FunctionSpace) -> Policy | None:
    """The same policy as a member of `space`, if that is known to hold it."""
    small: Any = policy.network
    if small.space == space:
        return policy
    if not (isinstance(space, Perceptron) and _can_pad(small.space, space)):
        return None
    weights = _zeros(small, space)
    # A history's newest steps come first, so a shorter one lies in its corner too.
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


def _can_pad(small: FunctionSpace, large: Perceptron) -> bool:
    """Whether `large` holds `small`, with weights that `inside` can write down."""
    if not (isinstance(small, Perceptron) and large.holds_affine) or isinstance(large, GRU):
        return False
    return holds(large, small) and len(small.hidden) in (0, 1, len(large.hidden))


def _place(name: str, part: str, small: Any, large: Any) -> str:
    """The matrix of an affine map is the skip of a network."""
    return "skip" if part == "kernel" and large.hidden and not small.hidden else name


def _corner(values: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, values.shape))


def _zeros(like: Map, space: Perceptron) -> Any:
    return jax.tree.map(np.zeros_like, space.init(Seed.of(), like.source.size, like.target.size))
