"""Every block of docs/extending.md runs as it is written, and does what the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rcjax
from tests import documented

TEXT = (documented.DOCS / "extending.md").read_text()
BLOCKS = re.findall(r"^```python\n(.*?)^```$", TEXT, re.DOTALL | re.MULTILINE)
FILES = {each.split()[1]: each for each in BLOCKS if each.startswith("# rcjax/")}


@pytest.fixture(scope="module")
def page():
    return documented.run("\n".join(each for each in BLOCKS if each not in FILES.values()))


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a program in a copy of the package that has the page's files, and gives its JSON."""
    place = tmp_path_factory.mktemp("checkout")
    shutil.copytree(Path(rcjax.__file__).parent, place / "rcjax")
    for name, code in (FILES | {"rcjax/verbs/baseline/__init__.py": ""}).items():
        (place / name).parent.mkdir(exist_ok=True)
        (place / name).write_text(code)
    with (place / "rcjax/__init__.pyi").open("a") as file:
        file.write(re.search(r"from \.verbs[^`]*", TEXT)[0])
    with (place / "rcjax/estimate/candidates/pool.py").open("a") as file:
        file.write("from rcjax.estimate.candidates.drawn import drawn\nSOURCES.append(drawn)\n")

    def run(*arguments):
        variables = os.environ | {"PYTHONPATH": f"{place}{os.pathsep}{documented.DOCS.parent}"}
        command = [sys.executable, *arguments]
        return json.loads(subprocess.check_output(command, cwd=place, env=variables))

    return run


@pytest.mark.slow
def test_the_rule_reaches_its_alpha_and_balances_the_pole(page):
    assert page["state"].alpha == pytest.approx(0.01)
    assert page["rule_scores"].policy_score > 0.95


def test_the_learner_balances_the_pole(page):
    assert page["learner_scores"].policy_score > 0.95


@pytest.mark.slow
def test_the_variant_has_the_limit_that_rounding_gives(extended):
    """Rounding to a step s misses by s/4 on average, and the task takes twice that from 1."""
    command = "envelope tests.limited:echo --policy tests.limited:exact --vary obs.round=0..1"
    found = extended("-m", "rcjax", *command.split(), "--preset=quick", "--json")
    assert found["limits"][0]["obs.round"] == pytest.approx([0, 0.4], abs=0.02)


@pytest.mark.slow
def test_the_sources_policies_are_tested_and_audited(extended):
    program = (
        "import json, rcjax; from tests import probes; task = probes.quiz; "
        "found = rcjax.compare(task(), task(), encoder='identity', decoder='identity', "
        "preset='quick', seeds=1, alphas=[1], iterations=2, progress=False); "
        "print(json.dumps(found._candidates))"
    )
    drawn = [each for each in extended("-c", program) if each["origin"] == "drawn"]
    assert len(drawn) == 16
    assert len({each["policy_score"] for each in drawn}) > 1


@pytest.mark.slow
def test_the_verb_runs_from_the_command_and_from_python_and_its_folder_opens(extended):
    printed = extended("-m", "rcjax", "baseline", "tests.probes:quiz", "--out=run", "--json")
    assert printed["mean_return"] == pytest.approx(1 / 3, abs=0.05)
    program = (
        "import json, rcjax; again = rcjax.baseline('tests.probes:quiz', progress=False); "
        "print(json.dumps(rcjax.load('run') == again))"
    )
    assert extended("-c", program) is True
