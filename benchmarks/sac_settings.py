"""The game's settings of SAC beside those of the experts' second learner, on the same updates.

    uv run benchmarks/sac_settings.py

Neither holds its actions, since the game's policies must learn at the pace at which they act.
Returns are of each run's last deterministic policy, as in the game.
"""

import numpy as np
from own_side import mean_returns, timed, training_cells

from rcjax.estimate.experts import off_policy
from rcjax.estimate.learning.presets import LEARNERS
from rcjax.estimate.learning.training import Training
from rcjax.estimate.problem import profiles

# Each task's runs, and the updates of the standard preset's game.
TASKS = {"cartpole-up,actions=continuous": (8, 4000), "walker2d,speed=1.0": (4, 10_000)}
SETTINGS = {"game": LEARNERS["sac"], "experts": off_policy.LEARNER}


def main() -> None:
    print("| Task | Settings | Returns | Seconds |\n" + "|---" * 4 + "|")
    for name, (runs, updates) in TASKS.items():
        [profile] = profiles(name)
        task = profile.survey()
        for label, learner in SETTINGS.items():
            cells = training_cells(profile, learner, updates, range(runs))
            times, reports = timed(Training(learner), cells, updates)
            pairs = zip(cells, reports, strict=True)
            actors = [cell.actor.with_parameters(report.parameters) for cell, report in pairs]
            earned = ", ".join(f"{x:.0f}" for x in np.sort(mean_returns(task, actors)))
            print(f"| {name} | {label} | {earned} | {times['seconds']:.0f} |", flush=True)


if __name__ == "__main__":
    main()
