"""What the evidence proves about C, the verdict, and the sentence that explains it."""

import dataclasses
import math

from rcjax.estimate.measurement import Measurement

# Task 1 reduces to task 2 if C is below this.
MARGIN = 0.02
# Noise passes this many standard errors once in 2,000 times.
SURE = 3.3
TRY_MEMORY = "try an encoder with memory, such as affine+history:8 or gru:32"


def margin(tolerance: float) -> float:
    """An admissible policy may itself lose `tolerance`, which must not count against a task."""
    return max(MARGIN, tolerance + MARGIN / 2)


@dataclasses.dataclass(frozen=True)
class Verdict:
    name: str
    basis: str
    reason: str


def undecided(reason: str) -> Verdict:
    return Verdict("undecided", "search", reason)


NO_ADMISSIBLE_POLICY = undecided(
    "No policy that was found reaches task 2's threshold, so there is nothing to wrap; "
    "train experts longer with --expert-steps, give one with --expert2, or lower the threshold."
)
ALL_DIVERGED = undecided(
    "Every run met values that are not finite, so there is nothing to wrap; "
    "make both tasks' reset and step return finite values."
)
DIVERGED = undecided(
    "Task 1 gave values that are not finite under the wrapped policy, so it cannot be scored; "
    "run `rcjax check` on it."
)
REFLEXIVE = Verdict("reduces", "bound", "A task's own solvers solve it with no adapter.")


@dataclasses.dataclass(frozen=True)
class Proof:
    """The gap of an admissible policy with the best of all adapters.

    That adapter was `chosen_on` so many episodes: infinitely many, if it had no rival.
    """

    measured: Measurement
    chosen_on: float


def bounds(proof: Proof | None, ceiling: Measurement | None, most: float) -> tuple[float, float]:
    """Between which C lies, whatever the searches missed. It is known to be at `most` this."""
    lower, upper = 0.0, most
    if proof:
        found = proof.measured
        # The choice compared two noisy means, and so may have missed a slightly better adapter.
        lower = found.surely[0] - SURE * found.spread * math.sqrt(2 / proof.chosen_on)
    if ceiling:
        upper = min(upper, ceiling.surely[1])
    return min(max(0.0, lower), upper), upper


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evidence:
    """What the audit found.

    Attributes:
        interval: around the hardest candidate's gap.
        ceiling: the gap of task 1's best constant action, if G holds it.
        candidates: how many admissible policies were audited.
        unscored: how many of them diverged with every adapter.
        unfinished: how many others still had a gap above the margin when the audit stopped.
        exhaustive: whether every adapter was tried on the hardest candidate.
        constant: whether the hardest candidate is a constant policy.
        blind: whether task 1 has one observation, so that every wrapped policy is constant.
        control: the gap that the same audit left around task 1's own expert, if it was run.
        expert_falls_short: whether task 1's best expert misses the threshold itself.
        expert_improving: whether that expert was still learning when it stopped.
        lacks_memory: whether task 1 hides or delays something, and the encoder has no memory.
        noise: how far apart the gaps lay that repeated searches left. The interval covers it.
        bottleneck: whether the control's gap is that behind the hardest policy's bottleneck.
        few_points: whether it is that left with as few distinct actions as the hardest policy has.
    """

    interval: tuple[float, float]
    ceiling: float | None
    candidates: int
    unscored: int
    unfinished: int = 0
    margin: float = MARGIN
    exhaustive: bool
    constant: bool
    blind: bool = False
    control: float | None
    expert_falls_short: bool = False
    expert_improving: bool = False
    lacks_memory: bool = False
    noise: float = 0.0
    bottleneck: bool = False
    few_points: bool = False


