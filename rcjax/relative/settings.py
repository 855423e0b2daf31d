"""What the user asks of a comparison, checked, and how much work each preset spends on it."""

import dataclasses
from collections.abc import Iterable
from typing import Self

from rcjax._errors import InputError, finite_number, one_of, whole_number
from rcjax.experts.training import Recipe
from rcjax.learning.learners import LEARNERS

METHODS = ("audited", "paper")
PAPER_ALPHAS = tuple(float(f"1e{power}") for power in range(-5, 5))
MAX_CELLS = 4096
MAX_ALPHA = 1e12


@dataclasses.dataclass(frozen=True)
class Budget:
    """Iterations count batches of about 1,000 transitions."""

    experts: Recipe = dataclasses.field(default_factory=Recipe)
    alphas: tuple[float, ...] = (0.01, 0.1, 1.0, 10.0, 100.0)
    game_iterations: int = 120
    paper_iterations: int = 1000
    rate: float = 3e-3
    restarts: int = 8
    imitation_iterations: int = 60
    refinement_iterations: int = 60
    search_runs: int = 8
    search_generations: int = 48
    episodes: int = 4096


PRESETS = {
    "quick": Budget(
        experts=Recipe(iterations=60, episodes=256),
        alphas=(0.1, 1.0, 10.0),
        game_iterations=50,
        paper_iterations=200,
        imitation_iterations=40,
        refinement_iterations=30,
        search_generations=24,
        episodes=1024,
    ),
    "standard": Budget(),
    "paper": Budget(
        experts=Recipe(iterations=300),
        alphas=PAPER_ALPHAS,
        game_iterations=1000,
        restarts=16,
        imitation_iterations=120,
        refinement_iterations=200,
        search_runs=16,
        search_generations=96,
    ),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    method: str
    learner: str
    preset: str
    seeds: int
    seed: int
    alphas: tuple[float, ...]
    tolerance: float

    @classmethod
    def checked(
        cls,
        *,
        method: str = "audited",
        learner: str | None = None,
        preset: str = "standard",
        seeds: int = 5,
        seed: int = 0,
        alphas: Iterable[float] | None = None,
        tolerance: float = 0.01,
    ) -> Self:
        as_printed = one_of("method", method, METHODS) == "paper"
        budget = PRESETS[one_of("preset", preset, PRESETS)]
        if learner is None:
            learner = "pg" if as_printed else "ppo"
        if alphas is None:
            alphas = PAPER_ALPHAS if as_printed and preset != "quick" else budget.alphas
        settings = cls(
            method=method,
            learner=one_of("learner", learner, LEARNERS),
            preset=preset,
            seeds=whole_number("seeds", seeds, low=1, high=MAX_CELLS),
            seed=whole_number("seed", seed, low=0, high=2**63 - 1),
            alphas=_checked_alphas(alphas),
            tolerance=finite_number("tolerance", tolerance),
        )
        if not 0 <= settings.tolerance < 1:
            raise InputError(f"tolerance must be at least 0 and below 1, not {tolerance}")
        if settings.seeds * len(settings.alphas) > MAX_CELLS:
            raise InputError(
                f"{seeds} seeds × {len(settings.alphas)} alphas is more than {MAX_CELLS:,} cells; "
                "use fewer"
            )
        return settings

    @property
    def budget(self) -> Budget:
        return PRESETS[self.preset]

    @property
    def as_printed(self) -> bool:
        return self.method == "paper"


def _checked_alphas(alphas: Iterable[float]) -> tuple[float, ...]:
    is_list = isinstance(alphas, Iterable) and not isinstance(alphas, str)
    values = sorted({finite_number("alpha", alpha) + 0.0 for alpha in alphas}) if is_list else []
    if not values:
        raise InputError(f"alphas must be one or more numbers, such as 0.1, 1, 10, not {alphas!r}")
    for alpha in values:
        if not 0 <= alpha <= MAX_ALPHA:
            raise InputError(f"alpha {alpha:g} is out of range; use values from 0 to {MAX_ALPHA:g}")
    return tuple(values)
