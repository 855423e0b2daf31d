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
    as_json: options.Json = False,
) -> None:
    """Run a figure of the paper, with the audit and the known answer beside it.

    --preset paper has the paper's size; so has standard, for the cartpole figures.
    """
    from rcjax.results import folder

    out = out or folder.default_path(figure)
    with options.computing():
        from rcjax.studies import figures

        result = figures.reproduce(
            figure, out, seeds=seeds, seed=seed, alphas=options.parse_alphas(alphas), preset=preset
        )
    options.answer(as_json, {**result.to_dict(), "out": str(out)}, f"{result}\nSaved in {out}")
