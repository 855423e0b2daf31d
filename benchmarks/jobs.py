"""The jobs that `verbs.py` times. A large job has ten times the input of its small one."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
OWN, SLIDER = HERE / "own_tasks.py", f"{HERE / 'own_environment.py'}:slider"
POINT, PENDULUM, RING, HOMING = (f"{OWN}:{x}" for x in ("point", "pendulum", "ring", "homing"))
CARTPOLES = "cartpole-up", "cartpole-down"
QUADRUPED = HERE.parent / "rcjax/examples/quadruped"
ROBOT = f"{QUADRUPED / 'deploy.yaml'},model={QUADRUPED / 'scene.xml'},horizon=250"
WALKING = str(QUADRUPED / "policy.onnx")
SWEEPS = HERE.parent / "docs/sweeps"

# A run is an interface and the state of the cache.
COLD, WARM = ("command", "cold"), ("command", "warm")
PYTHON_COLD, PYTHON_WARM = ("python", "cold"), ("python", "warm")
EVERY_RUN = COLD, WARM, PYTHON_COLD, PYTHON_WARM
# Both interfaces compile the same programs, so one cold run serves them both.
USUAL = COLD, WARM, PYTHON_WARM
FROM_PYTHON = PYTHON_COLD, PYTHON_WARM
# The folder of a job's first run, for the jobs that follow it.
FIRST_RUN = "-".join(COLD)
LARGE = "-large"


@dataclasses.dataclass(frozen=True)
class Job:
    """`verb` is rcjax's, or a function of `own_tasks.py`.

    Attributes:
        shows: the key of the result that the table shows.
        needs: the public name without which a checkout lacks the job, if that is not the verb.
        prepare: writes the job's input into its folder.
        then: jobs that read the folder of this one's first run.
    """

    verb: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    runs: tuple[tuple[str, str], ...] = USUAL
    shows: str = ""
    needs: str = ""
    prepare: Callable[[Path], None] | None = None
    then: tuple["Job", ...] = ()


def in_two_sizes(name: str, make: Callable[[int], Job]) -> dict[str, Job]:
    """The large job has only the first of the small one's runs, and nothing follows it."""
    large = make(10)
    return {name: make(1), name + LARGE: dataclasses.replace(large, runs=large.runs[:1], then=())}


def write_sweep(seeds: int, folder: Path) -> None:
    (folder / "sweep.toml").write_text(
        f'task1 = "cartpole-up"\ntask2 = "cartpole-down"\nmethod = "paper"\nseeds = {seeds}\n'
        "alphas = [0.01, 0.1, 1, 10, 100]\niterations = 20\n"
    )


def write_log(episodes: int, folder: Path) -> None:
    """Of a damped pendulum under random torques, for 100 steps an episode."""
    generator, steps = np.random.default_rng(0), []
    state = generator.uniform(-3, 3, (episodes, 2))
    for step in range(100):
        torque = generator.uniform(-1, 1, (episodes, 1))
        spin = 0.98 * state[:, 1] + 0.05 * (4 * torque[:, 0] - 10 * np.sin(state[:, 0]))
        following = np.column_stack([state[:, 0] + 0.05 * spin, spin])
        ends = np.zeros(episodes, bool), np.full(episodes, step == 99)
        steps.append((state, torque, following, -np.cos(following[:, 0]), *ends))
        state = following
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    columns = (np.concatenate(np.stack(each, 1)) for each in zip(*steps, strict=True))
    np.savez(folder / "log.npz", **dict(zip(names, columns, strict=True)))


def comparison(tasks: tuple[str, str], runs: tuple = (COLD, WARM), **options: Any) -> Job:
    return Job("compare", tasks, options, runs, shows="complexity")


def trivial_transfer(source: str, change: str) -> Job:
    """JAX caches no program that calls Gymnasium, so a warm run would add little."""
    return Job("transfer", (HOMING, source, f"{source},{change}"), {}, (COLD,), "smallest")


def check(task: str, runs: tuple = (COLD, WARM)) -> Job:
    return Job("check", (task,), {}, runs, shows="steps_per_second")


def train(task: str, steps: int, **rest: Any) -> Job:
    return Job("train", (task,), {"preset": "quick", "expert_steps": steps}, shows="return", **rest)


def envelope(task: str, policy: str, options: dict[str, Any], **rest: Any) -> Job:
    return Job("envelope", (task,), {"policies": [policy], **options}, shows="shares", **rest)


QUICK = {"preset": "quick"}
EXPORT = Job("export", (FIRST_RUN, "policy.onnx"), {"force": True})
REPORT = Job("report", (FIRST_RUN,), {}, (COLD,))
REPLAY = Job("replay", (FIRST_RUN, "video.gif"), {"force": True}, (COLD, PYTHON_WARM))

