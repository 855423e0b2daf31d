"""Writes the models beside it. It needs Stable-Baselines3 1.0, Gym 0.17 and PyTorch 1.5."""

import sys
from pathlib import Path

import gym
import numpy as np
import torch
from stable_baselines3 import DDPG, PPO, SAC


class Still(gym.Env):
    observation_space = gym.spaces.Box(-3, 3, (4,))
    action_space = gym.spaces.Box(np.float32([-0.004, 0]), np.float32([0.004, 5]))


MODELS = {
    "sac": (SAC, {"buffer_size": 9, "use_sde": True}, {"net_arch": [3]}),
    "ddpg": (DDPG, {"buffer_size": 9}, {"net_arch": [3]}),
    "ppo-shared": (PPO, {}, {"net_arch": [4, {"pi": [3], "vf": [2]}], "squash_output": True}),
}

if __name__ == "__main__":
    place = Path(sys.argv[1])
    expected = {"seen": np.random.default_rng(0).uniform(-3, 3, (20, 4)).astype(np.float32)}
    for name, (algorithm, options, policy) in MODELS.items():
        model = algorithm("MlpPolicy", Still(), policy_kwargs=policy, seed=0, **options)
        for weights in model.policy.parameters():
            torch.nn.init.normal_(weights, std=0.7)
        # These would hold the paths of the machine.
        model.save(place / f"{name}.zip", exclude=["lr_schedule", "clip_range"])
        expected[name] = model.predict(expected["seen"], deterministic=True)[0]
    np.savez_compressed(place / "expected.npz", **expected)
