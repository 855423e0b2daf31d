import dataclasses
import importlib
import os
import re
import subprocess
import sys

import gymnasium
import pytest
from gymnasium.envs.classic_control import acrobot

import rcjax
from rcjax._errors import InputError
from rcjax.engine import runs
from rcjax.estimate.experts import cache
from rcjax.estimate.problem import profiles
from rcjax.interop.gymnasium import guard, identity
from rcjax.user_code import neighbours
from tests import gym_probes
from tests.gym_probes import Echo, earned, limited


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    """Environments that look alike are numbered in the order in which they were made."""
    monkeypatch.setattr(identity, "_origins", {})


def name(task):
    return rcjax.make_task(task).params.tobytes()


@dataclasses.dataclass(frozen=True, slots=True)
class Slots:
    bonus: float


class Holds(Echo):
    def __init__(self, holder, read):
        self.holder, self.read = holder, read

    def bonus(self):
        return self.read(self.holder)


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (Slots, lambda held: held.bonus),
        (lambda bonus: [[[[[[[[{bonus}]]]]]]]], lambda held: max(held[0][0][0][0][0][0][0][0])),
        (lambda bonus: re.compile(str(bonus)), lambda held: float(held.pattern)),
    ],
)
@pytest.mark.parametrize("blind", [False, True])
def test_two_environments_are_never_one_whatever_the_digest_sees(hold, read, blind, monkeypatch):
    if blind:
        monkeypatch.setattr(guard.contents, "description", lambda parts: {})
    tasks = [rcjax.make_task(limited(Holds(hold(bonus), read))) for bonus in (0, 100)]
    assert [*map(earned, tasks)] == [10, 110]


def wrapped(bonus=0):
    return rcjax.environment_task(lambda: limited(Echo(bonus)), threshold=9)


def test_one_name_or_one_object_is_one_task():
    used = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))
    used.step(used.reset()[0][:1])
    for given in (used, "gym/Pendulum-v1", f"{__file__}:wrapped,bonus=1"):
        assert name(given) == name(given)
    before, used.unwrapped.g = name(used), 12
    assert name(used) != before
    assert name(limited(Echo())) != name(limited(Echo()))
    plain, weak = profiles("gym/Pendulum-v1", "gym/pendulum-v1,act.scale=0.5")
    assert weak.base is plain


RIG = """
import os, pathlib, time
import numpy as np
from tests.gym_probes import Echo, limited
import config

class Rig(Echo):
    made = 0

    def __init__(self):
        Rig.made, self.born, self.log = Rig.made + 1, time.time(), pathlib.Path("log.txt")

    def draw(self):
        self.log.write_text(str(time.perf_counter()))
        return np.random.uniform(-1, 1)

    def bonus(self):
        import late
        stored = (pathlib.Path(__file__).parent / "data" / "bonus.txt").read_text()
        return config.bonus() + late.BONUS + float(stored) + float(os.environ["RIG_BONUS"])

def make():
    return limited(Rig())
"""
FILES = {"config.py": "def bonus(): return {}", "late.py": "BONUS = {}", "data/bonus.txt": "{}"}


