"""An observation in the shape that a network takes, which may order its axes otherwise."""

import math

import numpy as np

from rcjax._errors import InputError


def places(observed: tuple[int, ...], wanted: tuple[int, ...]) -> np.ndarray:
    """For each entry of the wanted shape, its place in the flattened observation.

    Neighbouring axes may be joined or split. Or the channels move from last to first, or back.
    """
    found = np.arange(math.prod(observed)).reshape(observed).squeeze()
    own = tuple(size for size in wanted if size != 1)
    ends = [{*np.cumprod(shape)} for shape in (found.shape, own)]
    if ends[0] <= ends[1] or ends[1] <= ends[0]:
        return found.reshape(wanted)
    for moved in (np.moveaxis(found, -1, 0), np.moveaxis(found, 0, -1)):
        if moved.shape == own:
            return moved.reshape(wanted)
    raise InputError(
        f"it takes shape {wanted}, and the task's observations have shape {observed}, so the order "
        "of their entries is unclear; make the two shapes alike"
    )
