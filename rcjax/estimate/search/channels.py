"""What can pass through a frozen policy, from an encoder to a decoder.

Near most observations a smooth policy is an affine map, so some directions pass through it as
through a wire. A discrete or stepped policy passes only the choice of one of its actions.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.policies import ContinuousPolicy, Policy, as_taken
from rcjax.core.seeds import Seed
from rcjax.engine import blocks, compiler, stages

# Observations are drawn at these distances from the centre, in standard deviations.
SPREADS = (0.1, 0.3, 1.0, 3.0, 10.0)
CENTRES, STEP = 128, 1e-3
# A steep policy is saturated almost everywhere, so centres are moved to where it changes.
HALVINGS = 16
# For each unit of a signal, the features of the action move by one of these.
GAINS = 0.5 ** np.arange(1, 10)
# So many centres are tried, each with so many signals, whose entries are at most `REACH`.
TRIED, SIGNALS, REACH = 16, 24, 3.0
# The error in a signal that does no harm, and the largest with which a wire is still of use.
EXACT, USABLE = 0.003, 0.05
MAX_STEPS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Wire:
    """The observation `origin + sending @ t` gives an action u, and `reading @ (u - action)` is t.

    All are features.
    """

    origin: np.ndarray
    sending: np.ndarray
    action: np.ndarray
    reading: np.ndarray

    @property
    def width(self) -> int:
        return len(self.reading)


@dataclasses.dataclass(frozen=True, eq=False)
class Steps:
    """The policy's few `actions`, each with one of the `observations` that give it, as columns."""

    observations: np.ndarray
    actions: np.ndarray

    @property
    def count(self) -> int:
        return self.actions.shape[1]


Channel = Wire | Steps | None


def found(policies: Sequence[Policy], widest: int, seed: Seed) -> list[Channel]:
    """The widest wire of each, or else its steps. None if it has memory, or neither was found."""
    due = [policy for policy in policies if not policy.memory_size]
    smooth = [policy for policy in due if _may_be_smooth(policy)]
    channels: dict[int, Channel] = dict(_wires(smooth, widest, seed)) if smooth else {}
    if stepped := [policy for policy in due if id(policy) not in channels]:
        source = stepped[0].network.source
        drawn = _drawn(source.size, TRIED * len(GAINS) * SIGNALS, seed)
        probes = np.eye(source.size) if isinstance(source, OneHot) else drawn
        for policy, actions in zip(stepped, _acted(stepped, [probes] * len(stepped)), strict=True):
            channels[id(policy)] = _steps(probes, actions)
    return [channels.get(id(policy)) for policy in policies]


def _may_be_smooth(policy: Policy) -> bool:
    return isinstance(policy, ContinuousPolicy) and not isinstance(policy.network.source, OneHot)


def _wires(policies: list[Policy], widest: int, seed: Seed) -> dict[int, Wire]:
    size = policies[0].network.source.size
    ends = [_drawn(size, CENTRES, seed.child(end)) for end in range(2)]
    cells = [(policy, *ends) for policy in policies]
    slopes = stages.apply(_slopes, cells, label="Probing", block=blocks.recurring(1))
    wires: dict[int, Wire] = {}
    for width in range(min(widest, size), 0, -1):
        signals = seed.child(width).generator().uniform(-REACH, REACH, (width, SIGNALS))
        due = [
            (policy, _patches(centres, own, width))
            for policy, (centres, own) in zip(policies, slopes, strict=True)
            if id(policy) not in wires and width <= policy.mask.sum()
        ]
        probes = [
            np.hstack([origin + sending @ signals for origin, sending in patches])
            for _, patches in due
        ]
        acted = _acted([policy for policy, _ in due], probes)
        for (policy, patches), actions in zip(due, acted, strict=True):
            if wire := _best(patches, signals, np.hsplit(actions.astype(float), len(patches))):
                wires[id(policy)] = wire
    return wires


