"""One-step tasks whose limits are known. Each keeps its options in another way."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from rcjax import Box, Task

LINE = Box([-np.inf], [np.inf])


def _reset(key, params):
    x = jax.random.uniform(key, (1,), minval=-1.0, maxval=1.0)
    return x, x


def _task(reward, params=None, **fields):
    def step(key, x, action, params):
        return x, x, reward(x[0], action[0], params), True

    spaces = {"observation_space": LINE, "action_space": LINE}
    return Task(reset=_reset, step=step, params=params or {}, horizon=1, **spaces | fields)


def _miss(x, action, params):
    return 1 - jnp.abs(params["gain"] * action - x * params["scale"]) * 2


def echo(gain=1.0, scale=1.0, threshold=0.8):
    """Acting k·x returns 1 - |gain·k - scale|, since E|x| is a half."""
    return _task(_miss, {"gain": float(gain), "scale": float(scale)}, threshold=threshold)


def closed(gain=1.0, scale=1.0):
    """The same, with its options in a closure."""
    return _task(lambda x, a, _: _miss(x, a, {"gain": gain, "scale": scale}), threshold=0.8)


@dataclasses.dataclass
class _Options:
    gain: float
    scale: float


def held(gain=1.0, scale=1.0):
    """An object holds its options, and only their ratio counts."""
    options = _Options(gain, scale)
    return _task(
        lambda x, a, _: _miss(x, a, {"gain": options.gain / options.scale, "scale": 1}),
        threshold=0.8,
    )


_KEPT = {}


def through_a_global(gain=1.0):
    _KEPT["gain"] = float(gain)
    return _task(lambda x, a, _: _KEPT["gain"] + 0 * a)


def offset(origin=1e8):
    return _task(lambda x, a, _: (origin - 1e8) + 0 * a)


def counted(count: int = 1):
    return _task(lambda x, a, params: params["count"] + 0 * a, {"count": count})


def typed(gain=1.0):
    """It takes a traced option for a missing one."""
    return closed(gain if isinstance(gain, float) else 1.0)


def boxed(spread=1.0):
    def reset(key, params):
        return (spread * _reset(key, params)[0],) * 2

    return dataclasses.replace(echo(), reset=reset, observation_space=Box([-2], [2]))


def notched(gain=1.0):
    """Python decides, and only inside the range."""
    broken = 1.2 < gain < 1.4
    return _task(lambda x, a, _: 1.0 - broken + 0 * a, threshold=0.8)


def rooted(gain=1.0):
    """It diverges below 0."""
    return _task(lambda x, a, p: 1 + 0 * jnp.sqrt(p["gain"]), {"gain": gain}, threshold=0.8)


def exact(seen):
    return seen


def strong(seen):
    return 1.1 * seen


def idle(seen):
    return 0 * seen


def paid(rate=1.0, fee=0.0):
    """The options move the return of `exact` and its threshold alike."""
    threshold = 0.9 * rate - fee
    reward = lambda x, a, p: p["rate"] * (1 - abs(a - x)) - p["fee"]  # noqa: E731
    return _task(reward, {"rate": float(rate), "fee": float(fee)}, threshold=threshold)


def padded(gain=1.0, unused=0.0, policy=0.0, error=0.0):
    """`unused` reaches nothing, `policy` only what is seen, and `error` acts only beside `gain`."""
    params = {"gain": gain, "unused": unused, "policy": policy, "error": error}

    def step(key, x, action, p):
        reward = 1 - abs(p["gain"] - 1) * (1 + p["error"]) + 0 * action[0]
        return x, x + p["policy"], reward, False

    spaces = {"observation_space": LINE, "action_space": LINE}
    return Task(reset=_reset, step=step, params=params, horizon=2, threshold=1.2345678, **spaces)
