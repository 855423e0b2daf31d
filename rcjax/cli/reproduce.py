"""`rcjax reproduce`."""

from typing import Annotated

from typer import Argument

from rcjax.cli import options


def reproduce(
    figure: Annotated[str, Argument(help="cartpole-alpha, cartpole-capacity or walker-speed.")],
    *,
    seeds: options.Seeds = None,
    seed: options.Seed = 0,
    alphas: options.Alphas = None,
    preset: options.Preset = "standard",
    out: options.Out = None,
    memory: options.Memory = None,
    checkpoint_every: options.CheckpointEvery = None,
    as_json: options.Json = False,
) -> None:
    """Run a figure of the paper, with the audit and the known answer beside it.

    --preset paper has the paper's size; so has standard, for the cartpole figures.
    """
    from rcjax.results import folder

    place = out or folder.DefaultPath(figure)

    def run() -> object:
        from rcjax.relative.runs import Resources
        from rcjax.studies import figures

        resources = Resources.checked(place, memory, checkpoint_every)
        return figures.reproduce(
            figure,
            resources,
            seeds=seeds,
            seed=seed,
            alphas=options.parse_alphas(alphas),
            preset=preset,
        )

    options.run_and_answer(run, place, as_json)
