"""How long an environment's episodes can be, counted in its outermost steps."""

import copy
import functools
import itertools
import math
import time
from typing import Any, NamedTuple

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rcjax._errors import InputError
from rcjax.interop.gymnasium import contents, spaces

DEFAULT_HORIZON = 1000
# An episode that lasts this long is taken to have no end.
ENDLESS = 20_000
SEARCH_SECONDS, SEARCH_EPISODES, PACE_STEPS = 5.0, 8, 32
CURE = "wrap it in gymnasium.wrappers.TimeLimit, or give the task a horizon"


class Limit(NamedTuple):
    """A task's horizon.

    Attributes:
        inferred: whether an episode that outlasts it shows it to be wrong.
        lifted: the places, among its layers, of the time limits that the horizon replaces.
    """

    horizon: int
    inferred: bool = False
    lifted: tuple[int, ...] = ()

    def applied(self, environment: gymnasium.Env) -> gymnasium.Env:
        for place in self.lifted:
            contents.layers(environment)[place]._max_episode_steps = self.horizon
        return environment


def bare(environment: Any) -> gymnasium.Env:
    """A pool keeps the order and the time itself, and each wrapper costs a tenth of a step."""
    while type(environment) in (OrderEnforcing, PassiveEnvChecker, TimeLimit):
        environment = environment.env
    return environment


def limit(environment: gymnasium.Env, horizon: int | None) -> Limit:
    layers, paces = contents.layers(environment), _paces(environment)
    steps = {at: math.ceil(layers[at]._max_episode_steps / pace) for at, pace in paces.items()}
    if horizon:
        lifted = tuple(place for place in paces if paces[place] == 1 and steps[place] < horizon)
        return Limit(horizon, lifted=lifted)
    if steps:
        place = min(steps, key=steps.__getitem__)
        return Limit(steps[place], inferred=layers[place] in contents.layers(bare(environment)))
    if environment.spec and environment.spec.max_episode_steps:
        return Limit(environment.spec.max_episode_steps, inferred=True)
    return _searched(environment)


def _paces(environment: gymnasium.Env) -> dict[int, int]:
    """The fewest steps that each time limit counts in one of the task's: frames may be skipped."""
    counts = {"_max_episode_steps", "_elapsed_steps"}
    layers = enumerate(contents.layers(environment)[:-1])
    limits = {place: layer for place, layer in layers if counts <= vars(layer).keys()}
    if not limits:
        return {}
    paces: dict[int, list[int]] = {place: [] for place in limits}
    environment.reset(seed=0)
    for action in spaces.random_actions(environment.action_space, 0, PACE_STEPS)[1]:
        before = {place: layer._elapsed_steps for place, layer in limits.items()}
        if any(environment.step(action)[2:4]):
            break
        for place, layer in limits.items():
            paces[place].append(layer._elapsed_steps - before[place])
    return {place: pace for place in limits if (pace := min(paces[place], default=1)) > 0}


def _searched(environment: gymnasium.Env) -> Limit:
    """By playing it, since it may count its steps itself.

    Every second episode repeats one action, so that it seldom ends early by reaching a goal.
    """
    lengths: list[int] = []
    truncated: list[int] = []
    deadline = time.monotonic() + SEARCH_SECONDS
    for seed in range(SEARCH_EPISODES):
        environment.reset(seed=seed)
        draw = functools.partial(spaces.random_actions, environment.action_space, count=64)
        actions = (each for part in range(ENDLESS) for each in draw(seed * ENDLESS + part)[1])
        constant = map(copy.deepcopy, itertools.repeat(next(actions)))
        for length, action in enumerate(actions if seed % 2 else constant, 1):
            _, _, ended, cut, _ = environment.step(action)
            if ended or cut:
                break
            if length == ENDLESS:
                return Limit(DEFAULT_HORIZON)
            if length > DEFAULT_HORIZON and time.monotonic() > deadline:
                raise InputError(f"it has no time limit, and goes on past {length:,} steps; {CURE}")
        lengths.append(length)
        if cut:
            truncated.append(length)
        if len(lengths) > 1 and (sum(lengths) > 2 * DEFAULT_HORIZON or time.monotonic() > deadline):
            break
    if len(truncated) > 1 and min(truncated) == max(lengths):
        return Limit(max(lengths), inferred=True)
    return Limit(DEFAULT_HORIZON * math.ceil(2 * max(lengths) / DEFAULT_HORIZON), inferred=True)
