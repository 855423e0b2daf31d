"""The figures of Zhu, Huang and Russell: errors on five robots, and the two MDPs against n."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rcjax import _options
from rcjax._errors import InputError
from rcjax.core.seeds import Seed
from rcjax.engine import progress, runs
from rcjax.representation.circuits import mdps
from rcjax.representation.dataset import Dataset
from rcjax.representation.settings import Settings
from rcjax.tasks.bits import BitsMDP, Majority, Parity
from rcjax.verbs.represent import summary
from rcjax.verbs.represent.verb import Subject
from rcjax.verbs.reproduce.fit_result import FUNCTIONS, Approximation, Separation

# The logs in the authors' repository, put through the paper's formula: model, reward and Q.
PUBLISHED = {
    "ant": (3.4e-2, 2.5e-3, 1.5e-4),
    "hopper": (1.0e-3, 6.0e-6, 7.2e-5),
    "half-cheetah": (1.6e-2, 2.8e-3, 2.5e-3),
    "inverted-pendulum": (6.4e-6, 2.4e-7, 6.6e-6),
    "walker2d,solver=stock": (6.2e-2, 2.1e-4, 5.5e-4),
}
MDPS: dict[str, tuple[Callable[..., BitsMDP], Callable[..., Any], tuple[int, ...]]] = {
    "parity": (Parity, mdps.parity_model, (4, 8, 12, 15, 31, 63)),
    "majority": (Majority, mdps.majority_model, (3, 7, 15, 31, 63)),
}
# In the standard preset's steps these agents are weak, so theirs are multiplied.
LONGER = {"ant": 3, "hopper": 3, "half-cheetah": 3, "walker2d,solver=stock": 3}
# Errors vary more between agents than between fits, so each robot has so many, by preset.
AGENTS = {"quick": 1, "standard": 3, "paper": 3}
QUICK_BITS = 8
# Networks grow with n as a circuit may, from the paper's width.
UNITS_PER_BIT = 2
# The reward is 1 in one state of 2ⁿ, so this share of the samples lies at or near it.
NEAR_GOAL = 0.25


def approximation_error(run: runs.Run, value: str | None = None, **options: Any) -> Approximation:
    settings = Settings.checked(**options)
    agents = AGENTS[settings.preset]
    longer = LONGER if settings.preset == "standard" and not options.get("agent_steps") else {}

    def subject(name: str, agent: int) -> Subject:
        steps, seed = longer.get(name, 1) * settings.agent_steps, agents * settings.seed + agent
        own = dataclasses.replace(settings, agent_steps=steps, seed=seed)
        return Subject.of_task(name, value, own)

    subjects = [subject(name, agent) for name in PUBLISHED for agent in range(agents)]
    published = {name: dict(zip(FUNCTIONS, row, strict=True)) for name, row in PUBLISHED.items()}

    def compute() -> Approximation:
        return Approximation([each.measure().to_dict() for each in subjects], published)

    entries = [each.entry() for each in subjects]
    return _conduct(Approximation.figure, entries, run, compute)


def circuit_separation(run: runs.Run, **options: Any) -> Separation:
    if unused := _options.part(_options.Fits, options):
        raise InputError(f"circuit-separation sets its own {min(unused)}; leave it out")
    settings = Settings.checked(**{"seeds": 2, **options})
    asked = {key: getattr(settings, key) for key in ("seeds", "seed", "preset", "transitions")}

    def compute() -> Separation:
        rows = [
            row
            for name, (mdp, model, sizes) in MDPS.items()
            for n in sizes
            if n <= QUICK_BITS or settings.preset != "quick"
            for row in _separation(name, mdp(n=n), model, settings)
        ]
        return Separation(rows, asked, runs.machine())

    return _conduct(Separation.figure, [{**asked, "fingerprints": {}}], run, compute)


def _conduct(figure: str, entries: list[dict], run: runs.Run, work: Callable) -> Any:
    return run.result(lambda: runs.manifest(f"reproduce {figure}", representations=entries), work)


def _separation(name: str, mdp: BitsMDP, model: Callable, settings: Settings) -> list[dict]:
    progress.announce(f"The {name} MDP with n = {mdp.n}")
    circuits = {"model": model(mdp), "reward": mdps.reward(mdp)}
    if mdp.n <= mdps.MAX_TABLE_BITS:
        circuits["value"] = mdps.value(mdp)
    width = max(32, UNITS_PER_BIT * (mdp.n + 1))
    one_size = dataclasses.replace(settings, sizes=((2, width),))
    fits = summary.measure(_samples(mdp, settings), one_size)
    return [
        {
            "mdp": name,
            "n": mdp.n,
            "function": function,
            "size": circuits[function].size if function in circuits else None,
            "depth": circuits[function].depth if function in circuits else None,
            "width": width,
            "unexplained": fits["unexplained"][function],
            "failed_at_n": fits["fits"]["failed"],
        }
        for function in FUNCTIONS
    ]


def _samples(mdp: BitsMDP, settings: Settings) -> Dataset:
    """Independent steps. The value is V* at the first step, on uniform starting states alone."""
    count, seed = settings.transitions, Seed.of(settings.seed, "samples")
    generator = seed.generator()
    states = np.array(jax.jit(jax.vmap(mdp.start))(jax.random.split(seed.key(), count)))
    near = generator.random(count) < NEAR_GOAL
    states[near] = mdp.goal ^ (generator.random(states[near].shape) < 1 / len(mdp.goal))
    actions = generator.integers(mdp.actions, size=count)

    def functions(state: jax.Array, action: jax.Array) -> tuple[jax.Array, ...]:
        return mdp.model(state, action), mdp.reward(state), mdp.value(state, mdp.horizon)

    following, rewards, values = jax.device_get(jax.jit(jax.vmap(functions))(states, actions))
    return Dataset(
        observations=states,
        actions=mdp.action_bits(actions),
        next_observations=following,
        episodes=np.arange(count),
        rewards=rewards,
        values=np.where(near, np.nan, values),
    )


FIGURES: dict[str, Callable[..., Any]] = {
    Approximation.figure: approximation_error,
    Separation.figure: circuit_separation,
}
