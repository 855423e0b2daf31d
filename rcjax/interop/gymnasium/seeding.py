"""Episodes that follow from their seed, in an environment that draws from other generators."""

import random
import threading
from collections.abc import Callable, Iterable
from typing import Any, Literal

import gymnasium
import numpy as np

from rcjax.interop.gymnasium import contents

# NumPy's global generator keeps every second normal draw aside. To hand that on to the next step
# takes ten times a light step, so it is done only where the environment's own numbers depend on it.
Seeding = Literal["quick", "exact"]

_NUMPY: Any = np.random  # for its global generator
_turn = threading.RLock()


def shared(first: gymnasium.Env, second: gymnasium.Env) -> dict[int, Any]:
    """What two copies can both reach, by its `id`."""
    for each in (first, second):
        _warm(each)
    other = {id(part): part for _, part in contents.parts(second)}
    return {id(part): part for _, part in contents.parts(first) if id(part) in other}


def generators(parts: Iterable[Any]) -> list[Any]:
    """Without NumPy's global one."""
    numpys = _NUMPY.normal.__self__
    return [each for each in parts if isinstance(each, contents.GENERATORS) and each is not numpys]


def has_others(environment: gymnasium.Env) -> bool:
    """Whether it keeps a generator other than Gymnasium's from one episode to the next."""
    before = generators(
        part for path, part in contents.parts(environment) if not path.endswith("._np_random")
    )
    environment.reset(seed=0)
    return bool(before) and any(
        part is each for _, part in contents.parts(environment) for each in before
    )


class Seeded(gymnasium.Wrapper):
    """A reset seeds each generator that the environment can reach.

    One that other copies or the user can reach too is this copy's only while it resets or steps.
    """

    def __init__(
        self, environment: gymnasium.Env, seeding: Seeding, shared: dict[int, Any]
    ) -> None:
        super().__init__(environment)
        self._exact, self._numpys = seeding == "exact", np.random.MT19937(0)
        self._aside: Any = np.random.RandomState(self._numpys).get_state() if self._exact else None
        self._shared = generators(shared.values())
        self._states = {each: _state(each) for each in self._shared}
        self._lent(_warm, environment)
        self._own = generators(part for _, part in contents.parts(environment, shared))

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        def reset() -> Any:
            # Other numbers than the seed's own, which the environment may use as well.
            _NUMPY.seed(seed ^ 0x9E3779B9)
            for index, each in enumerate(self._shared + self._own):
                _seed(each, seed + (index + 1 << 32))
            return self.env.reset(seed=seed)

        return self._lent(reset)

    def step(self, action: Any) -> Any:
        return self._lent(self.env.step, action)

    def _lent(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with _turn:
            users = _NUMPY.get_bit_generator()
            _NUMPY.set_bit_generator(self._numpys)
            if self._exact:
                _NUMPY.set_state(self._aside)
            self._exchange()
            try:
                return function(*arguments)
            finally:
                self._exchange()
                self._aside = _NUMPY.get_state() if self._exact else None
                _NUMPY.set_bit_generator(users)

    def _exchange(self) -> None:
        for generator, state in self._states.items():
            self._states[generator] = _state(generator)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif isinstance(generator, random.Random):
                generator.setstate(state)
            else:
                generator.set_state(state)


def _warm(environment: gymnasium.Env) -> None:
    """Generators may be made on first use."""
    environment.reset(seed=0)
    for layer in contents.layers(environment):
        _ = layer.np_random, layer.action_space.np_random, layer.observation_space.np_random


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed if isinstance(generator, random.Random) else divmod(seed, 2**32))
