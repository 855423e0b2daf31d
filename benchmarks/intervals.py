"""How often an envelope's intervals hold the truth, with all of each preset's points.

    uv run python -m benchmarks.intervals [RUNS] [PRESET ...]

The tests do the same with fewer points, and simulate every other interval at its full size.
"""

import sys

from rcjax.estimate.learning.presets import NAMES
from tests.verbs import simulated


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for preset in sys.argv[2:] or NAMES:
        for costly in (True, False):
            for name, case in simulated.CASES.items():
                share, limit = simulated.coverage(case, preset, costly, runs)
                task = "costly" if costly else "cheap"
                print(f"{preset}, {task}, {name}: share {share:.1%}, limit {limit:.1%}", flush=True)


if __name__ == "__main__":
    main()
