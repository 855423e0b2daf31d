# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "gymnasium==1.4.0",
#     "stable-baselines3==2.9.2",
#     "torch==2.13.0",
# ]
# ///
"""Stable-Baselines3's PPO on a family of Gymnasium's cartpoles: train on one, and play on all.

Standard input has the job as JSON: the `tasks`, as attributes of CartPole-v1, their `horizon`, and
the `runs`, each a `source`, a `seed` and the targets to `tune` it on. PPO has the settings of RL
Zoo, at constant rates, and stops once it returns 99% of the horizon.
"""

import copy
import functools
import json
import sys
import time
from collections.abc import Sequence

import gymnasium
import harness
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

ENVIRONMENTS, EPISODES = 8, 64
STEPS_PER_TEST, MOST_STEPS, MOST_TUNING_STEPS = 2048, 102_400, 30_720
SOLVED = 0.99


def vary(physics: object, attributes: dict) -> None:
    vars(physics).update(attributes)
    physics.total_mass = physics.masspole + physics.masscart
    physics.polemass_length = physics.masspole * physics.length


def environments(task: dict, horizon: int, count: int) -> object:
    def make() -> gymnasium.Env:
        environment = gymnasium.make("CartPole-v1", max_episode_steps=horizon)
        vary(environment.unwrapped, task)
        return environment

    return make_vec_env(make, count)


def mean_returns(learner: PPO, tasks: list[dict], horizon: int, seed: int) -> np.ndarray:
    """On all the tasks at once, in Gymnasium's NumPy cartpole with an array for each attribute."""
    count = EPISODES * len(tasks)
    batch = gymnasium.make_vec("CartPole-v1", count, max_episode_steps=horizon)
    vary(batch, {key: np.repeat([task[key] for task in tasks], EPISODES) for key in tasks[0]})
    seen, running, returns = batch.reset(seed=seed)[0], np.ones(count, bool), np.zeros(count)
    while running.any():
        seen, rewards, fell, ended, _ = batch.step(learner.predict(seen, deterministic=True)[0])
        returns += running * rewards
        running &= ~(fell | ended)
    return returns.reshape(len(tasks), EPISODES).mean(1)


def learn(task: dict, horizon: int, seed: int, most: int, start: PPO | None = None) -> PPO:
    learner = PPO(
        "MlpPolicy",
        environments(task, horizon, ENVIRONMENTS),
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate=1e-3,
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        seed=seed,
        device="cpu",
    )
    if start:
        learner.policy.load_state_dict(copy.deepcopy(start.policy.state_dict()))
    while learner.num_timesteps < most:
        if mean_returns(learner, [task], horizon, seed)[0] >= SOLVED * horizon:
            break
        learner.learn(STEPS_PER_TEST // (2 if start else 1), reset_num_timesteps=False)
    return learner


def work(job: dict, runs: Sequence[dict]) -> harness.Outcome:
    torch.distributions.Distribution.set_default_validate_args(False)
    tasks, horizon, rows = job["tasks"], job["horizon"], []
    learn(tasks[0], horizon, 0, 1)  # PyTorch loads much of itself on first use
    for run in runs:
        began = time.perf_counter()
        learner = learn(tasks[run["source"]], horizon, run["seed"], MOST_STEPS)
        trained = time.perf_counter()
        returns = mean_returns(learner, tasks, horizon, seed=10**6)
        played = time.perf_counter()
        tuned = [
            learn(tasks[at], horizon, run["seed"], MOST_TUNING_STEPS, learner) for at in run["tune"]
        ]
        rows.append(
            {
                "returns": returns.tolist(),
                "steps": learner.num_timesteps,
                "training_seconds": trained - began,
                "playing_seconds": played - trained,
                "tuning_steps": [each.num_timesteps for each in tuned],
            }
        )
        print(run, learner.num_timesteps, f"{trained - began:.0f} s", file=sys.stderr)
    return harness.Outcome(columns={key: [row[key] for row in rows] for key in rows[0]})


def main() -> None:
    job = json.load(sys.stdin)
    outcome = harness.spread(functools.partial(work, job), job["runs"])
    harness.answer(outcome, ["gymnasium", "stable-baselines3", "torch"], "a run on each core")


if __name__ == "__main__":
    main()
