"""The built-in rules on Figure 2's game, by the audited gap and by CPU time. It prints a table.

uv run benchmarks/rules.py
uv run benchmarks/rules.py --rules extragradient --iterations 500
"""

import argparse
import statistics
import time

from rcjax.core.rules import RULES
from rcjax.estimate import grid, paper
from rcjax.estimate.audit.adapters import Audit
from rcjax.estimate.prepare import Prepared, prepare
from rcjax.estimate.problem import Problem, profiles

HEAD = """| Rule | Admissible cells | Diverged | Game's gap | Audited gap | CPU seconds |
|---|---|---|---|---|---|"""


def played(problem: Prepared) -> tuple[list[grid.PlayedGame], float]:
    began = time.process_time()
    [games] = grid.play([problem], grid.paper_points)
    return games, time.process_time() - began


def spread(gaps: list[float]) -> str:
    if not gaps:
        return "none"
    return f"{statistics.fmean(gaps):.3f} ({min(gaps):.3f} to {max(gaps):.3f})"


def row(rule: str, arguments: argparse.Namespace) -> str:
    tasks = profiles("cartpole-up", "cartpole-down")
    options = {
        "method": "paper",
        "rule": rule,
        "seeds": arguments.seeds,
        "alphas": arguments.alphas,
    }
    played(prepare(Problem.checked(*tasks, iterations=1, **options)))  # compiling is not timed
    problem = prepare(Problem.checked(*tasks, iterations=arguments.iterations, **options))
    games, seconds = played(problem)

    cells = paper.final_candidates(problem, games)
    admissible = [cell for cell in cells if cell.admissible]
    audit = Audit(problem)
    audited = audit.open(admissible)
    audit.exhaust(audited)
    columns = (
        f"`{rule}`",
        f"{len(admissible)} of {len(cells)}",
        str(sum(cell.status == "failed" for cell in cells)),
        spread([cell.own_gap for cell in admissible]),
        spread([each.gap for each in audited]),
        f"{seconds:.0f}",
    )
    return f"| {' | '.join(columns)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=[*RULES])
    parser.add_argument("--alphas", type=float, nargs="+", default=[0.1, 1, 10, 100])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--iterations", type=int, default=1000)
    arguments = parser.parse_args()
    print(HEAD)
    for rule in arguments.rules:
        print(row(rule, arguments), flush=True)


if __name__ == "__main__":
    main()
