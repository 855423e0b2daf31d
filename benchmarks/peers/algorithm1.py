"""The settings of Algorithm 1 in `rcjax.core.game`, with the `pg` learner."""

import itertools

import torch

ALPHAS = [10.0**power for power in range(-5, 5)]
CELLS = 100
ENVIRONMENTS = 40
STEPS = 25
DISCOUNT = 0.99
TRACE_DECAY = 0.95
RATE = 3e-3
MAX_GRADIENT_NORM = 0.5
# Keeps the logarithm of an impossible action finite.
TINY = 1e-18

POLICY = (4, 32, 32, 3)
ENCODER = (4, 32, 32, 4)
DECODER = (3, 32, 3)
CRITIC = (4, 32, 32, 1)
# A new policy is nearly uniform, and a new critic nearly 0.
OUTPUT_SCALES = {POLICY: 0.01, ENCODER: 1.0, DECODER: 1.0, CRITIC: 0.1}


def initial_kernels(sizes: tuple[int, ...]) -> list[torch.Tensor]:
    """LeCun's initialisation, `[outputs, inputs]` for each layer. Biases start at 0."""
    kernels = [torch.randn(b, a) * a**-0.5 for a, b in itertools.pairwise(sizes)]
    kernels[-1] *= OUTPUT_SCALES[sizes]
    return kernels
