"""What either estimator hands back."""

import dataclasses

from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.grid import PlayedGame
from rcjax.estimate.measurement import Measurement
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.verdict import Verdict


@dataclasses.dataclass(frozen=True, kw_only=True)
class Estimate:
    """`cells` has the candidate of each game.

    `audited` has the gap and the return of each admissible candidate with its best adapter. It is
    `exhaustive` if every adapter was tried on the hardest, and that is surely admissible.
    `affine` is the estimate with affine adapters that goes with a trivial one.
    """

    problem: Prepared
    verdict: Verdict
    games: list[PlayedGame] = dataclasses.field(default_factory=list)
    cells: list[Candidate] = dataclasses.field(default_factory=list)
    other_candidates: list[Candidate] = dataclasses.field(default_factory=list)
    audited: dict[Candidate, tuple[float, float]] = dataclasses.field(default_factory=dict)
    complexity: Measurement | None = None
    bounds: tuple[float, float] | None = None
    exhaustive: bool = False
    hardest: Candidate | None = None
    wrapped: Wrapped | None = None
    observer: dict[str, int] | None = None
    control: float | None = None
    audit_runs: int = 0
    failed_audit_runs: int = 0
    search_noise: float | None = None
    cause: str | None = None
    ordinary_gap: float | None = None
    trivial: bool | None = None
    affine: "Estimate | None" = None
