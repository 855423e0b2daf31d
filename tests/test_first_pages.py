"""Every command and program of the README and the tutorial, run as written and in order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rcjax
from tests import documented

pytestmark = pytest.mark.long

ROOT = documented.DOCS.parent


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Follows a page in a folder that stands for a checkout, and gives all that was printed."""
    shutil.copytree(ROOT / "rcjax/examples", tmp_path / "rcjax/examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # outside a project, `uv run` uses this
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    # Otherwise the README's `pytest` would repeat the whole suite.
    monkeypatch.setenv("PYTEST_ADDOPTS", f"-n0 {ROOT / 'tests/test_examples.py'}")

    def run(page):
        printed = ""
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.S | re.M):
            if named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code)
                continue
            program = {"sh": ["bash", "-e"], "python": [sys.executable]}[language]
            done = subprocess.run([*program, "-c", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            print(done.stdout)
            printed += done.stdout
        return printed

    return run


def test_the_readme(follow):
    follow(ROOT / "README.md")
    [main_job] = Path("runs").iterdir()
    assert rcjax.load(main_job).complexity == pytest.approx(0.75, abs=0.01)
    runs = Path("rcjax/examples/quadruped/runs")
    assert rcjax.load(runs / "repair").smallest == "diagonal"
    assert (runs / "repaired.onnx").exists()


def test_the_tutorial(follow):
    printed = follow(documented.DOCS / "tutorial.md")
    assert rcjax.load("runs/limits").limits[0]["mass"] == pytest.approx([0.87, 1.13], abs=0.1)
    assert rcjax.load("runs/repair").smallest == "diagonal"
    [repaired] = map(float, re.findall(r"^return ([\d.]+)$", printed, re.M))
    assert rcjax.load("runs/repair").adapters[0]["return"] < 100 < repaired
    assert rcjax.load("runs/compared").verdict == "reduces"
