"""Everything that users call, timed from start to exit, and beside another checkout of rcjax.

    uv run benchmarks/verbs.py
    git worktree add ../release REVISION
    uv run benchmarks/verbs.py main 'gym-*' --against ../release --repeats 3

`jobs.py` lists the jobs. A cold run has an empty cache. A warm run has a new seed, and finds the
programs that the cold run compiled, but no experts. The checkouts take turns in one environment.

The table counts the programs that were compiled ahead and then run, as all of rcjax's own are. It
also counts all that XLA compiled because the cache lacked it, down to single operations.

Each run is added to a log, and a job that the log has for the same code is not run again. So repeat
the command to resume it, or to print its table. It exits with 1 if a run of this checkout failed.
"""

import argparse
import compileall
import dataclasses
import fnmatch
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jobs import EVERY_RUN, HERE, JOBS, LARGE, LONG_JOBS, Job

ONLY_COMMANDS = ("report", "reproduce", "tasks")
UNSAVED = ("check", "export", "replay", "report", "tasks")
UNSEEDED = ("exact", "export", "replay", "report", "sweep", "tasks")
FLAGS = {"policies": "policy"}
EARLY_ANSWER = "Bounds settle C"
COLUMNS = (
    *("Job", "Run", "Checkout", "Seconds", "CPU, s", "Outside programs, s", "Peak RAM, GB"),
    *("Programs", "Compilations", "Answer", "This is × as fast", "× the small job's time, RAM"),
)


@dataclasses.dataclass(frozen=True)
class Checkout:
    """`code` is a hash of its source, and `names` are its public ones."""

    label: str
    path: Path
    code: str
    names: tuple[str, ...]

    @classmethod
    def at(cls, label: str, path: Path) -> "Checkout":
        if not (path / "rcjax/__init__.py").exists():
            raise SystemExit(f"{path} is not a checkout of rcjax")
        compileall.compile_dir(path / "rcjax", quiet=1)  # as an installer does
        source = b"".join(each.read_bytes() for each in sorted(path.glob("rcjax/**/*.py")))
        ask = [sys.executable, "-c", "import rcjax; print(*dir(rcjax))"]
        names = subprocess.check_output(ask, cwd=path, text=True).split()
        return cls(label, path.resolve(), hashlib.sha256(source).hexdigest()[:12], tuple(names))

    def has(self, job: Job) -> bool:
        return job.verb in ONLY_COMMANDS or (job.needs or job.verb) in self.names


def variables_for(checkout: Path) -> dict[str, str]:
    """The environment in which `import rcjax` finds that checkout."""
    paths = [str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def words(job: Job, interface: str, cache: str) -> list[str]:
    """The arguments of `watched.py`. The command writes a report, and a call from Python none."""
    options = job.options | ({"seed": 1} if cache == "warm" and job.verb not in UNSEEDED else {})
    saves = job.verb not in UNSAVED and "dry_run" not in options and interface == "command"
    if saves or job.verb == "sweep":  # a sweep needs a folder from Python too
        options["out"] = f"{interface}-{cache}"
    if interface == "python":
        return [interface, json.dumps([job.verb, job.arguments, options])]
    found = [interface, job.verb, *job.arguments, "--json"]
    for name, value in options.items():
        flag = "--" + FLAGS.get(name, name).replace("_", "-")
        values = value if isinstance(value, list) else [value]
        found += [flag if each is True else f"{flag}={each}" for each in values]
    return found


def measured(arguments: list[str], shows: str, limit: float, **process: Any) -> dict[str, Any]:
    """The figures of one run, or why it `failed`."""
    figures, printed = process["cwd"] / "figures.json", process["cwd"] / "printed.json"
    figures.unlink(missing_ok=True)
    command = [sys.executable, HERE / "watched.py", figures, *arguments]
    began, early, last = time.perf_counter(), {}, ""
    with (
        printed.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, **process) as child,
    ):
        stopper = threading.Timer(limit, child.kill)
        stopper.daemon = True
        stopper.start()
        for line in child.stderr:
            last = line.decode(errors="replace").strip() or last
            if last.startswith(EARLY_ANSWER):
                early.setdefault("early", time.perf_counter() - began)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        stopper.cancel()
    if status:
        cause = f"status {os.waitstatus_to_exitcode(status)}, after: {last}"
        return {"failed": f"stopped after {limit:g} s" if seconds >= limit else cause}
    return {
        "seconds": seconds,
        "cpu": usage.ru_utime + usage.ru_stime,
        "gigabytes": usage.ru_maxrss * 1024 / 1e9,
        "answer": json.loads(printed.read_text().splitlines()[-1]).get(shows),
        **json.loads(figures.read_text()),
        **early,
    }


def runs_of(name: str, job: Job, every: bool) -> Iterator[tuple[str, Job, str, str]]:
    """The name, the job, the interface and the cache, also of the jobs that follow this one."""
    for part in (job, *job.then):
        runs = part.runs
        if every:
            has_call, has_command = part.verb not in ONLY_COMMANDS, runs[0][0] == "command"
            runs = [run for run in EVERY_RUN if (has_call if run[0] == "python" else has_command)]
        yield from ((name if part is job else part.verb, part, *run) for run in runs)


class Log:
    """A line of JSON for each run. Of two with the same key, the later one counts."""

    def __init__(self, path: Path) -> None:
        self.path, self.runs = path, {}
        for line in path.read_text("utf-8").splitlines() if path.exists() else []:
            run = json.loads(line)
            self.runs[tuple(run["key"])] = run

    def add(self, key: tuple, run: dict[str, Any]) -> None:
        self.runs[key] = {"key": key, **run}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(self.runs[key]), file=file)


