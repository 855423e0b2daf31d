"""Copies of the user's environment, from a function or from an object that is never touched."""

import atexit
import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from rcjax._errors import InputError, summarise
from rcjax.interop.gymnasium import contents
from rcjax.user_code import neighbours

Maker = Callable[[], gymnasium.Env]

_FUNCTION = "pass a function that makes it, with your changes, as in lambda: gymnasium.make(ID)"

# A copy of an object may hold the number of the user's own simulator, which closing it would end.
# Some libraries close as soon as they are dropped, so these are kept.
_never_closed: list[gymnasium.Env] = []


class Copies:
    def __init__(self, given: gymnasium.Env | Maker) -> None:
        self._made: list[gymnasium.Env] = []
        if callable(given):
            own = neighbours.current()
            self._make: Maker = functools.partial(own.call, given) if own else given
            self._made = [_made(self._make), _made(self._make)]
            if self._made[0].unwrapped is not self._made[1].unwrapped:
                self._kept = [*self._made]
                atexit.register(_close, self._kept)
                return
            given, self._made = self._made[0], []  # as `lambda: env` does
        # Of the environment as it is now, whatever the user does to it later.
        self._make, self._kept = functools.partial(_copy, _faithful(given)), _never_closed

    def __getitem__(self, index: int) -> gymnasium.Env:
        while len(self._made) <= index:
            self._made.append(self.fresh())
        return self._made[index]

    def fresh(self) -> gymnasium.Env:
        """One that has no index."""
        with _without_mujoco_warnings():
            self._kept.append(made := _made(self._make))
        return made


def _made(make: Maker) -> gymnasium.Env:
    try:
        made = make()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the environment could not be made ({summarise(error)})") from error
    if not isinstance(made, gymnasium.Env):
        raise InputError(f"it gave a {type(made).__name__}; return one gymnasium.Env")
    return made


def _copy(environment: gymnasium.Env) -> gymnasium.Env:
    """An `EzPickle` would be made anew from its arguments, without what was changed since."""
    remade = [each for each in contents.layers(environment) if isinstance(each, EzPickle)]
    memo: dict[int, Any] = {id(each): object.__new__(type(each)) for each in remade}
    for each in remade:
        vars(memo[id(each)]).update(copy.deepcopy(vars(each), memo))
    return copy.deepcopy(environment, memo)


def _faithful(environment: gymnasium.Env) -> gymnasium.Env:
    name = contents.label(environment.unwrapped)
    try:
        _never_closed.append(copied := _copy(environment))
    except Exception as error:
        raise InputError(
            f"this {name} cannot be copied ({summarise(error)}); {_FUNCTION}"
        ) from error
    found, originals = contents.parts(copied), {*map(id, contents.layers(environment))}
    if path := next((path for path, value in found if id(value) in originals), None):
        raise InputError(f"in a copy of this {name}, {path} is still the original; {_FUNCTION}")
    held = contents.parts(environment, without={id(value) for _, value in found})
    if path := next(_views(held), None):
        raise InputError(f"in a copy, {path} would not follow the array that it views; {_FUNCTION}")
    kept = contents.numbers(found)
    if lost := [path for path, text in contents.numbers(held).items() if kept.get(path) != text]:
        raise InputError(f"a copy of this {name} loses {lost[0]}; {_FUNCTION}")
    return copied


def _views(found: list[contents.Part]) -> Iterator[str]:
    """Arrays whose buffer is another part's, or a simulator's. Copying gives each its own."""
    owners: set[int] = set()
    bounds = tuple(f"{path}." for path, each in found if isinstance(each, gymnasium.Space))
    for path, array in found:
        if not isinstance(array, np.ndarray) or path.startswith(bounds):  # those never change
            continue
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) in owners or (array.flags.writeable and "Capsule" in str(type(array.base))):
            yield path
        owners.add(id(array))


def _close(made: list[gymnasium.Env]) -> None:
    for each in made:
        with contextlib.suppress(Exception):  # the first may have ended what the others share
            each.close()


def _without_mujoco_warnings() -> contextlib.AbstractContextManager[None]:
    """MuJoCo would repeat a model's warning for each of hundreds of copies."""
    if "mujoco" not in sys.modules:
        return contextlib.nullcontext()
    from rcjax.interop.mujoco_warnings import quiet

    return quiet
