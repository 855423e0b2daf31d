"""A policy behind a gate: a classifier on whose side a fixed action takes the policy's place."""

from typing import Any

import numpy as np

from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.function_spaces import Gated, Perceptron
from rcjax.core.networks.maps import TABLE_LOGIT, Map
from rcjax.core.networks.policies import ContinuousPolicy, Policy, unrestricted
from rcjax.core.seeds import Seed


def new_gate(observations: Coordinates, seed: Seed) -> Any:
    return Gated.GATE.init(seed, observations.size, 1)


def gated(policy: Policy, gate: Any, level: float, fallback: np.ndarray) -> Policy:
    """`fallback` where the gate's logit is above `level`, and else the unrestricted `policy`."""
    network = policy.folded()
    assert isinstance(network.space, Perceptron)
    fallback = fallback if isinstance(policy, ContinuousPolicy) else TABLE_LOGIT * fallback
    last = {**gate["output"], "bias": gate["output"]["bias"] - np.float32(level)}
    parts = {"policy": network.weights, "gate": {**gate, "output": last}, "fallback": fallback}
    return unrestricted(Map(Gated(network.space), parts, network.source, network.target))
