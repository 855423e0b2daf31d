"""Policies and adapters between discrete sets, which are tables whatever network holds them."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from rcjax.engine import sweep
from rcjax.networks.coordinates import OneHot
from rcjax.networks.maps import Map
from rcjax.relative.candidates import Candidate


def is_table(network: Map) -> bool:
    return isinstance(network.source, OneHot) and isinstance(network.target, OneHot)


def images(functions: Sequence[Any]) -> list[tuple[int, ...]]:
    """What each `Map` or policy gives for each element."""
    return [tuple(row.tolist()) for row in sweep.apply(_images, functions, label="Tabulating")]


def behaviours(candidates: Sequence[Candidate]) -> Sequence[Hashable]:
    """Equal for candidates that are known to be the same policy."""
    policies = [candidate.policy for candidate in candidates]
    tabular = all(policy is not None and is_table(policy.network) for policy in policies)
    return images(policies) if tabular else candidates


def _images(function: Any) -> jax.Array:
    network = function if isinstance(function, Map) else function.network
    return function(jnp.eye(network.source.size)).argmax(0)
