"""How much work each preset spends on one task alone."""

import dataclasses

from rcjax.learning.learner import Learner
from rcjax.learning.policy_gradient import PPO


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How experts are trained. It does not depend on the game's number of seeds.

    Attributes:
        calibration: experts that are to set the threshold train this many times as long, since
            nothing else says when they are good enough.
        restrictions: the most sets of actions to which restricted experts are confined.
        constants: how many constant actions each round of the search in a Box tries.
    """

    seeds: int = 8
    iterations: int = 100
    calibration: int = 4
    checkpoints: int = 6
    hidden: tuple[int, ...] = (32, 32)
    learner: Learner = dataclasses.field(default_factory=PPO)
    episodes: int = 1024
    restrictions: int = 24
    constants: int = 32


RECIPES = {
    "quick": Recipe(iterations=60, episodes=256),
    "standard": Recipe(),
    "paper": Recipe(iterations=300),
}

_COSTLY = Recipe(
    seeds=4,
    iterations=300,
    calibration=1,
    checkpoints=4,
    hidden=(64, 64, 64),
    learner=PPO(environments=64, steps=64, epochs=4, minibatches=8, rate=1.5e-3),
    episodes=256,
    restrictions=2,
    constants=8,
)
COSTLY_RECIPES = {
    "quick": dataclasses.replace(_COSTLY, seeds=2, iterations=200, restrictions=1),
    "standard": _COSTLY,
    "paper": dataclasses.replace(
        _COSTLY, seeds=8, iterations=1000, episodes=1024, restrictions=24, constants=32
    ),
}
