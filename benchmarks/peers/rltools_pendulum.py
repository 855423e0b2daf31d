# /// script
# requires-python = ">=3.11"
# dependencies = ["rltools==2.2.1"]
# ///
"""RLtools' SAC on the pendulum. It needs g++ and OpenBLAS, as in Debian's libopenblas-dev.

It prints a curve for each seed: pairs of the core-seconds of training and the mean return.
"""

import json
import os
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import harness

FLAGS = ["-std=c++17", "-Ofast", "-march=native", "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS"]


def curve(program: Path, seed: int) -> list[list[float]]:
    variables = os.environ | harness.ONE_THREAD
    done = subprocess.run(
        [program, str(seed)], check=True, capture_output=True, text=True, env=variables
    )
    return [[*map(float, line.split())] for line in done.stderr.splitlines()]


def main() -> None:
    arguments = harness.parser(__doc__, seeds=8).parse_args()
    headers = metadata.distribution("rltools").locate_file("rltools/external/rl_tools/include")
    with tempfile.TemporaryDirectory() as place:
        source, program = Path(__file__).with_suffix(".cpp"), Path(place) / "pendulum"
        command = ["g++", *FLAGS, f"-I{headers}", source, "-lopenblas", "-o", program]
        subprocess.run(command, check=True)
        seeds = range(arguments.seed, arguments.seed + arguments.seeds)
        print(json.dumps({"curves": [curve(program, seed) for seed in seeds]}))


if __name__ == "__main__":
    main()
