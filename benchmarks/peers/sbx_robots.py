# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "flax==0.12.8",
#     "gymnasium[mujoco]==1.4.0",
#     "jax==0.10.2",
#     "mujoco==4.2.0",
#     "sbx-rl==0.28.0",
#     "stable-baselines3==2.9.2",
#     "torch==2.13.0",
# ]
# ///
"""SBX's SAC or CrossQ with its defaults, on a robot of Gymnasium's, for so many core-seconds.

It prints a curve for each seed: the core-seconds of training, the mean return and the steps.
Compiling and evaluating are not timed.
"""

import functools
import json
import os
import time
from collections.abc import Sequence

import gymnasium
import harness
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

CHECKPOINTS, EPISODES = 4, 8
# The clock is read after so many steps. The first of them compile.
STEPS = 50


def curve(algorithm: str, robot: str, seconds: int, seed: int) -> list[list[float]]:
    import sbx  # JAX must start after the process has been given its core

    learner = getattr(sbx, algorithm)("MlpPolicy", robot, seed=seed)
    learner.learn(learner.learning_starts + STEPS, log_interval=None)
    points, spent = [], 0.0
    for checkpoint in range(1, CHECKPOINTS + 1):
        while spent < seconds * checkpoint / CHECKPOINTS:
            start = time.process_time()
            learner.learn(STEPS, log_interval=None, reset_num_timesteps=False)
            spent += time.process_time() - start
        earned, _ = evaluate_policy(learner, Monitor(gymnasium.make(robot)), EPISODES)
        points.append([spent, float(earned), learner.num_timesteps])
    return points


def train(algorithm: str, robot: str, seconds: int, seeds: Sequence[int]) -> harness.Outcome:
    return harness.Outcome(columns={"curves": [curve(algorithm, robot, seconds, x) for x in seeds]})


def main() -> None:
    parser = harness.parser(__doc__, seeds=2, seconds=60)
    parser.add_argument("algorithm", choices=("SAC", "CrossQ"))
    parser.add_argument("robot")
    arguments = parser.parse_args()
    os.environ |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512"}
    work = functools.partial(train, arguments.algorithm, arguments.robot, arguments.seconds)
    outcome = harness.spread(work, range(arguments.seed, arguments.seed + arguments.seeds))
    print(json.dumps(outcome.columns))


if __name__ == "__main__":
    main()
