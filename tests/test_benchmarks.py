"""The benchmark of the verbs still fits the verbs, and keeps its log."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from rcjax import cli

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_the_command_takes_the_flags_of_every_job(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    verbs, commands = importlib.import_module("verbs"), typer.main.get_command(cli.app).commands
    timed = set()
    for name, whole in (verbs.JOBS | verbs.LONG_JOBS).items():
        for _, job, interface, cache in verbs.runs_of(name, whole, every=True):
            if interface == "command":
                _, verb, *words = verbs.words(job, interface, cache)
                commands[verb].make_context(verb, words)
                timed.add(verb)
    assert timed == commands.keys()


@pytest.mark.slow
def test_a_job_is_logged_once_beside_a_checkout_that_lacks_it(tmp_path):
    (tmp_path / "rcjax").mkdir()
    (tmp_path / "rcjax" / "__init__.py").touch()
    log = tmp_path / "log.jsonl"

    def benchmark(*flags):
        command = [sys.executable, BENCHMARKS / "verbs.py", "exact-large", "--log", log, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    table = benchmark("--against", tmp_path).stdout
    assert "| exact-large | command, cold | other | lacks this job |" in table
    assert benchmark("--against", tmp_path).stdout == table
    [run] = map(json.loads, log.read_text().splitlines())
    assert run["answer"] <= 0.05  # the two rings differ only in how their states are numbered

    stopped = benchmark("--repeats", "2", "--limit", "0")
    assert "**1 of 2 failed**: stopped after 0 s" in stopped.stdout
    assert stopped.returncode == 1
