"""Algorithm 1 the usual way: PyTorch, one Gymnasium environment per task, one process per core.

It has the networks, batches, loss and optimiser of `rcjax.relative.game` with the `pg` learner.
`game.py` runs it in an environment of its own, and reads one JSON object from its output.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import time
from collections.abc import Callable, Iterable

import gymnasium
import torch
from torch import nn
from torch.distributions import Categorical

BATCH = 1000
DISCOUNT = 0.99
TRACE_DECAY = 0.95
REWARD_SCALE = 0.02
RATE = 3e-3
MAX_GRADIENT_NORM = 0.5

Probabilities = Callable[[torch.Tensor], torch.Tensor]


class PaperCartpole(gymnasium.Wrapper):
    """Gymnasium's CartPole with a third action, no force, and the paper's limit of 24°."""

    def __init__(self, gravity: float) -> None:
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=200))
        self.unwrapped.gravity = gravity
        self.unwrapped.theta_threshold_radians = math.radians(24)

    def step(self, action: int) -> tuple:
        self.unwrapped.force_mag = 10.0 if action else 0.0
        observation, _, terminated, truncated, info = self.env.step(int(action == 2))
        return observation, float(not terminated), terminated, truncated, info


def mlp(*sizes: int) -> nn.Module:
    layers = [part for a, b in itertools.pairwise(sizes) for part in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


class Descent:
    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.optimiser = torch.optim.Adam(self.parameters, RATE)

    def step(self, loss: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward(inputs=self.parameters)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.optimiser.step()


class Sampler:
    """One task's environment and critic."""

    def __init__(self, gravity: float, seed: int) -> None:
        self.environment = PaperCartpole(gravity)
        self.observation, _ = self.environment.reset(seed=seed)
        self.critic = mlp(4, 32, 32, 1)
        self.descent = Descent(self.critic.parameters())

    @torch.no_grad()
    def collect(self, actor: Probabilities) -> list[torch.Tensor]:
        rows = []
        for _ in range(BATCH):
            observation = torch.as_tensor(self.observation)
            action = Categorical(actor(observation)).sample()
            following, reward, terminated, truncated, _ = self.environment.step(action.item())
            ended = terminated or truncated
            rows.append(
                (observation, action, torch.as_tensor(following), reward, terminated, ended)
            )
            self.observation = self.environment.reset()[0] if ended else following
        columns = list(zip(*rows, strict=True))
        return [*map(torch.stack, columns[:3]), *map(torch.tensor, columns[3:])]

    def loss(self, actor: Probabilities, *, fit_critic: bool) -> torch.Tensor:
        """The policy-gradient loss on a fresh batch."""
        observations, actions, following, rewards, terminated, ended = self.collect(actor)
        values = self.critic(observations)[:, 0]
        with torch.no_grad():
            future = self.critic(following)[:, 0] * ~terminated
            errors = REWARD_SCALE * rewards + DISCOUNT * future - values
        estimates = [0.0]
        for error, end in zip(reversed(errors.tolist()), reversed(ended.tolist()), strict=True):
            estimates.append(error + (0.0 if end else DISCOUNT * TRACE_DECAY * estimates[-1]))
        advantages = torch.tensor(estimates[:0:-1])
        if fit_critic:
            self.descent.step(((values - (advantages + values.detach())) ** 2).mean())
        log_probabilities = Categorical(actor(observations)).log_prob(actions)
        return -((advantages - advantages.mean()) * log_probabilities).mean()


def play(seed: int, iterations: int, alpha: float = 1.0) -> float:
    """One cell. Returns the seconds per iteration, after one that warms up."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    policy, encoder, decoder = mlp(4, 32, 32, 3), mlp(4, 32, 32, 4), mlp(3, 32, 3)
    policy_descent = Descent(policy.parameters())
    adapter_descent = Descent([*encoder.parameters(), *decoder.parameters()])
    task1, task2 = Sampler(9.8, seed), Sampler(-9.8, seed)
    every_action = torch.eye(3)

    def alone(observations: torch.Tensor) -> torch.Tensor:
        return policy(observations).softmax(-1)

    def wrapped(observations: torch.Tensor) -> torch.Tensor:
        return alone(encoder(observations)) @ decoder(every_action).softmax(-1)

    def iterate() -> None:
        cost = task2.loss(alone, fit_critic=True) - alpha * task1.loss(wrapped, fit_critic=True)
        policy_descent.step(cost)
        adapter_descent.step(task1.loss(wrapped, fit_critic=False))

    iterate()
    start = time.perf_counter()
    for _ in range(iterations):
        iterate()
    return (time.perf_counter() - start) / iterations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    arguments = parser.parse_args()
    cells = [(seed, arguments.iterations) for seed in range(arguments.processes)]
    with multiprocessing.get_context("spawn").Pool(arguments.processes) as pool:
        seconds = pool.starmap(play, cells, chunksize=1)
    throughput = sum(1 / each for each in seconds)
    print(json.dumps({"seconds_per_cell_iteration": 1 / throughput, "torch": torch.__version__}))


if __name__ == "__main__":
    main()
