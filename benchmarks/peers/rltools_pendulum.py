# /// script
# requires-python = ">=3.11"
# dependencies = ["rltools==2.2.1"]
# ///
"""RLtools' SAC or PPO on the pendulum. It needs g++ and OpenBLAS, as in Debian's libopenblas-dev.

Each seed also has a curve: pairs of the core-seconds of training and the mean return.
"""

import functools
import subprocess
import tempfile
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import harness

FLAGS = ["-std=c++17", "-Ofast", "-march=native", "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS"]


def curve(program: Path, seed: int) -> list[list[float]]:
    done = subprocess.run([program, str(seed)], check=True, capture_output=True, text=True)
    return [[*map(float, line.split())] for line in done.stderr.splitlines()]


def train(program: Path, seeds: Sequence[int]) -> harness.Outcome:
    curves = [curve(program, seed) for seed in seeds]
    seconds, returns = zip(*(each[-1] for each in curves), strict=True)
    return harness.Outcome(sum(seconds), columns={"returns": [*returns], "curves": curves})


def main() -> None:
    parser = harness.parser(__doc__, seeds=8, iterations=10_000)
    parser.add_argument("learner", nargs="?", choices=("sac", "ppo"), default="sac")
    arguments = parser.parse_args()
    headers = metadata.distribution("rltools").locate_file("rltools/external/rl_tools/include")
    flags = [*FLAGS, f"-I{headers}", f"-DRUN_LENGTH={arguments.iterations}"]
    if arguments.learner == "ppo":
        flags.append("-DON_POLICY")
    with tempfile.TemporaryDirectory() as place:
        source, program = Path(__file__).with_suffix(".cpp"), Path(place) / "pendulum"
        began = time.perf_counter()
        subprocess.run(["g++", *flags, source, "-lopenblas", "-o", program], check=True)
        compile_seconds = time.perf_counter() - began
        seeds = range(arguments.seed, arguments.seed + arguments.seeds)
        outcome = harness.spread(functools.partial(train, program), seeds)
    outcome.compile_seconds = compile_seconds
    harness.answer(outcome, ["rltools"], "a process per core, -Ofast and OpenBLAS")


if __name__ == "__main__":
    main()
