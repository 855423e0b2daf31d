"""Does rcjax's map predict what Stable-Baselines3's policies do in Gymnasium?

    uv run benchmarks/prediction.py --out prediction

PPO is trained on each of 18 variants of CartPole-v1, played on all of them, and fine-tuned on a
sample. rcjax maps the same family, written in JAX, and sees none of those policies. It does so
twice: by default, and with solvers that learn from raw observations, as Stable-Baselines3's do.
"""

import argparse
import itertools
import json
import math
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from environments import python_for
from matplotlib.figure import Figure
from scipy.stats import bootstrap, spearmanr

import rcjax
from rcjax.results.report import plots

PEER = Path(__file__).with_name("peers") / "sb3_family.py"
USUAL = {"length": 0.5, "force_mag": 10.0, "masspole": 0.1, "masscart": 1.0, "gravity": 9.8}
# The pole's mass is the one that hardly matters.
FAMILIES = {
    "pole": {"length": (0.15, 0.5, 2.0), "force_mag": (3.0, 10.0, 40.0), "masspole": (0.02, 0.2)},
    "cart": {"masscart": (0.2, 1.0, 3.0), "gravity": (2.5, 9.8, 30.0), "masspole": (0.02, 0.2)},
}
HORIZON, SOLVED = 500, 0.99
# A small budget, since these episodes are long.
BUDGET = {"preset": "quick", "solvers": 4, "radii": (0.06, 0.25, 1.0), "iterations": 8}
SEEDS, TUNED_PER_RUN, CHOSEN = 4, 1, 3
PANELS = {
    "zero_shot, raw": "zero-shot gap, raw observations",
    "zero_shot, default": "zero-shot gap, by default",
    "parameters": "distance between parameters",
}


def reset(key: jax.Array, params: dict) -> tuple:
    state = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)
    return state, state


def step(key: jax.Array, state: jax.Array, action: jax.Array, params: dict) -> tuple:
    _, velocity, angle, spin = state
    sin, cos, arm = jnp.sin(angle), jnp.cos(angle), params["length"]
    mass = params["masscart"] + params["masspole"]
    share = params["masspole"] / mass
    push = (2 * action - 1) * params["force_mag"] / mass + share * arm * spin**2 * sin
    angular = (params["gravity"] * sin - push * cos) / (arm * (4 / 3 - share * cos**2))
    state += 0.02 * jnp.stack([velocity, push - share * arm * angular * cos, spin, angular])
    return state, state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))


def twin(attributes: dict) -> rcjax.Task:
    return rcjax.Task(
        reset=reset,
        step=step,
        params=USUAL | attributes,
        observation_space=rcjax.Box(np.full(4, -np.inf), np.inf),
        action_space=rcjax.Discrete(2),
        horizon=HORIZON,
        threshold=HORIZON,
        name=",".join(f"{key}={value:g}" for key, value in attributes.items()),
    )


def truth(family: list[dict], path: Path) -> dict:
    """Kept at `path`, since it takes longest."""
    if not path.exists():
        generator, runs = np.random.default_rng(0), []
        for source in [*range(len(family))] * SEEDS:
            others = [target for target in range(len(family)) if target != source]
            tune = generator.choice(others, TUNED_PER_RUN, replace=False).tolist()
            runs.append({"source": source, "seed": len(runs), "tune": tune})
        job = json.dumps({"tasks": family, "horizon": HORIZON, "runs": runs})
        printed = subprocess.check_output([python_for(PEER), PEER], input=job, text=True)
        answer = json.loads(printed.splitlines()[-1])
        path.write_text(json.dumps({"runs": runs, **answer}))
    return json.loads(path.read_bytes())