def decide(evidence: Evidence) -> Verdict:
    low, high = evidence.interval
    constant = evidence.constant or evidence.blind
    attains_ceiling = constant and evidence.exhaustive and evidence.ceiling is not None
    basis = "bound" if evidence.ceiling == 0 or attains_ceiling else "search"
    if high < evidence.margin:
        return _below_margin(evidence, basis)
    if low > evidence.margin:
        return _above_margin(evidence, basis)
    reason = (
        f"A task reduces if C is below {evidence.margin:g}, and the interval lies on both sides "
        "of that"
    )
    if low + evidence.noise > evidence.margin and evidence.noise > evidence.margin / 2:
        reason += f", since repeated searches differ by {evidence.noise:.3f}"
        return Verdict("undecided", basis, f"{reason}; {_next_step(evidence)}.")
    return Verdict("undecided", basis, f"{reason}; narrow it with more --episodes.")


def _next_step(evidence: Evidence) -> str:
    if evidence.lacks_memory:
        return TRY_MEMORY
    if evidence.expert_falls_short:
        return (
            "task 1's expert misses the threshold, so raise --expert-steps or lower the threshold"
        )
    return "give the search more --restarts, or use a larger preset"


def _below_margin(evidence: Evidence, basis: str) -> Verdict:
    if basis == "bound":
        reason = "A constant action solves task 1, so a decoder can ignore any policy for task 2."
        return Verdict("reduces", basis, reason)
    if evidence.unscored:
        return undecided(
            f"Task 1 diverged under every adapter for {evidence.unscored} of the "
            f"{evidence.candidates} policies that solve task 2, so a counterexample may be among "
            "them; run `rcjax check` on it."
        )
    if evidence.unfinished:
        return undecided(
            f"No adapter was found for {evidence.unfinished} policies, and the search also failed "
            f"its control experiment on task 1's own expert; {_next_step(evidence)}."
        )
    reason = (
        "No counterexample was found: every solver of task 2 that was tried "
        f"({evidence.candidates} in all) also solves task 1 once it is adapted."
    )
    return Verdict("reduces", basis, reason)


def _above_margin(evidence: Evidence, basis: str) -> Verdict:
    if basis == "bound" and evidence.blind:
        reason = (
            "Task 1's observation never changes, so any wrapped policy is constant, and no "
            "constant action solves task 1."
        )
    elif basis == "bound":
        reason = (
            "A constant action solves task 2, no adapter can make such a policy react to what it "
            "sees, and no constant action solves task 1."
        )
    elif evidence.exhaustive:
        reason = "A policy solves task 2 yet fails task 1 with every adapter that is allowed."
    elif evidence.control is None:
        return undecided(
            "No adapter was found for the hardest policy, but the search may be at fault. A "
            "control experiment would tell, and it needs an expert for task 1 and adapters that "
            "also fit task 1 against itself; give --expert1, or use affine or mlp adapters."
        )
    elif evidence.bottleneck:
        return undecided(
            "The hardest policy has fewer actions than task 1. Adapters with hidden units can "
            "make up for that, but the audit found none that does, so the gap may be the "
            "search's; use a larger preset, or --decoder affine to count the actions."
        )
    elif evidence.few_points:
        return undecided(
            "The hardest policy takes only a few distinct actions, but nothing shows that so few "
            "must lose this much on task 1, so the gap may be the search's; "
            f"{_next_step(evidence)}."
        )
    elif evidence.control < evidence.margin and evidence.expert_falls_short:
        reason = "Even task 1's own best expert misses the threshold"
        if evidence.expert_improving:
            remedy = TRY_MEMORY if evidence.lacks_memory else "train it longer with --expert-steps"
            return undecided(f"{reason}, but it was still improving; {remedy}.")
        reason += ", and so does a solver of task 2 with every adapter that was found."
    elif evidence.control < evidence.margin:
        reason = (
            "A policy solves task 2 yet fails task 1 with every adapter that was found, although "
            "the same search did find an adapter for task 1's own expert."
        )
    else:
        return undecided(
            "No adapter was found for the hardest policy, but none was found for task 1's own "
            f"expert either, so the search may be at fault; {_next_step(evidence)}."
        )
    return Verdict("does-not-reduce", basis, reason)
