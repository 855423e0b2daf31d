"""What the user asks of `represent`, checked."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any, Self

from rcjax._errors import InputError, checked_seed, finite_number, one_of, whole_number
from rcjax.core.learners.sac import SAC
from rcjax.core.networks.function_spaces import MAX_DEPTH, MAX_WIDTH
from rcjax.estimate.learning.presets import NAMES, PRESETS, Effort
from rcjax.representation.fitting import Fitting

PAPER_SIZE = (2, 32)
PAPER_EPOCHS, PAPER_BATCH, PAPER_RATE = 100, 32, 1e-3
MAX_BATCH, RATE, MIN_EPOCHS = 256, 1e-2, 8
AGENT_LAYERS = (64, 64)
MAX_SEEDS, MAX_SIZES, MAX_STEPS = 256, 64, 10**8


@dataclasses.dataclass(frozen=True)
class Settings:
    sizes: tuple[tuple[int, int], ...]
    seeds: int
    seed: int
    preset: str
    discount: float
    agent_steps: int
    transitions: int

    @classmethod
    def checked(cls, **given: Any) -> Self:
        """Options that are left out, or None, have their defaults."""
        options = {key: value for key, value in given.items() if value is not None}
        preset = one_of("preset", options.get("preset", "standard"), NAMES)
        effort = PRESETS[preset, False]
        depths = _listed("depth", options.get("depths", PAPER_SIZE[0]), MAX_DEPTH)
        widths = _listed("width", options.get("widths", PAPER_SIZE[1]), MAX_WIDTH)
        seeds, discount = options.get("seeds", 5), options.get("discount", 0.99)
        if len(depths) * len(widths) > MAX_SIZES:
            raise InputError(f"depths × widths is above {MAX_SIZES}; use fewer")
        if not 0 <= finite_number("discount", discount) <= 1:
            raise InputError(f"discount must be from 0 to 1, not {discount}")
        agent_steps = options.get("agent_steps", effort.agent_steps)
        transitions = options.get("transitions", effort.transitions)
        return cls(
            sizes=tuple((depth, width) for depth in depths for width in widths),
            seeds=whole_number("seeds", seeds, low=1, high=MAX_SEEDS),
            seed=checked_seed(options.get("seed", 0)),
            preset=preset,
            discount=float(discount),
            agent_steps=whole_number("agent_steps", agent_steps, low=100, high=MAX_STEPS),
            transitions=whole_number("transitions", transitions, low=100, high=MAX_STEPS),
        )

    @property
    def effort(self) -> Effort:
        return PRESETS[self.preset, False]

    def fitting(self, depth: int, width: int, rows: int) -> Fitting:
        """Larger batches at a falling rate reach the paper's errors in far fewer updates."""
        hidden, examples = (width,) * depth, self.effort.fit_examples
        if examples is None:
            return Fitting(hidden, PAPER_EPOCHS, PAPER_BATCH, PAPER_RATE, decays=False)
        epochs = min(PAPER_EPOCHS, max(MIN_EPOCHS, round(examples / rows)))
        batch = min(MAX_BATCH, max(PAPER_BATCH, 1 << (rows // 128).bit_length() >> 1))
        rate = RATE * min(1, PAPER_SIZE[1] / width) ** 0.5
        return Fitting(hidden, epochs, batch, rate, decays=True)

    @property
    def agent(self) -> Effort:
        effort = self.effort
        updates = self.agent_steps // effort.agent_environments
        learner = SAC.planned(updates, effort.agent_environments)
        return effort.replace(
            hidden=AGENT_LAYERS,
            expert_learner=dataclasses.replace(learner, history=min(updates, learner.history)),
            expert_runs=1,
            expert_iterations=updates,
            expert_calibration=1,
            expert_checkpoints=10,
            expert_episodes=128,
        )


def _listed(what: str, values: Any, most: int) -> list[int]:
    many = isinstance(values, Iterable) and not isinstance(values, str | numbers.Number)
    given = values if many else [values]
    listed = sorted({whole_number(what, each, low=1, high=most) for each in given})
    if not listed:
        raise InputError(f"give at least one {what}")
    return listed