@pytest.fixture
def rig(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    for file, text in FILES.items():
        (tmp_path / file).write_text(text.format(0))
    (tmp_path / "rig.py").write_text(f"{RIG}# {tmp_path.name}")  # unlike that of any other test
    monkeypatch.setenv("RIG_BONUS", "0")
    monkeypatch.chdir(tmp_path)
    return f"{tmp_path / 'rig.py'}:make"


@pytest.mark.parametrize("edited", [*FILES, "RIG_BONUS"])
def test_an_edit_whose_effect_comes_late_makes_another_task(rig, edited, tmp_path, monkeypatch):
    before = name(rig)
    assert name(rig) == before
    if edited in FILES:
        (tmp_path / edited).write_text(FILES[edited].format(5))
    else:
        monkeypatch.setenv(edited, "5")
    assert name(rig) != before
    assert earned(rcjax.make_task(rig)) == 15


def test_an_unedited_environment_has_the_same_name_in_another_process(rig):
    names = [rig, "gym/Hopper-v5", "gym/FrozenLake-v1"]
    code = "import rcjax, sys; print([rcjax.make_task(n).params.tobytes() for n in sys.argv[1:]])"
    paths = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    other = subprocess.check_output([sys.executable, "-c", code, *names], env=paths, text=True)
    assert other.strip() == str([*map(name, names)])


@pytest.mark.parametrize("task", ["gym/Hopper-v5", "gym/FrozenLake-v1"])
def test_a_name_is_the_same_however_long_a_step_takes(task, monkeypatch):
    names = set()
    for seconds in (0, float("inf")):
        monkeypatch.setattr(guard, "QUICK_SECONDS", seconds)
        names.add(name(task))
    assert len(names) == 1


def test_two_folders_may_register_one_id_for_modules_of_one_name(tmp_path, request):
    request.addfinalizer(lambda: gymnasium.registry.pop("Rig-v0"))
    rig = (
        "import gymnasium as g\ng.register('Rig-v0', 'envs:make')\nmake = lambda: g.make('Rig-v0')"
    )
    tasks = []
    for bonus in (0, 100):
        (folder := tmp_path / str(bonus)).mkdir()
        (folder / "rig.py").write_text(rig)
        envs = f"from tests.gym_probes import *\nmake = lambda: limited(Echo({bonus}))"
        (folder / "envs.py").write_text(envs)
        tasks.append(rcjax.make_task(f"{folder / 'rig.py'}:make"))
    assert [*map(earned, tasks)] == [10, 110]


class Result:
    def _write(self, place):
        pass


def run(task, place, compute=Result):
    [profile] = profiles(task)
    entry = {"task": "it", "seeds": 1, "fingerprints": {"task": profile.fingerprint}}
    wanted = runs.manifest("distance", representations=[entry])
    return runs.Run({"out": place}).result(lambda: wanted, compute)


def test_an_interrupted_run_goes_on_and_a_finished_one_is_not_taken_on_trust(tmp_path):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(limited(Echo(7)), tmp_path, interrupted)
    with pytest.raises(InputError, match="changed its code or values"):
        run(limited(Echo(8)), tmp_path)
    run(again := limited(Echo(7)), tmp_path)
    with pytest.raises(InputError, match=r"finished run .* choose a new or empty folder"):
        run(again, tmp_path)
    for _ in "twice":
        assert isinstance(run("gym/Pendulum-v1", tmp_path / "own"), Result)


@pytest.mark.parametrize(("task", "shared"), [("gym/Pendulum-v1", 1), (f"{__file__}:wrapped", 0)])
def test_only_gymnasiums_own_environments_have_cached_experts(task, shared, monkeypatch, tmp_path):
    monkeypatch.setenv("RCJAX_CACHE", str(tmp_path))
    kept = []
    monkeypatch.setattr(cache, "_write", lambda path, experts: kept.append(path))
    [profile] = profiles(task)
    profile._obtain("experts", lambda *_: "trained", profile.unscaled)
    assert len(kept) == shared


def with_constant(bonus=0.0):
    """Only a policy that hits at every step feels the constant."""
    gym_probes.BONUS = bonus
    return limited(gym_probes.FromItsModule())


def with_class_constant(bonus=0.0):
    gym_probes.FromItsClass.BONUS = bonus
    return limited(gym_probes.FromItsClass())


def with_installed_constant(speed=10.0):
    """Gymnasium's Acrobot keeps its limit of speed on its class."""
    acrobot.AcrobotEnv.MAX_VEL_1 = speed
    return gymnasium.make("Acrobot-v1")


@pytest.mark.parametrize("function", ["with_constant", "with_class_constant"])
def test_variants_that_share_a_constant_are_refused(function):
    first = rcjax.make_task(f"{__file__}:{function},bonus=1")
    assert earned(first) == pytest.approx(11)
    second = rcjax.make_task(f"{__file__}:{function},bonus=5")
    assert earned(second) == pytest.approx(15)
    with pytest.raises(ValueError, match="BONUS belongs to its class or its module"):
        earned(first)


def test_variants_that_share_a_constant_of_an_installed_class_are_refused(monkeypatch):
    monkeypatch.setattr(acrobot.AcrobotEnv, "MAX_VEL_1", acrobot.AcrobotEnv.MAX_VEL_1)
    names = [f"{__file__}:with_installed_constant,speed={speed}" for speed in (50, 100)]
    first, _ = map(rcjax.make_task, names)
    with pytest.raises(ValueError, match="MAX_VEL_1 belongs to its class"):
        gym_probes.episodes(first, act=lambda seen: (seen[:, 5] > 0) * 2, steps=1)


INSTALLED = {
    "rig_settings.py": "BONUS = 0.0",
    "rig_library.py": """
import dataclasses, gymnasium, rig_settings
from tests.gym_probes import Echo

HELPED, TABLE, MADE = 0.0, {"bonus": [0.0]}, 0

@dataclasses.dataclass
class Config:
    bonus: float = 0.0

CONFIG = Config()

def helped():
    return HELPED

class Rig(Echo):
    def __init__(self, bonus=0.0):
        global MADE
        MADE, self.held = MADE + 1, bonus

    def bonus(self):
        return self.held + helped() + TABLE["bonus"][0] + CONFIG.bonus + rig_settings.BONUS

class Paying(gymnasium.RewardWrapper):
    BONUS = 0.0

    def reward(self, reward):
        return reward + self.BONUS * (self.unwrapped.hits == 10)
""",
}
USING = """
import gymnasium, rig_library, rig_settings
from tests.gym_probes import limited

class Own(rig_library.Rig):
    pass

def make(bonus=0.0):
    made = rig_library.Rig()
    {}
    return limited(rig_library.Paying(made))
"""


@pytest.fixture
def variants_that(tmp_path, monkeypatch):
    """Makes two variants, by a function with a given line, of an installed environment."""
    (packages := tmp_path / "site-packages").mkdir()
    for file, text in INSTALLED.items():
        (packages / file).write_text(text)
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setattr(neighbours, "_INSTALLED", (*neighbours._INSTALLED, str(packages)))
    importlib.import_module("rig_library")

    def made(line):
        (tmp_path / "using.py").write_text(USING.format(line))
        return [rcjax.make_task(f"{tmp_path}/using.py:make,bonus={bonus}") for bonus in (1, 5)]

    yield made
    del sys.modules["rig_library"], sys.modules["rig_settings"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("rig_library.HELPED = bonus", "HELPED"),
        ("rig_library.TABLE['bonus'][0] = bonus", "TABLE"),
        ("rig_library.CONFIG.bonus = bonus", "CONFIG.bonus"),
        ("rig_library.Paying.BONUS = bonus", "Paying.BONUS"),
        ("rig_settings.BONUS = bonus", "rig_settings.BONUS"),
        ("rig_library.HELPED, made = bonus, Own()", "HELPED"),
    ],
)
def test_variants_that_share_a_constant_of_an_installed_module_are_refused(
    line, named, variants_that
):
    first, second = variants_that(line)
    assert earned(second) == pytest.approx(15)
    with pytest.raises(ValueError, match=f"{named}.* belongs to its class or its module"):
        earned(first)


def test_an_installed_module_that_only_counts_its_environments_does_no_harm(variants_that):
    assert [*map(earned, variants_that("made.held = bonus"))] == pytest.approx([11, 15])