# Each is made from its size, which is 1 or 10.
SIZED: dict[str, Callable[[int], Job]] = {
    "check": lambda n: check(f"{POINT},horizon={100 * n}", USUAL),
    "train": lambda n: train(PENDULUM, 50_000 * n, then=(EXPORT, REPORT)),
    "envelope": lambda n: envelope(
        POINT, HOMING, {"vary": ["mass=0.5..3", "drag=0..1"], "points": 500 * n}
    ),
    "transfer": lambda n: Job(
        "transfer",
        (HOMING, f"{POINT},horizon={100 * n}", f"{POINT},horizon={100 * n},act.delay=4"),
        QUICK,
        shows="smallest",
    ),
    "verify": lambda n: Job(
        "verify",
        (f"{POINT},mass=1.2", POINT),
        {"policies": [HOMING], "episodes": 2000 * n, **QUICK},
        shows="verdict",
    ),
    "classify": lambda n: Job("classify", (f"{POINT},horizon={50 * n}",), QUICK),
    # Two tasks make 2 ordered pairs, and five make 20.
    "order": lambda n: Job(
        "order",
        ("cartpole-up",),
        {"vary": [f"force=5..15:{2 if n == 1 else 5}"], "method": "paper", "seeds": 1, **QUICK},
    ),
    "distance": lambda n: Job(
        "distance",
        (POINT,),
        {"vary": [f"mass=0.5..4:{3 * n}"], "zero_shot": True, "solvers": 2, **QUICK},
    ),
    "sweep": lambda n: Job(
        "sweep", ("sweep.toml",), {}, prepare=functools.partial(write_sweep, 2 * n)
    ),
    "exact": lambda n: Job(
        "exact",
        (f"{RING},horizon={10 * n}", f"{RING},horizon={10 * n},turn=2"),
        {"encoder": "permutation"},
        shows="complexity",
    ),
    "represent": lambda n: Job(
        "represent", ("log.npz",), QUICK, prepare=functools.partial(write_log, 100 * n)
    ),
    "game": lambda n: Job("play_games", (*CARTPOLES, 4 * n), {}, FROM_PYTHON, "mean", "Game"),
    "evaluate": lambda n: Job(
        "score_policies", (PENDULUM, 100 * n, 256), {}, FROM_PYTHON, "mean", "evaluate"
    ),
    "robot-train": lambda n: train("hopper", 20_000 * n, runs=(COLD,), then=(REPLAY,)),
    "robot-envelope": lambda n: envelope(
        ROBOT,
        WALKING,
        {"vary": ["sim.payload=0..6"], "require": ["terminated<=0.05"], "points": 8 * n, **QUICK},
        runs=(COLD,),
        needs="legged_task",
    ),
    "gym-envelope": lambda n: envelope(
        SLIDER, HOMING, {"vary": ["motor=0.05..2"], "points": 10 * n, **QUICK}, runs=(COLD,)
    ),
}
JOBS = {
    "main": comparison(CARTPOLES, EVERY_RUN),
    "main-mjx": comparison(("cartpole-up,physics=mjx", "cartpole-down,physics=mjx")),
    "searched": comparison((PENDULUM, POINT), **QUICK),
    "gym-transfer-squared": trivial_transfer(SLIDER, "motor=-1"),
    "gym-transfer-absolute": trivial_transfer(f"{SLIDER},power=1", "motor=-1"),
    **{k: x for name, make in SIZED.items() for k, x in in_two_sizes(name, make).items()},
    "robot-check": check("hopper"),
    "robot-transfer": Job(
        "transfer",
        (WALKING, ROBOT, f"{ROBOT},sim.payload=5"),
        {},
        (COLD,),
        shows="smallest",
        needs="legged_task",
    ),
    "gym-check": check(SLIDER),
    "reproduce": Job("reproduce", ("circuit-separation",), QUICK, (COLD,)),
    "tasks": Job("tasks", (), {}, (COLD,)),
}
# These run only if they are named. The last five are sized for a GPU.
LONG_JOBS = {
    "main" + LARGE: comparison(CARTPOLES, (COLD,), seeds=50),
    "gym-transfer-swapped": trivial_transfer(f"{SLIDER},power=1", "swapped=true"),
    "gym-compare": comparison(("gym/CartPole-v1", "gym/CartPole-v1"), (COLD,), **QUICK),
    "robot-compare": comparison(("walker2d,speed=0.6", "walker2d,speed=1.0"), (COLD,), **QUICK),
    "figure-2": Job("sweep", (str(SWEEPS / "figure-2.toml"),), {}, (COLD,)),
    "figure-4-forecast": Job(
        "sweep", (str(SWEEPS / "figure-4.toml"),), {"dry_run": True}, (COLD,), shows="seconds"
    ),
    "map": Job(
        "distance",
        ("cartpole-up",),
        {
            "vary": ["pole_length=0.2..2:10", "cart_mass=0.2..2:10", "pole_mass=0.02..0.2:10"],
            "zero_shot": True,
        },
        (COLD,),
    ),
    **{
        engine: Job(
            "score_policies",
            (f"ant,physics={engine}", 1, 8192),
            {},
            (PYTHON_COLD,),
            shows="seconds",
            needs="evaluate",
        )
        for engine in ("mjx", "warp")
    },
}
