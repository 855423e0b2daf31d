import importlib
import os
import sys

import jax
import pytest

import rcjax
from rcjax.user_code.functions import load_function
from rcjax.user_code.neighbours import Neighbours

TASK = """
import dataclasses, pathlib, sys
from tests import probes
{top}

def make():
    task = probes.counter()

    def step(*arguments):
        {inside}
        return *task.step(*arguments)[:2], config.GOAL, False

    return dataclasses.replace(task, step=step)
"""
LIBRARY = "sys.path.append(str(pathlib.Path(__file__).with_name('lib'))); import config"
LAYOUTS = {
    "beside it": ("config.py", "import config", ""),
    "imported when the step is traced": ("config.py", "", "import config"),
    "in a package": ("parts/config.py", "from parts import config", ""),
    "in a package, when traced": ("parts/config.py", "", "import parts.config as config"),
    "in a folder that it adds to the path": ("lib/config.py", LIBRARY, ""),
}


def written(folder, goal, layout="beside it"):
    helper, top, inside = LAYOUTS[layout]
    (folder / helper).parent.mkdir(parents=True, exist_ok=True)
    (folder / helper).write_text(f"GOAL = {goal}")
    os.utime(folder / helper, (0, 0))  # stored bytecode would pass for fresh
    (folder / "task.py").write_text(TASK.format(top=top, inside=inside))
    return f"{folder / 'task.py'}:make"


def goal(task):
    return task.step(jax.random.key(0), jax.numpy.zeros(()), 0, task.params)[2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_folder_has_its_own_helper_and_an_edit_is_read(tmp_path, layout):
    paths = [*sys.path]
    old, new = (rcjax.make_task(written(tmp_path / str(n), n, layout)) for n in (1, 2))
    assert [goal(old), goal(new), goal(old)] == [1, 2, 1]
    assert [goal(rcjax.make_task(written(tmp_path / "1", 3, layout))), goal(old)] == [3, 1]
    assert sys.path == paths
    assert not {"config", "parts"} & sys.modules.keys()


@pytest.mark.parametrize("layout", ["beside it", "imported when the step is traced"])
def test_a_helper_that_the_user_imported_stays_theirs(tmp_path, monkeypatch, request, layout):
    own, other = written(tmp_path / "own", 1, layout), written(tmp_path / "other", 2, layout)
    monkeypatch.syspath_prepend(tmp_path / "own")
    request.addfinalizer(lambda: sys.modules.pop("config"))
    (config := importlib.import_module("config")).GOAL = 5
    assert [goal(rcjax.make_task(each)) for each in (own, other)] == [5, 2]
    assert goal(rcjax.make_task(written(tmp_path / "own", 3, layout))) == 3
    assert sys.modules["config"] is config


def test_a_module_in_the_working_folder_is_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        written(tmp_path, number)
        assert goal(rcjax.make_task("task:make")) == number


def test_a_policy_has_its_own_helper_and_libraries_are_not_shadowed(tmp_path):
    rcjax.make_task(written(tmp_path / "task", 1))
    (tmp_path / "config.py").write_text("GOAL = 2")
    (tmp_path / "jax.py").write_text("raise SystemExit")
    (tmp_path / "policy.py").write_text("import config, jax\nact = lambda: (config.GOAL, jax)")
    assert load_function(f"{tmp_path / 'policy.py'}:act")() == (2, jax)


def test_the_lists_that_another_threads_import_walks_are_not_edited(tmp_path):
    def look():
        return [[*each] for each in walked], [*sys.path], sys.path, sys.meta_path

    walked = sys.path, sys.meta_path
    before = [[*each] for each in walked]
    during, path, *inner = Neighbours(tmp_path).call(look)
    assert during == before == [sys.path, sys.meta_path]
    assert inner[0] == path == [str(tmp_path), *before[0]]
    assert len(inner[1]) == len(before[1]) + 1