def real_gaps(family: list[dict], peer: dict) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the runs that solve their source, and which those are."""
    scores, sources = np.array(peer["returns"]) / HORIZON, [run["source"] for run in peer["runs"]]
    solves = scores[range(len(sources)), sources] >= SOLVED - 0.01  # on episodes that it never met
    columns = [scores[solves & np.equal(sources, source)] for source in range(len(family))]
    means = [each.mean(0) if len(each) else np.full(len(family), np.nan) for each in columns]
    return 1 - np.array(means).T, solves


def parameter_distance(family: list[dict]) -> np.ndarray:
    """Between logarithms, each scaled to its range."""
    logs = np.log([[*task.values()] for task in family])
    scaled = logs / np.ptp(logs, axis=0)
    return np.linalg.norm(scaled[:, None] - scaled, axis=2)


def correlation(one: np.ndarray, other: np.ndarray) -> str:
    def rho(a: np.ndarray, b: np.ndarray) -> float:
        return spearmanr(a, b).statistic

    ends = bootstrap((one, other), rho, paired=True, n_resamples=500, method="percentile", rng=0)
    return "{:.2f} ({:.2f} to {:.2f})".format(rho(one, other), *ends.confidence_interval)


def draw(real: np.ndarray, predictors: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    panels = figure.subplots(ncols=len(PANELS), sharey=True)
    for axes, (name, label) in zip(panels, PANELS.items(), strict=True):
        axes.set_xlabel(label)
        axes.scatter(predictors[name], real, 12, plots.AUDIT, alpha=0.4)
        axes.set_title(f"Spearman {spearmanr(predictors[name], real).statistic:.2f}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("gap of Stable-Baselines3's policies")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for both sides' results")
    parser.add_argument("--family", choices=FAMILIES, default="pole")
    parser.add_argument("--seed", type=int, default=0, help="of rcjax's side")
    given = parser.parse_args()
    place, varied = given.out / given.family, FAMILIES[given.family]
    family = [dict(zip(varied, each, strict=True)) for each in itertools.product(*varied.values())]
    place.mkdir(parents=True, exist_ok=True)
    peer = truth(family, place / "peer.json")
    tasks, options = [*map(twin, family)], {**BUDGET, "choose": CHOSEN, "seed": given.seed}
    maps = {
        name: rcjax.distance(
            tasks, **options, raw_observations=raw, out=place / f"{name}-{given.seed}"
        )
        for name, raw in (("default", False), ("raw", True))
    }
    real, solves = real_gaps(family, peer)
    print(f"{solves.sum()} of {len(solves)} runs of Stable-Baselines3 solve their source.")
    for name, found in maps.items():
        print(f"{name}:", *(row for row in str(found).splitlines() if row[:3] in ("Of ", "No ")))

    halves = [
        real_gaps(family, {key: peer[key][part] for key in ("runs", "returns")})[0]
        for part in (slice(len(solves) // 2), slice(len(solves) // 2, None))
    ]
    both = ~np.eye(len(family), dtype=bool) & np.isfinite(sum(halves))
    print(f"Half of its seeds agree with the others at {correlation(*(h[both] for h in halves))}.")

    predictors = {
        f"{key}, {name}": getattr(found, key)
        for name, found in maps.items()
        for key in ("zero_shot", "distance")
    } | {"parameters": parameter_distance(family)}
    pairs = ~np.eye(len(family), dtype=bool) & np.isfinite(real + sum(predictors.values()))
    tuned = np.array(
        [
            (target, run["source"], steps)
            for run, each, good in zip(peer["runs"], peer["tuning_steps"], solves, strict=True)
            for target, steps in zip(run["tune"], each, strict=True)
            if good and pairs[target, run["source"]]
        ]
    )
    needed = tuned[tuned[:, 2] > 0]
    print(
        f"| Predictor | Gaps of {pairs.sum()} pairs | Steps of {len(tuned)} fine-tunings | "
        f"Of the {len(needed)} that needed any |\n|---|---|---|---|"
    )
    for name, matrix in predictors.items():
        steps = [
            correlation(matrix[rows[:, 0], rows[:, 1]], rows[:, 2]) for rows in (tuned, needed)
        ]
        print(f"| {name} | {correlation(matrix[pairs], real[pairs])} | {' | '.join(steps)} |")
    print(
        f"{(tuned[:, 2] == tuned[:, 2].max()).sum()} fine-tunings took {tuned[:, 2].max():,} steps."
    )

    scores = np.nan_to_num(1 - real)
    sets = itertools.combinations(range(len(family)), CHOSEN)
    every = [scores[:, each].max(1).mean() for each in sets]
    print(f"The best three cover {max(every):.3f}, and three at random {np.mean(every):.3f}.")
    for name, found in maps.items():
        print(f"{name}: {found.chosen} really cover {scores[:, found.chosen].max(1).mean():.3f}.")
    shown = {name: matrix[pairs] for name, matrix in predictors.items()}
    draw(real[pairs], shown).savefig(place / f"prediction-{given.seed}.png", dpi=120)


if __name__ == "__main__":
    main()
