"""Compiles a job's programs for an H100 on a machine that has none. It prints a JSON row for each.

`accelerator.py` runs it, for this checkout and for others, so it leans on little of the engine.
"""

import collections
import contextlib
import functools
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="1", RCJAX_CACHE="off")

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, SingleDeviceSharding

import rcjax
from rcjax.core import backend
from rcjax.engine import blocks, compiler, devices, programs, ram, rehearsal, traces

CELLS = 128
# As an H100 with 80 GB describes itself to XLA.
GPU = """
gpu_device_info {
  cuda_compute_capability { major: 9 }  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
}
platform_name: "CUDA"  device_description_str: "H100"
dnn_version_info { major: 9 minor: 7 }  runtime_version { major: 12 minor: 9 }
"""
KERNELS = ("fusion", "custom-call", "copy", "sort")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \([^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPERATION = re.compile(rf" ({'|'.join(KERNELS)}|while|conditional|call)\((.*)")


class Recorded(BaseException):
    """Ends a call once its program is known."""


def counts(text: str, per_iteration: bool) -> dict[str, int]:
    """Launches, and waits for the host: branches, and loops of unknown length, counted once."""
    found = _COMPUTATION.findall(text)
    bodies = {name: _OPERATION.findall(body) for _, name, body in found}

    def callees(rest: str) -> list[str]:
        named = re.findall(r"(?:body|to_apply|_computations?)=(\{.*?\}|%[\w.-]+)", rest)
        return re.findall(r"%([\w.-]+)", " ".join(named))

    @functools.cache
    def within(name: str) -> collections.Counter:
        total = collections.Counter[str]()
        for kind, rest in bodies[name]:
            if kind in KERNELS:
                total["launches"] += 1
                continue
            trips = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
            inner = max(map(within, callees(rest)), key=lambda each: each["launches"])
            total.update(
                {key: count * int(trips[1] if trips else 1) for key, count in inner.items()}
            )
            total["waits"] += kind != "call" and not trips
        return total

    entry = next(name for is_entry, name, _ in found if is_entry)
    if per_iteration:  # the engine's own loop is the one whose length is an argument
        loops = [
            rest for kind, rest in bodies[entry] if kind == "while" and "known_trip" not in rest
        ]
        entry = max((callees(rest)[0] for rest in loops), key=lambda name: within(name)["launches"])
    return {key: within(entry)[key] for key in ("launches", "waits")}


def needed(compiled: Any) -> int:
    found = compiled.memory_analysis()
    held = found.argument_size_in_bytes + found.output_size_in_bytes - found.alias_size_in_bytes
    return held + found.temp_size_in_bytes


@contextlib.contextmanager
def patched(owner: Any, **values: Any) -> Iterator[None]:
    before = {name: vars(owner)[name] for name in values}
    for name, value in values.items():
        setattr(owner, name, value)
    yield
    for name, value in before.items():
        setattr(owner, name, value)


def run(job: Callable[[], object]) -> list[tuple]:
    """The programs that a job uses, found by running it here under an accelerator's plan."""
    used, compile_ = [], programs.Program._compile
    made: dict[int, tuple] = {}

    def make(*arguments: Any, make: Callable = programs.program) -> Any:
        made[id(program := make(*arguments))] = arguments
        return program

    def noted(program: Any) -> Any:
        used.append(made[id(program)])
        return compile_(program)

    with patched(programs, program=make), patched(programs.Program, _compile=noted):  # noqa: SIM117
        with patched(rehearsal, ahead=lambda _: contextlib.nullcontext()):
            job()
    return used


def foreseen(tasks: tuple[str, str], alphas: int) -> list[tuple]:
    """Those that the paper's method compiles ahead, with about 128 games. Nothing is run."""
    used = []

    def make(*arguments: Any) -> None:
        used.append(arguments)
        raise Recorded

    def ahead(stages: Any) -> None:
        for stage in stages:
            with contextlib.suppress(Recorded):
                stage()
        raise Recorded

    size = {"seeds": CELLS // alphas, "alphas": np.geomspace(1e-5, 10, alphas), "iterations": 1000}
    with (
        patched(programs, program=make),
        patched(rehearsal, ahead=ahead),
        contextlib.suppress(Recorded),
    ):
        rcjax.compare(*tasks, method="paper", progress=False, **size)
    return [*dict.fromkeys(used)]


def cartpoles(physics: str) -> tuple[str, str]:
    return f"cartpole-up,physics={physics}", f"cartpole-down,physics={physics}"


JOBS: dict[str, Callable[[], list[tuple]]] = {
    "main": lambda: run(lambda: rcjax.compare(*cartpoles("mjx"), iterations=10, progress=False)),
    "figure-2-equations": lambda: foreseen(cartpoles("equations"), 8),
    "figure-2": lambda: foreseen(cartpoles("mjx"), 8),
    "figure-4": lambda: foreseen(("walker2d,speed=0.6", "walker2d,speed=1.0"), 8),
    "map": lambda: run(
        lambda: rcjax.distance(
            "cartpole-up",
            vary="force=2..16:8",
            radii=[0.1],
            solvers=2,
            expert_steps=50_000,
            iterations=2,
            progress=False,
        )
    ),
}


def row(kind: type, *arguments: Any) -> dict[str, Any]:
    jax.clear_caches()
    began = time.process_time()
    with backend.numerics():
        program = kind(*arguments)
    traced = time.process_time()
    compiled, work, layout = program.compiled, arguments[0], program.block.layout
    return {
        "program": getattr(work, "__name__", type(work).__name__).strip("_"),
        "cells": layout.size,
        "tracing": traced - began,
        "compiling": time.process_time() - traced,
        **counts(compiled.as_text(), program.state is not None),
        "memory": needed(compiled),
        "forecast": ram.Need.of(program, layout.size, 1).total(layout),
    }


def lowers_for_a_tpu(kind: type, *arguments: Any) -> bool:
    with backend.numerics():
        program = kind(*arguments)
        try:
            jax.export.export(program._trace.function, platforms=["tpu"])(*program._arguments())
        except (NotImplementedError, ValueError):
            return False
    return True


def public_game(game: Any, gpu: Any) -> dict[str, Any]:
    """One step of `rcjax.Game` under the user's own `jit` and `vmap`."""
    keys = jax.random.split(jax.random.key(0), CELLS)
    began = time.process_time()
    given = keys, jax.eval_shape(jax.vmap(game.init), keys, np.ones(CELLS, np.float32))
    on_gpu = SingleDeviceSharding(gpu)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_gpu), given)
    lowered = jax.jit(jax.vmap(game.step)).lower(*shapes)
    traced = time.process_time()
    compiled = lowered.compile(compiler.options())
    times = {"tracing": traced - began, "compiling": time.process_time() - traced}
    found = {"program": "Game.step", "cells": CELLS, **times, "memory": needed(compiled)}
    return found | counts(compiled.as_text(), per_iteration=False)


def main() -> None:
    job, only = sys.argv[1], sys.argv[2:]
    [gpu] = topologies.get_topology_desc("", "cuda", target_config=GPU, topology="1x1x1").devices
    backend.accelerated = lambda: True
    traces._name = lambda identity: None  # a kept trace is for this machine's platform
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(Path(place)):
        used = JOBS[job]()
    physics = {"figure-2": "mjx", "figure-2-equations": "equations"}.get(job)
    game = physics and hasattr(rcjax, "Game") and rcjax.Game(*cartpoles(physics), progress=False)
    used = [x for x in used if not only or type(x[1]).__name__ in only]
    lowered = [None] * len(used) if only else [lowers_for_a_tpu(*each) for each in used]

    jax.default_backend = lambda: "gpu"
    blocks.Layout.mesh = Mesh(np.array([gpu]), (devices.AXIS,))
    compiler.options.cache_clear()
    for arguments, tpu in zip(used, lowered, strict=True):
        vars(arguments[-1].layout).pop("mesh", None)
        print(json.dumps({**row(*arguments), "tpu": tpu}), flush=True)
    if game:
        print(json.dumps(public_game(game, gpu)), flush=True)


if __name__ == "__main__":
    main()