def _patches(centres: np.ndarray, slopes: np.ndarray, width: int) -> list[tuple[np.ndarray, ...]]:
    """The origins and the directions to try, those that move the action furthest first."""
    _, sizes, directions = np.linalg.svd(np.nan_to_num(slopes).astype(float), full_matrices=False)
    weakest = sizes[:, width - 1]
    # The steepest may all lie on a jump, so others are tried too.
    ranked = np.argsort(-weakest)[: max(1, (weakest > STEP).sum())]
    chosen = ranked[np.linspace(0, len(ranked) - 1, TRIED).astype(int)]
    units = [
        (centres[:, [at]], directions[at, :width].T / np.maximum(sizes[at, :width], STEP))
        for at in chosen
    ]
    return [(origin, gain * unit) for gain in GAINS for origin, unit in units]


def _best(
    patches: list[tuple[np.ndarray, ...]], signals: np.ndarray, acted: list[np.ndarray]
) -> Wire | None:
    """The first patch that is exact, or else the one that errs least."""
    actions = np.nan_to_num(acted)
    lines = actions @ np.linalg.pinv(np.vstack([signals, np.ones(SIGNALS)]))
    centres, readings = lines[..., -1:], np.linalg.pinv(lines[..., :-1])
    errors = abs(readings @ (actions - centres) - signals).max((1, 2))
    at = np.maximum(errors, EXACT).argmin()
    origin, sending = patches[at]
    return Wire(origin, sending, centres[at], readings[at]) if errors[at] < USABLE else None


def _steps(probes: np.ndarray, actions: np.ndarray) -> Steps | None:
    finite = np.isfinite(actions).all(0)
    taken, which = np.unique(actions[:, finite], axis=1, return_inverse=True)
    if not 0 < taken.shape[1] <= MAX_STEPS:
        return None
    typical = []
    for action in range(taken.shape[1]):
        own = probes[:, finite][:, which.ravel() == action]
        # The nearest to their mean is likely to lie well inside the action's region.
        typical.append(own[:, np.linalg.norm(own.T - own.mean(1), axis=1).argmin()])
    return Steps(np.transpose(typical), taken)


def _drawn(size: int, count: int, seed: Seed) -> np.ndarray:
    return seed.generator().normal(size=(size, count)) * np.resize(SPREADS, count)


def _acted(policies: list[Policy], probes: list[np.ndarray]) -> list[np.ndarray]:
    cells = [*zip(policies, probes, strict=True)]
    return stages.apply(_actions, cells, label="Probing", block=blocks.recurring(1))


@compiler.brief
def _actions(cell: tuple[Policy, jax.Array]) -> jax.Array:
    """As a decoder receives them, when an encoder gives these outputs."""
    policy, outputs = cell
    network = policy.network
    return as_taken(network.target, policy.act(as_taken(network.source, outputs)))


@compiler.brief
def _slopes(cell: tuple[Policy, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    """Centres between these ends, and the Jacobian at each, by differences."""
    policy, *ends = cell
    size = len(ends[0])

    def halve(turn: jax.Array, ends: list[jax.Array]) -> list[jax.Array]:
        start, end = ends
        middle = (start + end) / 2
        points = jnp.hstack([start, middle, end])
        first, between, last = jnp.hsplit(_actions((policy, points)), 3)
        early = abs(between - first).sum(0) > abs(last - between).sum(0)
        goes_on = turn < np.arange(CENTRES) % HALVINGS
        return [jnp.where(goes_on & ~early, middle, start), jnp.where(goes_on & early, middle, end)]

    start, end = jax.lax.fori_loop(0, HALVINGS, halve, ends)
    centres = (start + end) / 2
    moved = centres[:, :, None] + STEP * np.eye(size, size + 1)[:, None]
    actions = _actions((policy, moved.reshape(size, -1))).reshape(-1, CENTRES, size + 1)
    return centres, (actions[..., :-1] - actions[..., -1:]).swapaxes(0, 1) / STEP
