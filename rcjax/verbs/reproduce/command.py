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
    "Reproduce a figure from one of the two papers.\n\nThe published result is shown beside the "
    "new one. --preset paper runs a figure at the paper's size, and so does the standard preset "
    "for the cartpole figures. --depths, --widths, --value and --agent-steps apply only to "
    "approximation-error.",
    {"figure": f"The figure to reproduce: one of {_FIGURES}."},
    Options,
    lambda figure: (figure,),
)
