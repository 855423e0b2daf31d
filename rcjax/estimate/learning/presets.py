"""How much work each preset spends: one table, which holds on every device."""

import dataclasses
from typing import Any, Self

from rcjax.core.learners.learner import Learner
from rcjax.core.learners.policy_gradient import PPO, PolicyGradient
from rcjax.core.learners.sac import SAC
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron
from rcjax.estimate.learning.imitation import Imitation

NAMES = ("quick", "standard", "paper")
# The grids of the paper's Figures 2 and 4.
ALGORITHM_1_ALPHAS = tuple(float(f"1e{power}") for power in range(-5, 5))
ALGORITHM_2_ALPHAS = tuple(float(f"1e{power}") for power in range(-6, 2))
LEARNERS: dict[str, Learner] = {"pg": PolicyGradient(), "ppo": PPO(), "sac": SAC()}

# With less entropy, a weak pendulum settles on a slower swing-up than a hand-written controller's.
_EXPERT = PPO(normalise=True, stagger=True, entropy_cost=0.03)
_COSTLY_PLAIN = PPO(environments=64, steps=64, minibatches=8, learning_rate=1.5e-3)
_COSTLY_EXPERT = dataclasses.replace(_COSTLY_PLAIN, normalise=True, stagger=True, entropy_cost=0.01)
_GENTLE = PPO(environments=32, steps=64, learning_rate=3e-4)


def _row(cheap: Any, costly: Any = None) -> Any:
    """A value, or a list with one for each preset; and the same for a costly task."""
    halves = cheap, cheap if costly is None else costly
    columns = [x for each in halves for x in (each if isinstance(each, list) else [each] * 3)]
    return dataclasses.field(metadata={"columns": columns})


