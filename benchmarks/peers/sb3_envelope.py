# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "gymnasium==1.4.0",
#     "stable-baselines3==2.9.2",
#     "torch==2.13.0",
# ]
# ///
"""Stable-Baselines3's PPO on a Gymnasium cartpole, and `evaluate_policy` on its variants.

Standard input has a list of jobs as JSON. Each names a `policy` file. With a `seed` it is trained
and saved. With a `point`, it plays 64 episodes of that variant, in so many `environments`.
"""

import json
import sys
import time
from collections.abc import Sequence

import gym_cartpole
import harness
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

EPISODES, STEPS_PER_TEST, MOST_STEPS = 64, 4096, 102_400
# Those of RL Zoo, at constant rates.
SETTINGS = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}


def train(policy: str, seed: int) -> dict:
    training, testing = (make_vec_env(gym_cartpole.make, n, seed) for n in (8, EPISODES))
    learner = PPO("MlpPolicy", training, learning_rate=1e-3, seed=seed, device="cpu", **SETTINGS)
    earned = 0.0
    while earned < 200 and learner.num_timesteps < MOST_STEPS:
        learner.learn(STEPS_PER_TEST, reset_num_timesteps=False)
        earned = float(evaluate_policy(learner, testing, EPISODES)[0])
    learner.save(policy)
    return {"returns": earned}


def play(policy: str, point: dict, environments: int) -> dict:
    learner, began = PPO.load(policy, device="cpu"), time.perf_counter()
    batch = make_vec_env(gym_cartpole.make, environments, seed=0, env_kwargs=point)
    returns, _ = evaluate_policy(learner, batch, EPISODES, return_episode_rewards=True)
    return {"returns": returns, "playing_seconds": time.perf_counter() - began}


def work(jobs: Sequence[dict]) -> harness.Outcome:
    torch.distributions.Distribution.set_default_validate_args(False)
    rows = [(train if "seed" in job else play)(**job) for job in jobs]
    return harness.Outcome(columns={key: [row[key] for row in rows] for key in rows[0]})


if __name__ == "__main__":
    outcome = harness.spread(work, json.load(sys.stdin))
    harness.answer(outcome, ["gymnasium", "stable-baselines3", "torch"], "a job on each core")
