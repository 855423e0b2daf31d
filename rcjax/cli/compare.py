"""`rcjax compare`."""

from typing import Annotated

from typer import Argument, Option

import rcjax
from rcjax.cli import options

TASK_HELP = "A built-in name, file.py:function or file.json, then any ,key=value options."
SPACE_HELP = "identity, affine, hidden widths such as mlp:32x32, or any between discrete sets."


def compare(
    task1: Annotated[str, Argument(help=TASK_HELP)],
    task2: Annotated[str, Argument(help="The task whose policies are wrapped, named likewise.")],
    *,
    encoder: Annotated[str | None, Option(metavar="SPACE", help=f"H: {SPACE_HELP}")] = None,
    decoder: Annotated[str | None, Option(metavar="SPACE", help=f"G: {SPACE_HELP}")] = None,
    seeds: options.Seeds = None,
    seed: options.Seed = 0,
    alphas: options.Alphas = None,
    method: Annotated[
        str, Option(metavar="audited|paper", help="paper is the paper's algorithm as printed.")
    ] = "audited",
    learner: Annotated[
        str | None,
        Option(metavar="pg|ppo|sac", help="The game's loss: ppo, or the paper's with its method."),
    ] = None,
    preset: options.Preset = "standard",
    tolerance: options.Tolerance = 0.01,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Estimate C, the complexity of TASK1 relative to TASK2.

    C is 0 if every policy that solves TASK2 can be wrapped in an encoder and a decoder to solve
    TASK1, and otherwise says by how much that fails, up to 1.
    """
    from rcjax.results import folder

    out = out or folder.default_path(task1, "vs", task2)
    folder.check_free(out)
    with options.computing():
        result = rcjax.compare(
            task1,
            task2,
            encoder=encoder,
            decoder=decoder,
            seeds=seeds,
            seed=seed,
            alphas=options.parse_alphas(alphas),
            method=method,
            learner=learner,
            preset=preset,
            tolerance=tolerance,
        )
    # The answer is given even if the disk then refuses the run.
    text = f"{result}\nReport: {out / folder.REPORT}"
    try:
        result.save(out)
    finally:
        options.answer(as_json, {**result.to_dict(), "out": str(out)}, text)
