"""The ladder of function spaces on which a task is classified."""

import itertools
from collections.abc import Iterable

import jax

from rcjax._errors import InputError
from rcjax.core.networks import function_spaces
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron, holds
from rcjax.core.networks.memory import GRU, History
from rcjax.core.seeds import Seed
from rcjax.estimate import ladder
from rcjax.estimate.experts.one_space import FEW_UNITS
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.smallest import CONSTANT, NARROW, Space

WITH_MEMORY = (History((), steps=4), GRU((32,)))


def parsed(given: str | Iterable[str]) -> list[Space]:
    given = given.split(",") if isinstance(given, str) else given
    names = [*given] if isinstance(given, Iterable) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InputError("a ladder is a list of names; give a flax module as policy_space")
    names = [name.strip().lower() for name in names if name.strip()]
    if not 1 <= len(names) <= ladder.MAX_RUNGS:
        raise InputError(
            f"a ladder has 1 to {ladder.MAX_RUNGS} function spaces, as in affine,mlp:2,gru:32"
        )
    spaces = [*map(_space, names)]
    for (name, lower), (later, upper) in itertools.combinations(zip(names, spaces, strict=True), 2):
        if isinstance(upper, str) or (not isinstance(lower, str) and holds(lower, upper)):
            raise InputError(
                f"the ladder has {later} after {name}; list each function space once, from the "
                "smallest to the largest"
            )
    return spaces


def default(profile: TaskProfile) -> list[Space]:
    """By their numbers of weights, and those with memory last. The experts' own is among them."""
    seen, actions, effort = profile.unscaled.observations, profile.unscaled.actions, profile.effort
    wide = Perceptron((FEW_UNITS,)), Perceptron(effort.hidden), effort.policy_space
    every = [each for each in (*NARROW, *wide, *WITH_MEMORY) if not isinstance(each, str)]
    spaces = dict.fromkeys(function_spaces.fitted(each, seen, actions) for each in every)

    def size(space: FunctionSpace) -> tuple[bool, int]:
        weights = jax.tree.leaves(space.init(Seed.of(), seen.size, actions.size))
        return function_spaces.memory_size(space, seen) > 0, sum(each.size for each in weights)

    return [CONSTANT, *sorted(spaces, key=size)]


def _space(name: str) -> Space:
    if name == CONSTANT:
        return name
    try:
        return function_spaces.policy_space(name) or name
    except InputError as error:
        if name.startswith(("mlp", "gru")) or "+" in name:
            raise
        raise InputError(
            f"a ladder of policies cannot have {name!r}; use constant, affine, hidden widths such "
            "as mlp:2, or affine+history:4 and gru:32 for memory"
        ) from error
