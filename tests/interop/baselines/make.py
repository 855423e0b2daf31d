"""Writes the small, untrained models beside it with Stable-Baselines3, and what they do."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3 as baselines
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

SMALL = {"net_arch": [6, 5]}
OFF_POLICY = {"buffer_size": 10}
MODELS = {
    "ppo": ("PPO", "CartPole-v1", {}, SMALL),
    "ppo-table": ("PPO", "FrozenLake-v1", {}, {"net_arch": []}),
    "ppo-normalised": ("PPO", "Pendulum-v1", {}, SMALL | {"activation_fn": torch.nn.Mish}),
    "ppo-sde": ("PPO", "Pendulum-v1", {"use_sde": True}, SMALL | {"squash_output": True}),
    "a2c": ("A2C", "Blackjack-v1", {}, SMALL | {"activation_fn": torch.nn.ELU}),
    "sac": ("SAC", "Pendulum-v1", OFF_POLICY, SMALL),
    "sac-sde": ("SAC", "Pendulum-v1", OFF_POLICY | {"use_sde": True}, SMALL),
    "td3": ("TD3", "Pendulum-v1", OFF_POLICY, SMALL | {"activation_fn": torch.nn.SiLU}),
    "dqn": ("DQN", "Acrobot-v1", OFF_POLICY, SMALL),
}


def build(name):
    """The model, and its environment."""
    algorithm, task, options, policy = MODELS[name]
    flatten = gymnasium.wrappers.FlattenObservation if task == "Blackjack-v1" else None
    environment = make_vec_env(task, seed=0, wrapper_class=flatten)
    if name == "ppo-normalised":
        environment = VecNormalize(environment, clip_obs=2.0)
        options = {"n_steps": 64}
    model = getattr(baselines, algorithm)(
        "MlpPolicy", environment, policy_kwargs=dict(policy), seed=0, device="cpu", **options
    )
    model.learn(8)
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    return model, environment


def behaviour(model, environment):
    model.observation_space.seed(0)
    seen = np.array([model.observation_space.sample() for _ in range(40)]).clip(-20, 20)
    given = environment.normalize_obs(seen) if isinstance(environment, VecNormalize) else seen
    return seen, model.predict(given, deterministic=True)[0]


def write_recurrent(place):
    """Over a stack of two frames, whose observations are those of one episode."""
    stacked = VecFrameStack(make_vec_env("Pendulum-v1", seed=0), 2)
    policy = {"net_arch": [3], "lstm_hidden_size": 3, "enable_critic_lstm": False}
    model = sb3_contrib.RecurrentPPO("MlpLstmPolicy", stacked, policy_kwargs=policy, seed=0)
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    place.mkdir(exist_ok=True)
    model.save(place / "model.zip", exclude=["lr_schedule", "clip_range", "_last_lstm_states"])
    frames, state, seen, actions = stacked.reset(), None, [], []
    for _ in range(20):
        action, state = model.predict(frames, state, deterministic=True)
        seen.append(frames[0, 3:].copy())
        actions.append(action[0])
        frames, *_ = stacked.step(action)
    np.savez_compressed(place / "expected.npz", seen=seen, actions=actions)


if __name__ == "__main__":
    place, expected = Path(sys.argv[1]), {}
    write_recurrent(place / "recurrent")
    for name in MODELS:
        model, environment = build(name)
        model.save(place / f"{name}.zip")
        expected[f"{name}/seen"], expected[f"{name}/actions"] = behaviour(model, environment)
        expected[f"{name}/task"] = MODELS[name][1]
        if isinstance(environment, VecNormalize):
            moments = environment.obs_rms
            np.savez(place / "stats.npz", mean=moments.mean, var=moments.var, clip=2.0)
    np.savez_compressed(place / "expected.npz", **expected)
