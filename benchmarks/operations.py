"""What one cell of the game costs in an iteration, counted in the program that XLA compiled.

uv run benchmarks/operations.py
"""

import dataclasses
import functools
import json
import math
import re

import jax
import numpy as np

import rcjax

WIDTH = 4
# The tasks, and the paper's iterations.
FIGURES = {
    "Figure 2": ("cartpole-up,physics=equations", "cartpole-down,physics=equations", 1000),
    "Figure 4": ("walker2d,speed=0.6,physics=mjx", "walker2d,speed=1.0,physics=mjx", 50_000),
}
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"%(\S+) = (?:\w+\[([\d,]*)\]\S*|\(.*?\)) ([\w-]+)\((?:%([^,)]+))?(.*)")
_NO_KERNEL = ("bitcast", "constant", "get-tuple-element", "parameter", "tuple", "while", "call")


@dataclasses.dataclass(frozen=True)
class Count:
    """Arithmetic operations in matrix products, and the kernels that run."""

    operations: float = 0
    kernels: float = 0


def count(text: str) -> Count:
    """A loop without a known length counts once."""
    found = _COMPUTATION.findall(text)
    bodies = {name: _INSTRUCTION.findall(body) for _, name, body in found}

    @functools.cache
    def within(computation: str) -> Count:
        shapes = {each[0]: [*map(int, re.findall(r"\d+", each[1]))] for each in bodies[computation]}
        operations, kernels = 0.0, 0.0
        for name, _, kind, operand, rest in bodies[computation]:
            kernels += kind not in _NO_KERNEL
            if kind == "dot":
                axes = re.findall(r"lhs_contracting_dims=\{([\d,]*)\}", rest)[0].split(",")
                summed = math.prod(shapes[operand][int(axis)] for axis in axes if axis)
                operations += 2 * summed * math.prod(shapes[name])
            trips = int((re.findall(r'known_trip_count":\{"n":"(\d+)', rest) or [1])[0])
            for callee in re.findall(r"(?:body|calls|to_apply)=%([\w.-]+)", rest):
                operations += trips * within(callee).operations
                kernels += trips * within(callee).kernels * (kind in ("while", "call"))
        return Count(operations, kernels)

    return within(next(name for is_entry, name, _ in found if is_entry))


def of_figure(name: str) -> dict[str, float]:
    *tasks, iterations = FIGURES[name]
    game = rcjax.Game(*tasks, threshold=200, progress=False)  # so that no expert is trained
    keys = jax.random.split(jax.random.key(0), WIDTH)
    states = jax.eval_shape(jax.vmap(game.init), keys, np.ones(WIDTH, np.float32))
    program = jax.jit(jax.vmap(game.step), donate_argnums=1).lower(keys, states).compile()
    counted, memory = count(program.as_text()), program.memory_analysis()
    return {
        "iterations": iterations,
        "operations": counted.operations / WIDTH,
        "kernels": counted.kernels,
        "state_bytes": memory.argument_size_in_bytes / WIDTH,
        "working_bytes": (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / WIDTH,
    }


if __name__ == "__main__":
    print(json.dumps({name: of_figure(name) for name in FIGURES}))
