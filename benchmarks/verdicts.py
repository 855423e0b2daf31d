"""Verdicts and causes on pairs whose answer is known by construction. It prints a table.

uv run benchmarks/verdicts.py reducing --preset standard
uv run benchmarks/verdicts.py caused
"""

import argparse
import collections

import known_pairs

import rcjax
from rcjax.results import wording

HEAD = """| Pair | Known cause | C | Verdict | Failed runs | Seconds |
|---|---|---|---|---|---|"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", choices=["reducing", "caused"])
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--seed", type=int, default=0, help="it also draws the reducing pairs")
    parser.add_argument("--only", type=int, nargs="+", help="the places of some pairs, from 0")
    asked = parser.parse_args()
    pairs = known_pairs.reducing(asked.seed) if asked.pairs == "reducing" else known_pairs.caused()
    print(HEAD)
    tally: collections.Counter[str] = collections.Counter()
    for place, pair in enumerate(pairs):
        if asked.only and place not in asked.only:
            continue
        options = {"preset": asked.preset, "seed": asked.seed, "progress": False, **pair.spaces}
        found = rcjax.compare(pair.task1, pair.task2, **options)
        failed = sum(x["failed"] for x in (found.cells, found.expert_runs, found.audit_runs))
        answer, verdict = wording.answer(vars(found)), wording.qualified(vars(found))
        row = pair.name, pair.cause or "none", answer, verdict, failed, f"{found.seconds:.0f}"
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        tally[found.verdict] += 1
        if pair.cause:
            named = {None: "no cause", pair.cause: "right cause"}
            tally[named.get(found.cause, "wrong cause")] += 1
    print(", ".join(f"{count} {name}" for name, count in tally.items()))


if __name__ == "__main__":
    main()
