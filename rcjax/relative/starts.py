"""Where the search for an adapter begins, and the frozen policy made ready for gradients."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.engine import sweep
from rcjax.engine.seeds import Seed
from rcjax.networks.coordinates import OneHot
from rcjax.networks.policies import ContinuousPolicy, DiscretePolicy, Policy
from rcjax.networks.wrapped import Adapter
from rcjax.relative.problem import Problem
from rcjax.tasks import frames

PROBES = 256
# The spread that a frozen policy's logits are scaled to: decisive, but far from saturated.
LOGIT_SPREAD = 3.0


def identity(problem: Problem) -> Adapter | None:
    adapter = problem.random_adapter(problem.seed("identity"))
    return adapter.made_of(adapter.encoder.identity(), adapter.decoder.identity())


def change_of_frame(problem: Problem) -> Adapter | None:
    """The reduction that the tasks bring with them, if they have one and H and G hold it."""
    known = frames.reduction(problem.first.task, problem.second.task)
    if known is None:
        return None
    adapter = problem.random_adapter(problem.seed("frame"))
    encoder = adapter.encoder.in_own_units(known.matrix, known.offset)
    return adapter.made_of(encoder, adapter.decoder.table(known.table))


def lifted(problem: Problem, adapter: Adapter | None) -> Adapter | None:
    """An adapter that may come from other spaces, as a member of H × G."""
    if adapter is None:
        return None
    if (adapter.encoder.space, adapter.decoder.space) == (problem.encoder, problem.decoder):
        return adapter
    blank = problem.random_adapter(problem.seed("lifted"))
    return adapter.made_of(
        blank.encoder.lifted(adapter.encoder), blank.decoder.lifted(adapter.decoder)
    )


def as_steady_as(policy: Policy, adapter: Adapter) -> Adapter:
    """`adapter` with the exploration noise under which a trained policy learned to act."""
    if isinstance(policy, ContinuousPolicy) and policy.log_std.shape == adapter.log_std.shape:
        return adapter.replace(log_std=policy.log_std)
    return adapter


def constant(problem: Problem) -> Adapter | None:
    """The adapter that ignores the policy and takes task 1's best constant action."""
    adapter = problem.random_adapter(problem.seed("constant"))
    if not (adapter.decoder.holds_constants and problem.first.constant_actions):
        return None
    return adapter.replace(decoder=adapter.decoder.constant(problem.first.constant_actions[0]))


def restart(problem: Problem, seed: Seed) -> Adapter:
    """A random adapter. It looks at its own part of π₂'s domain, and tells π₂'s actions apart."""
    generator = seed.generator()
    adapter = problem.random_adapter(seed)
    encoder, decoder = adapter.encoder, adapter.decoder
    offset = generator.normal(0.0, generator.choice([0.0, 1.0]), (encoder.target.size, 1))
    encoder = encoder.rescaled(generator.choice([0.3, 1.0]), offset)
    if isinstance(decoder.source, OneHot) and isinstance(decoder.target, OneHot):
        images = np.resize(generator.permutation(decoder.target.size), decoder.source.size)
        decoder = decoder.table(generator.permutation(images)) or decoder
    return adapter.replace(encoder=encoder, decoder=decoder)


def tempered(policies: list[Policy], seed: Seed) -> list[Policy]:
    """The same deterministic policies, with logits on a scale that gradients can pass."""
    if not policies or not isinstance(policies[0], DiscretePolicy):
        return policies
    observations = policies[0].network.source
    if isinstance(observations, OneHot):
        probes = np.eye(observations.size)
    else:
        probes = seed.generator().normal(size=(observations.size, PROBES))
    spreads = sweep.apply(_logit_spread, [(each, probes) for each in policies], label="Tempering")
    return [
        policy.replace(sharpness=np.float32(LOGIT_SPREAD / spread if spread > 0 else 1.0))
        for policy, spread in zip(policies, spreads, strict=True)
    ]


def _logit_spread(cell: Any) -> jax.Array:
    policy, probes = cell
    return jnp.sqrt(policy.network(probes).var(0, where=policy.mask > 0).mean())