@dataclasses.dataclass(frozen=True)
class Effort:
    """A column. Episodes are counted as for cartpole; see `evaluation.episode_count`."""

    # Experts. They depend on these alone.
    hidden: tuple[int, ...] = _row((32, 32), (64, 64, 64))  # of critics, and by default of policies
    expert_space: FunctionSpace | None = _row(None)
    expert_learner: Learner = _row(_EXPERT, [_COSTLY_PLAIN, _COSTLY_EXPERT, _COSTLY_EXPERT])
    expert_runs: int = _row(8, [2, 4, 8])
    expert_iterations: int = _row([60, 100, 300], [200, 300, 1000])
    # Those that set the threshold train this many times as long, as nothing says when to stop.
    expert_calibration: int = _row([4, 10, 4], 1)
    # Unless so many runs reach a given threshold, all are trained again, so many times as long.
    expert_successes: int = _row(1)
    expert_second_try: int = _row(4)
    # Whether the first try is with plain PPO, which compiles sooner and is enough for easy tasks.
    expert_plain_first: bool = _row(True, False)
    # Where PPO is stuck, SAC makes so many updates for each step of the horizon, in at most so
    # many steps of the task.
    expert_sac_updates: int = _row([15, 60, 120])
    expert_sac_steps: int | None = _row(None)
    expert_raw_observations: bool = _row(False)
    expert_checkpoints: int = _row(6, 4)
    expert_episodes: int = _row([256, 1024, 1024], [256, 256, 1024])
    # The most sets of actions to which restricted experts are confined.
    expert_restrictions: int = _row(24, [1, 2, 24])
    # Tried in each round of the search for the best constant action in a Box.
    constants: int = _row(32, [8, 8, 32])
    # The search of a small function space. Some starts are random, and some are taught by an expert
    # in so many lessons. After each round of generations, half of the starts are dropped.
    solver_fresh_starts: int = _row([8, 8, 32], 0)
    solver_taught_starts: int = _row([8, 16, 32], [2, 4, 8])
    solver_lessons: int = _row([100, 200, 400], [60, 150, 300])
    solver_rounds: int = _row([6, 8, 12], [2, 4, 8])
    solver_generations: int = _row([20, 25, 40], [8, 16, 32])
    solver_population: int = _row(64, [16, 32, 64])
    solver_trials: int = _row(4, [8, 16, 16])

    # The game. With SAC an iteration is one update, and otherwise a batch of fresh steps.
    seeds: int = _row(5, [1, 2, 15])
    alphas: tuple[float, ...] = _row(
        [(0.1, 1.0, 10.0), (0.01, 0.1, 1.0, 10.0, 100.0), ALGORITHM_1_ALPHAS],
        [(0.5,), (0.1, 0.5), ALGORITHM_2_ALPHAS],
    )
    game_ppo: Learner = _row(LEARNERS["ppo"], _GENTLE)
    audited_iterations: int = _row([50, 120, 1000], [40, 100, 1000])
    audited_sac_iterations: int = _row([1500, 4000, 50_000], [4000, 10_000, 50_000])
    paper_iterations: int = _row([200, 1000, 1000])
    paper_sac_iterations: int = _row([2000, 10_000, 50_000], [30_000, 50_000, 50_000])
    game_checkpoints: int = _row(10, [4, 4, 10])
    # Whether games start from experts and the identity, and searches from their best adapter.
    warm_start: bool = _row(False, True)

    # Other searches for a hard policy: runs of evolution, or as many gates.
    search_runs: int = _row([8, 8, 16], [4, 4, 8])
    search_generations: int = _row([24, 48, 96], [24, 36, 96])
    # A run that is far from solving task 2 after this share of its generations is given up.
    search_patience: float = _row(1.0, 0.25)
    gate_rounds: int = _row([4, 8, 16])

    # The search for an adapter. Up to `enumerated` members of H × G are tried one by one.
    enumerated: int = _row(1024)
    restarts: int = _row([8, 8, 16], [2, 4, 8])
    imitation: Imitation = _row(Imitation(), Imitation(epochs=4, learning_rate=3e-3))
    imitation_iterations: int = _row([40, 60, 120], [100, 150, 300])
    # So many of the best adapters are refined, beside as many new ones.
    refinements: int = _row(4, [2, 2, 4])
    refinement_iterations: int = _row([30, 60, 200], [50, 100, 400])
    audit_learner: Learner = _row(LEARNERS["ppo"], _GENTLE)
    # Each adapter of a generation plays `trials` episodes.
    generations: int = _row([12, 20, 60], [6, 20, 60])
    population: int = _row([32, 32, 64], [16, 32, 64])
    trials: int = _row([2, 4, 8], [8, 8, 16])
    # Of `transfer`'s search for gains and offsets. A costly task stops once it is solved.
    repair_generations: int = _row([24, 40, 80])
    repair_population: int = _row(32, [16, 16, 32])

    # Behind a reported value, and behind each entry of a map.
    episodes: int = _row([1024, 4096, 4096], [1024, 2048, 4096])
    map_episodes: int = _row([32, 64, 256], [64, 128, 512])

    # `envelope`: points that stand for the ranges, steps of a scan, the most batches of
    # `map_episodes` at a step near the threshold, the most that the points play on average,
    # points in a generation of the search, and the most halvings of a step towards a limit.
    envelope_points: int = _row([256, 1024, 4096], [32, 128, 1024])
    envelope_steps: int = _row([32, 64, 128], [8, 16, 64])
    envelope_batches: int = _row(16, [4, 8, 8])
    envelope_budget: int = _row(16, [3, 4, 8])
    envelope_population: int = _row([16, 24, 64], [4, 8, 24])
    envelope_halvings: int = _row(10)

    # `represent`. A fit sees so many rows in all; None is the paper's 100 epochs.
    fit_examples: int | None = _row([10**6, 8 * 10**6, None])
    transitions: int = _row([20_000, 50_000, 100_000])
    # The share of the transitions that get a Monte Carlo value.
    rollout_share: float = _row([0.025, 0.04, 0.1])
    # The SAC agent updates once after a step of each of its environments.
    agent_steps: int = _row([50_000, 100_000, 100_000])
    agent_environments: int = _row([8, 4, 1])

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def policy_space(self) -> FunctionSpace:
        return self.expert_space or Perceptron(self.hidden)

    def of_experts(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key.startswith(("expert_", "hidden"))}

    def of_solvers(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key.startswith("solver_")}

    def most_expert_iterations(self, threshold: float | None) -> int:
        """The most that one run takes, for a task with this threshold."""
        factor = self.expert_calibration if threshold is None else max(1, self.expert_second_try)
        return factor * self.expert_iterations

    def expert_steps(self, threshold: float | None) -> int:
        return self.most_expert_iterations(threshold) * self.expert_learner.steps_per_iteration


# A robot is heavy if an episode has more time steps, times degrees of freedom, as a humanoid's has.
HEAVY = 80_000
# What its `standard` envelope spends instead. Eight batches of 10 can show that under 5% fall.
HEAVY_ENVELOPE = {
    "map_episodes": 80,
    "envelope_points": 64,
    "envelope_steps": 8,
    "envelope_budget": 1,
    "envelope_population": 4,
    "envelope_halvings": 2,
}

# By name, and by whether the task is costly.
PRESETS = {
    (name, costly): Effort(
        *(row.metadata["columns"][3 * costly + column] for row in dataclasses.fields(Effort))
    )
    for column, name in enumerate(NAMES)
    for costly in (False, True)
}