def take_turn(runs: list[tuple], side: Checkout, turn: int, log: Log, limit: float) -> None:
    """A job's runs depend on each other, so if one is missing, all are made."""
    due = {(side.code, turn, name, *run): job for name, job, *run in runs if side.has(job)}
    if due.keys() <= log.runs.keys():
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch), Path(scratch, "cache")
        variables = variables_for(side.path) | {"RCJAX_CACHE": str(cache)}
        for key, job in due.items():
            if job.prepare:
                job.prepare(folder)
            *_, interface, state = key
            shutil.rmtree(cache if state == "cold" else cache / "experts", ignore_errors=True)
            arguments = words(job, interface, state)
            run = measured(arguments, job.shows, limit, cwd=folder, env=variables)
            log.add(key, run)
            outcome = run.get("failed") or f"{run['seconds']:.1f} s"
            print(f"{', '.join(key[2:])}, {side.label}: {outcome}", file=sys.stderr, flush=True)


def spread(values: Iterable[float]) -> str:
    """The median, and the range."""
    values = list(values)
    middle, low, high = (f(values) for f in (statistics.median, min, max))
    digits = 0 if middle >= 30 else 1 if middle >= 3 else 2
    extent = f" ({low:,.{digits}f}–{high:,.{digits}f})" if len(values) > 1 else ""
    return f"{middle:,.{digits}f}{extent}"


def row(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def shown(answer: Any) -> str:
    if isinstance(answer, list):
        return ", ".join(map(shown, answer))
    if isinstance(answer, float):
        return f"{answer:,.{0 if abs(answer) >= 100 else 3}f}"
    return "" if answer is None else str(answer)


def cells(turns: list[dict], own: list[dict], small: list[dict]) -> list[str]:
    """The same run has `own` turns in this checkout, and `small` ones with a tenth of the input."""
    failures = [run["failed"] for run in turns if "failed" in run]
    failed = [f"**{len(failures)} of {len(turns)} failed**: {failures[0]}"] if failures else []
    if not (done := [run for run in turns if "failed" not in run]):
        return failed

    def ratios(key: str, others: list[dict]) -> list[float]:
        pairs = zip(turns, others, strict=False)
        return [one[key] / other[key] for one, other in pairs if key in one and key in other]

    answers = [*dict.fromkeys(shown(run["answer"]) for run in done)]
    if early := [run["early"] for run in done if "early" in run]:
        answers.append(f"on screen after {spread(early)} s")
    growth = filter(None, (ratios(key, small) for key in ("seconds", "gigabytes")))
    return [
        "; ".join([spread(run["seconds"] for run in done), *failed]),
        spread(run["cpu"] for run in done),
        spread(run["seconds"] - run["running"] for run in done),
        spread(run["gigabytes"] for run in done),
        *(str(max(run[key] for run in done)) for key in ("programs", "compiled")),
        "; ".join(filter(None, answers)),
        spread(speeds) if (speeds := ratios("seconds", own)) else "",
        ", ".join(f"{statistics.median(each):.1f}" for each in growth),
    ]


def report(runs: list[tuple], sides: list[Checkout], repeats: int, log: Log) -> int:
    """Prints the table, and gives the number of this checkout's runs that failed."""

    def turns(side: Checkout, *run: str) -> list[dict]:
        return [log.runs.get((side.code, turn, *run), {}) for turn in range(repeats)]

    print(row(COLUMNS), row(["---"] * len(COLUMNS)), sep="\n")
    failed = dict.fromkeys(sides, 0)
    for name, job, *run in runs:
        for side in sides:
            found = ["lacks this job"]
            if side.has(job):
                own = [] if side is sides[0] else turns(sides[0], name, *run)
                small = turns(side, name.removesuffix(LARGE), *run) if name.endswith(LARGE) else []
                found = cells(turns(side, name, *run), own, small)
                failed[side] += sum("failed" in each for each in turns(side, name, *run))
            print(row([name, ", ".join(run), side.label, *found]))
    print("\nFailed runs:", ", ".join(f"{n} in {side.label}" for side, n in failed.items()))
    return failed[sides[0]]


def main() -> None:
    known = JOBS | LONG_JOBS
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Jobs: {', '.join(JOBS)}. Only by their full names: {', '.join(LONG_JOBS)}.",
    )
    parser.add_argument("jobs", nargs="*", default=["*"], help="names or patterns")
    parser.add_argument("--against", type=Path, help="the other checkout")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--every-run", action="store_true", help="both interfaces, cold and warm")
    parser.add_argument("--limit", type=float, default=570, help="seconds, after which a run fails")
    parser.add_argument("--log", type=Path, default=HERE.parent / "runs/verbs.jsonl")
    arguments, chosen = parser.parse_args(), {}
    for pattern in arguments.jobs:
        if not (names := [pattern] if pattern in known else fnmatch.filter(JOBS, pattern)):
            parser.error(f"there is no job {pattern}; see --help")
        chosen |= {name: [*runs_of(name, known[name], arguments.every_run)] for name in names}

    sides, log = [Checkout.at("this", HERE.parent)], Log(arguments.log)
    if arguments.against:
        sides.append(Checkout.at("other", arguments.against))
    for turn in range(arguments.repeats):
        for runs in chosen.values():
            for side in sides[:: -1 if turn % 2 else 1]:
                take_turn(runs, side, turn, log, arguments.limit)
    every = [run for runs in chosen.values() for run in runs]
    raise SystemExit(1 if report(every, sides, arguments.repeats, log) else 0)


if __name__ == "__main__":
    main()
