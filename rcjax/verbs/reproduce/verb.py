"""`rcjax reproduce`: a figure of either paper."""

from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError, one_of
from rcjax.engine import runs
from rcjax.verbs.reproduce import command, figures, fit_figures


@_options.takes(command.Options)
def reproduce(figure: str, **options: Unpack[command.Options]) -> Any:
    run = runs.Run(options)
    given = {key: value for key, value in options.items() if value is not None}
    is_game = one_of("figure", figure, [*figures.FIGURES, *fit_figures.FIGURES]) in figures.FIGURES
    if is_game:
        unused = [*_options.declared(_options.Fits)]
    else:
        unused = ["alphas", *_options.declared(_options.Counts)]
    if key := next((key for key in unused if key in given), None):
        raise InputError(f"{figure} takes no --{key.replace('_', '-')}; leave it out")
    if is_game:
        return figures.reproduce(figure, run, **given)
    return fit_figures.FIGURES[figure](run, **given)
