"""Where the search for an adapter begins, and the frozen policy made ready for gradients."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Diagonal, Identity, NearIdentity
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import ContinuousPolicy, DiscretePolicy, Policy
from rcjax.core.networks.wrapped import Adapter
from rcjax.core.seeds import Seed
from rcjax.engine import blocks, compiler, stages
from rcjax.estimate.learning import alignment
from rcjax.estimate.prepare import Prepared
from rcjax.tasks import frames

PROBES = 256
# The spread that a frozen policy's logits are scaled to: decisive, but far from saturated.
LOGIT_SPREAD = 3.0


def identity(problem: Prepared) -> Adapter | None:
    if problem.disguised:
        return None
    adapter = problem.random_adapter(problem.seed("identity"))
    return adapter.made_of(adapter.encoder.identity(), adapter.decoder.identity())


def change_of_frame(problem: Prepared) -> Adapter | None:
    """The reduction that the tasks bring with them, if they have one and H and G hold it."""
    known = frames.reduction(problem.first.task, problem.second.task)
    if known is None:
        return None
    adapter = problem.random_adapter(problem.seed("frame"))
    encoder = adapter.encoder.in_own_units(known.matrix, known.offset)
    return adapter.made_of(encoder, adapter.decoder.table(known.table))


def aligned(problem: Prepared) -> list[Adapter]:
    """Affine adapters under which task 1 moves like task 2, if H holds such maps."""
    blank, seed = problem.random_adapter(problem.seed("aligned")), problem.seed("alignment")
    encoder, decoder = blank.encoder, blank.decoder
    is_affine = encoder.affine(np.zeros((encoder.target.size, encoder.source.size))) is not None
    if not (is_affine and identity(problem)) or isinstance(encoder.source, OneHot):
        return []
    source = problem.task2, problem.second.explorer(seed)
    found = []
    for each in alignment.align(source, (problem.task1, problem.first.explorer(seed)), seed):
        back = np.linalg.pinv(each.action_matrix)
        if isinstance(decoder.source, OneHot):
            undone = decoder.table(back.argmax(0))
        else:
            undone = decoder.affine(back, -back @ each.action_offset)
        found.append(
            blank.made_of(encoder.affine(each.matrix, each.offset), undone or decoder.identity())
        )
    return [*filter(None, found)]


def affine_ball(problem: Prepared) -> tuple[Adapter | None, float]:
    """The identity as an evolution strategy changes it, if H and G are affine, and its radius."""
    blank, maps, radii = identity(problem), [], []
    for each in (blank.encoder, blank.decoder) if blank else ():
        if isinstance(each.space, NearIdentity):
            radii.append(each.space.radius)
        elif isinstance(each.target, OneHot) or not each.trainable:
            each = Map(Identity(), {}, each.source, each.target)
        elif isinstance(each.space, Diagonal):
            radii.append(1.0)
        elif each.own_units():
            unchanged = np.zeros((each.target.size, each.target.size + 1), np.float32)
            each = Map(NearIdentity(1.0), unchanged, each.source, each.target)
        else:
            return None, 0.0
        maps.append(each)
    start = blank and blank.made_of(*maps)
    return start if start and start.trainable else None, min(radii, default=1.0)


def lifted(problem: Prepared, adapter: Adapter | None) -> Adapter | None:
    """An adapter that may come from other function spaces, as a member of H × G."""
    if adapter is None:
        return None
    if problem.holds(adapter):
        return adapter
    blank = problem.random_adapter(problem.seed("lifted"))
    encoder, decoder = jax.device_get(adapter.confined())
    return adapter.made_of(blank.encoder.lifted(encoder), blank.decoder.lifted(decoder))


def as_steady_as(policy: Policy, adapter: Adapter) -> Adapter:
    """`adapter` with the exploration noise under which a trained policy learned to act."""
    if isinstance(policy, ContinuousPolicy) and policy.log_std.shape == adapter.log_std.shape:
        return adapter.replace(log_std=policy.log_std)
    return adapter


def self_gap(problem: Prepared) -> float:
    """The most that C can be: the tolerance, if the identity joins two equal tasks, and else 1."""
    first, second = problem.first, problem.second
    same = first is second or (first.fingerprint and first.fingerprint == second.fingerprint)
    alike = len({(each.threshold, each.floor) for each in problem.scales}) == 1
    return problem.settings.tolerance if same and alike and identity(problem) else 1.0


def restart(problem: Prepared, seed: Seed) -> Adapter:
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
    cells = [(each, probes) for each in policies]
    spreads = stages.apply(_logit_spread, cells, label="Tempering", block=blocks.recurring(1))
    return [
        policy.replace(sharpness=np.float32(LOGIT_SPREAD / spread if spread > 0 else 1.0))
        for policy, spread in zip(policies, spreads, strict=True)
    ]


@compiler.brief
def _logit_spread(cell: Any) -> jax.Array:
    policy, probes = cell
    probes = jnp.pad(probes, ((0, policy.memory_size), (0, 0)))
    return jnp.sqrt(policy.network(probes).var(0, where=policy.mask > 0).mean())
