"""The paper's fits the usual way: PyTorch, and one network at a time.

`fits.py` runs it in an environment of its own, and reads the seconds of one update from its output.
"""

import argparse
import time

import torch
from torch import nn

BATCH, WIDTH, RATE = 32, 32, 1e-3


def seconds_per_update(rows: int, inputs: int, outputs: int, epochs: int) -> float:
    features, targets = torch.randn(rows, inputs), torch.randn(rows, outputs)
    layers = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    network = nn.Sequential(*layers, nn.Linear(WIDTH, outputs))
    optimiser = torch.optim.Adam(network.parameters(), RATE)
    start, updates = time.perf_counter(), 0
    for _ in range(epochs):
        for batch in torch.randperm(rows).split(BATCH):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(features[batch]), targets[batch]).backward()
            optimiser.step()
            updates += 1
    return (time.perf_counter() - start) / updates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("rows", "observations", "actions", "threads"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    both = given.observations + given.actions
    shapes = (both, given.observations), (both, 1), (both, 1), (given.observations, given.actions)
    seconds_per_update(1000, *shapes[0], epochs=1)  # warms up
    print(sum(seconds_per_update(given.rows, *shape, epochs=1) for shape in shapes) / len(shapes))


if __name__ == "__main__":
    main()
