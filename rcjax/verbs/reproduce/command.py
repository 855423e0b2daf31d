"""The options of `reproduce`, and its command."""

from rcjax._options import Fits, Grid, Training
from rcjax.verbs.command import Command

_FIGURES = (
    "cartpole-alpha, cartpole-capacity, walker-speed, approximation-error, circuit-separation"
)


class Options(Grid, Fits, Training, total=False):
    pass


COMMAND = Command(
    "reproduce",
    "Run a figure of either paper, with what was published beside it.\n\n--preset paper has "
    "the paper's size; so has standard, for the cartpole figures. --depths, --widths, --value "
    "and --agent-steps are for approximation-error.",
    {"figure": f"One of {_FIGURES}."},
    Options,
    lambda figure: (figure,),
)
