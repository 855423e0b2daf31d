import subprocess
import sys
import typing

import pytest

from rcjax import Task, legged_task, make_task, mjcf_task

ROBOT = """
import dataclasses
import rcjax
from neighbour import MASS

@dataclasses.dataclass
class Options:
    mass: float

def make(mass=MASS, tall=False):
    task = rcjax.make_task("cartpole-up")
    return dataclasses.replace(task, params={"mass": Options(mass).mass, "tall": tall}, name=None)

def broken():
    return 1 / 0

def wrong():
    return 3
"""


@pytest.fixture
def robot(tmp_path):
    folder = tmp_path / "my, robots [é]"
    folder.mkdir()
    (folder / "neighbour.py").write_text("MASS = 1.5")
    (folder / "robot.py").write_text(ROBOT)
    return folder / "robot.py"


def test_options_reach_a_built_in_task_however_they_are_typed():
    task = make_task(" Cartpole-Up, gravity = 1.2e1 ,")
    assert task.params["gravity"] == 12


def test_a_task_without_a_robot_does_not_import_mujoco():
    script = "import rcjax, sys; rcjax.make_task('pendulum'); sys.exit('mujoco' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("function", [mjcf_task, legged_task])
def test_the_annotations_of_a_robots_function_can_be_read(function):
    assert typing.get_type_hints(function)["return"] is Task


def test_a_task_comes_from_a_file(robot):
    assert make_task(f"{robot}:make").params == {"mass": 1.5, "tall": False}
    task = make_task(f"{robot}:make,mass=2,tall=True")
    assert task.params == {"mass": 2, "tall": True}
    assert task.name.endswith("robot.py:make,mass=2,tall=True")


def test_a_task_comes_from_a_module():
    assert make_task("tests.probes:counter,horizon=7").horizon == 7


def test_variants_of_a_named_task_keep_distinct_names():
    assert make_task("tests.probes:quiz,name=Q,threshold=0.5").name == "Q,name=Q,threshold=0.5"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cartpol-up", "did you mean cartpole-up.*file.py:function"),
        ("", "unknown task"),
        ("cartpole-up,gravty=3", "did you mean gravity"),
        ("cartpole-up,gravity", "key=value"),
        ("cartpole-up,gravity=1,gravity=2", "twice"),
        ("cartpole-up,gravity=-9.8", "gravity must be 0 or more"),
        ("cartpole-up,pole_mass=heavy", "pole_mass must be a finite number"),
        ("cartpole-up,physics=bullet", "equations, mjx"),
        ("nowhere.py:make", "no file 'nowhere.py'"),
        ("no_such_module:make", "could not be imported"),
        ("{robot}", "file.py:function"),
        ("{robot}:absent", "no function 'absent'"),
        ("{robot}:broken", "ZeroDivisionError"),
        ("{robot}:wrong", "return an rcjax.Task"),
    ],
)
def test_bad_names_say_what_to_do(name, message, robot):
    with pytest.raises(ValueError, match=message):
        make_task(name.format(robot=robot))
