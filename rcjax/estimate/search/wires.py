"""One search for many policies: an adapter around a bare wire serves every policy that has one.

The adapter is searched once, with task 2's policy replaced by a wire of the same width. Two affine
maps then splice a real policy into the wire's place, and the encoder and the decoder absorb them.
"""

import dataclasses

import numpy as np

from rcjax.core.networks.coordinates import Coordinates, Standardised
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.networks.wrapped import Adapter
from rcjax.estimate.experts.training import masked
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search.channels import Wire

# A bare wire passes a signal of any size, and a policy only a small one. If that is too loud, it is
# sent at the next of these.
VOLUMES = (1.0, 1 / 8, 1 / 64)


def can_splice(problem: Prepared) -> bool:
    ends = problem.task2.observations, problem.task2.actions
    perceptrons = all(isinstance(each, Perceptron) for each in (problem.encoder, problem.decoder))
    return perceptrons and all(isinstance(each, Standardised) for each in ends)


def unbounded(problem: Prepared) -> Prepared:
    """A wire's signals are small when they reach a real policy, so nothing clips them."""

    def opened(space: Coordinates) -> Coordinates:
        assert isinstance(space, Standardised)
        endless = np.full_like(space.high, np.inf)
        return space.replace(low=-endless, high=endless)

    task = problem.task2
    task = task.replace(observations=opened(task.observations), actions=opened(task.actions))
    return dataclasses.replace(problem, task2=task, constant=None)


def bare(problem: Prepared, width: int) -> tuple[Policy, Wire]:
    """The policy whose first actions are its first observations, and its channel.

    It has the shape of the usual experts, and so shares their programs.
    """
    observations, actions = problem.task2.observations, problem.task2.actions
    sending, reading = np.eye(observations.size, width), np.eye(width, actions.size)
    blank = problem.second.explorer(problem.seed("wire")).network
    network = blank.replace(source=observations, target=actions).affine(reading.T @ sending.T)
    assert network
    wire = Wire(np.zeros((observations.size, 1)), sending, np.zeros((actions.size, 1)), reading)
    return masked(unrestricted(network), np.arange(actions.size) < width), wire


def spliced(problem: Prepared, adapter: Adapter, wire: Wire, volume: float = 1.0) -> Adapter:
    """The bare wire's `adapter`, for the policy that has `wire`."""
    observations, actions = problem.task2.observations, problem.task2.actions
    sending = volume * wire.sending @ np.eye(wire.width, observations.size)
    reading = np.eye(actions.size, wire.width) @ wire.reading / volume
    return adapter.replace(
        encoder=adapter.encoder.then(sending, wire.origin).replace(target=observations),
        decoder=adapter.decoder.after(reading, -reading @ wire.action).replace(source=actions),
    )
