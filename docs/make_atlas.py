"""Renews the atlas: its runs in docs/atlas, the tables and figures of atlas.md, and its notebook.

    uv run docs/make_atlas.py                  # everything
    uv run docs/make_atlas.py hopper order     # these runs, and then the page and the notebook
    uv run docs/make_atlas.py page             # the page and the notebook alone

The work is kept in runs/atlas, so the same command resumes it. Remove that folder to start anew.
"""

import collections
import dataclasses
import itertools
import re
import shutil
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import rcjax
from rcjax.results import wording
from rcjax.results.folder import slug
from rcjax.results.report import plots

DOCS = Path(__file__).parent
STORED, WORK = DOCS / "atlas", DOCS.parent / "runs" / "atlas"
PAGE, NOTEBOOK = DOCS / "atlas.md", DOCS.parent / "notebooks" / "an-atlas-of-tasks.ipynb"

ORDERED = [
    "cartpole-down",
    "cartpole-up",
    "mountain-car,force=0.003",
    "mountain-car",
    "pendulum,max_torque=12",
    "pendulum",
]
ROBOTS = ["inverted-pendulum", "half-cheetah", "hopper", "walker2d", "ant"]
CLASSIFIED = [*ORDERED, "acrobot", "grasp", "cartpole-up,obs.hide=1+3", *ROBOTS]
# The walking robots cost the most, so they get short episodes, short training and a short ladder.
HORIZONS = {"hopper": 250, "walker2d": 250, "half-cheetah": 125, "ant": 125}
EXPERT_STEPS = 200_000
# It ends in the experts' function space. The hopper's ends sooner, as an affine policy solves it.
LADDER, HOPPER_LADDER = "constant,affine,mlp:4,mlp:64x64x64", "constant,affine"


def task(name: str) -> rcjax.Task:
    whole = rcjax.make_task(name)
    if steps := HORIZONS.get(name):
        return dataclasses.replace(whole, horizon=steps, name=f"{name} for {steps} steps")
    return whole


def run(name: str) -> None:
    work, stored = WORK / slug(name), STORED / slug(name)
    if name == "order":
        rcjax.order(ORDERED, encoder="affine", decoder="affine", seeds=1, preset="quick", out=work)
        document = "order.json"
    else:
        episodes = 32 if name in ROBOTS else None
        ladder = HOPPER_LADDER if name == "hopper" else LADDER
        budget = {"expert_steps": EXPERT_STEPS, "ladder": ladder} if name in HORIZONS else {}
        rcjax.classify(task(name), preset="quick", episodes=episodes, out=work, **budget)
        document = "classification.json"
    stored.mkdir(parents=True, exist_ok=True)
    for file in work / document, *work.glob("*.npz"):
        shutil.copy(file, stored)


def stored_names() -> list[str]:
    return [name for name in CLASSIFIED if (STORED / slug(name)).exists()]


def classifications() -> list[rcjax.Classification]:
    return [rcjax.load(STORED / slug(name)) for name in stored_names()]


def classes() -> wording.Table:
    rows = [["Task", "Smallest solver", "Actions", "Return", "Threshold", "Best that fails"]]
    for result in classifications():
        [found] = result.tasks
        solver = next((rung for rung in found["ladder"] if rung["solves"]), None)
        failing = [x for x in found["ladder"] if not x["solves"] and x["score"] is not None]
        best = max(failing, key=lambda rung: rung["score"], default=None)
        rows.append(
            [
                f"`{found['name']}`",
                f"`{solver['space']}`" if solver else "none found",
                f"{found['actions']} of {found['all_actions']}" if solver else "–",
                f"{solver['return']:,.4g}" if solver else "–",
                threshold(result),
                f"`{best['space']}`, {wording.share(best['score'])}" if best else "–",
            ]
        )
    missing = [name for name in CLASSIFIED if name not in stored_names()]
    return rows + [[f"`{name}`", "not run", *["–"] * 4] for name in missing]


def threshold(result: rcjax.Classification) -> str:
    [found] = result.tasks
    if found["threshold"] is None:
        return "none"
    source = "given" if found["threshold_source"] == "given" else "measured"
    is_weak = any("still improving" in note for note in result.notes)
    return f"{found['threshold']:,.4g}, {source}{' †' * is_weak}"


def verdicts() -> wording.Table:
    order = rcjax.load(STORED / "order")
    counts = collections.Counter(
        wording.qualified({**order.pairs[row][column], "verdict": order.verdicts[row][column]})
        for row, column in itertools.permutations(range(len(order.tasks)), 2)
    )
    return [["Verdict", "Pairs"], *([verdict, str(n)] for verdict, n in sorted(counts.items()))]


def page() -> str:
    """The page as it is, with each table anew after the comment that names it."""
    text = PAGE.read_text("utf-8")
    for table in classes, verdicts:
        header, *rows = (f"| {' | '.join(row)} |\n" for row in table())
        rule = "|---" * header.count(" |") + "|\n"
        mark = f"<!-- {table.__name__} -->\n\n"
        text = re.sub(rf"{mark}(\|.*\n)*", "".join([mark, header, rule, *rows]), text)
    return text


def publish() -> None:
    PAGE.write_text(page(), "utf-8")
    results = classifications()
    together = dataclasses.replace(results[0], tasks=[each.tasks[0] for each in results])
    for name, result in ("ladders", together), ("order", rcjax.load(STORED / "order")):
        (DOCS / "figures" / f"atlas-{name}.png").write_bytes(plots.png(result.plot()))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    where = {"metadata": {"path": NOTEBOOK.parent}}
    nbformat.write(
        NotebookClient(notebook, record_timing=False, resources=where).execute(), NOTEBOOK
    )


if __name__ == "__main__":
    known = [*CLASSIFIED, "order"]
    names = [name for name in sys.argv[1:] or known if name != "page"]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"The atlas has no run {unknown[0]}; choose from: page {' '.join(known)}")
    for name in names:
        run(name)
    publish()
