"""A live model of Stable-Baselines3: what its wrappers hold, and a check against its `predict`."""

import copy
import functools
import io
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from numpy.lib.stride_tricks import sliding_window_view

from rcjax._errors import InputError, summarise
from rcjax.core import backend
from rcjax.core.networks.recurrent import Recurrent
from rcjax.core.spaces import Box, Discrete, Space
from rcjax.interop import axes, samples
from rcjax.interop.gymnasium.spaces import choices
from rcjax.interop.stable_baselines import file, layers, policy
from rcjax.interop.stable_baselines.file import Entries, Saved
from rcjax.interop.stable_baselines.policy import Window
from rcjax.interop.statistics import Moments

TOLERANCE = 1e-3
_WATCHING = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")
_CHANGING = ("VecNormalize", "VecFrameStack", "VecTransposeImage")


class Model:
    """`moments` and `stack` are as `policy.network` takes them."""

    def __init__(self, model: Any) -> None:
        model.save(archive := io.BytesIO())
        self._model, self._wrappers = model, [*_wrappers(model.get_env())][::-1]
        self.saved: Saved = file.read(archive)
        self.stack = math.prod(each.stacked_obs.n_stack for each in self._of("VecFrameStack"))
        # A trained model loses its last observation when it is given another environment.
        is_at_home = model._last_obs is not None or not model.num_timesteps
        is_known = is_at_home and model.get_env() is not None
        self.moments: dict[str, Moments] | None = {} if is_known else None
        for wrapper in self._of("VecNormalize"):
            self.moments = (self.moments or {}) | {
                key: Moments(each.mean, np.sqrt(each.var + wrapper.epsilon), wrapper.clip_obs)
                for key, each in (_entries(wrapper.obs_rms) if wrapper.norm_obs else {}).items()
            }

    def compare(self, window: Window, function: Callable, space: Space) -> None:
        """Two episodes of sample frames go through the model's own wrappers, and its `predict`."""
        inner = self._wrappers[0].venv if self._wrappers else self._model
        parts = _entries(getattr(inner.observation_space, "spaces", inner.observation_space))
        frames = {key: self._samples(key, part) for key, part in parts.items()}
        flat = np.hstack(
            [_flat(parts[key], frames[key], window.frame[key]) for key in window.frame]
        )
        # In a stack, a frame of zeros would be taken for padding.
        rows = np.flatnonzero(flat.any(1) | (len(window.places) == 1))
        episodes = rows[: len(rows) // 2 * 2].reshape(2, -1)
        try:
            wanted = np.array([*self._predicted(frames, episodes)])
        except Exception as error:
            raise InputError(
                f"its own predict fails ({summarise(error)}); pass a model that runs"
            ) from error

        padded = np.pad(flat[episodes], [(0, 0), (len(window.places) - 1, 0), (0, 0)])
        windows = sliding_window_view(padded, len(window.places), 1).swapaxes(2, 3)
        seen = windows.reshape(*episodes.shape, -1)[..., np.argsort(window.places, None)]
        if isinstance(space, Discrete):
            seen = seen.argmax(-1) + space.start
        with backend.numerics():
            play = functools.partial(_played, function)
            found = jax.jit(jax.vmap(play))(seen.reshape(*episodes.shape, *space.shape))
        if not self._agree(np.concatenate(found), wanted.reshape(len(wanted), -1)):
            cause = "rcjax reads it to act otherwise than its own predict does"
            raise layers.unreadable(self.saved, cause)

    def _of(self, kind: str) -> list[Any]:
        return [each for each in self._wrappers if _kind(each) == kind]

    def _samples(self, key: str, space: spaces.Space) -> np.ndarray:
        """Like those of its training, since most others would be clipped."""
        if not isinstance(space, spaces.Box):
            (own := copy.deepcopy(space)).seed(0)
            return np.array([own.sample() for _ in range(samples.COUNT)])
        moments = (self.moments or {}).get(key)
        scale = moments[:2] if moments and moments.mean.shape == space.shape else ()
        return samples.observations(Box(space.low, space.high), *scale).astype(space.dtype)

    def _predicted(self, frames: Entries, episodes: np.ndarray) -> Iterator[np.ndarray]:
        """Stacks are copied, so that the user's wrappers are left as they were."""
        stacks = {id(each): copy.deepcopy(each.stacked_obs) for each in self._of("VecFrameStack")}
        count = self._model.get_env().num_envs if self._wrappers else 1
        state = None
        for step in episodes.ravel():
            starts = np.full(count, step in episodes[:, 0])
            entries = {key: np.repeat(each[step][None], count, 0) for key, each in frames.items()}
            seen: Any = entries.get("", entries)
            for wrapper in self._wrappers:
                if _kind(wrapper) == "VecNormalize":
                    seen = wrapper.normalize_obs(seen)
                elif _kind(wrapper) == "VecTransposeImage":
                    seen = wrapper.transpose_observations(seen)
                elif starts[0]:
                    seen = stacks[id(wrapper)].reset(seen)
                else:
                    seen = stacks[id(wrapper)].update(seen, np.zeros(count), [{}] * count)[0]
            actions, state = self._model.predict(seen, state, starts, deterministic=True)
            yield actions[0]

    def _agree(self, found: np.ndarray, wanted: np.ndarray) -> bool:
        space = self.saved.actions
        if isinstance(space, spaces.Box):
            scale = np.minimum((space.high / 2 - space.low / 2).ravel(), 1 + abs(wanted))
            allowed = TOLERANCE * (scale + TOLERANCE * abs(wanted))
            return bool(np.all(abs(found - wanted) <= allowed))
        chosen = np.ravel_multi_index([*wanted.T.astype(int)], choices(space))
        return np.allclose(found[np.arange(len(found)), chosen], found.max(1), 1e-5, 1e-4)


def _played(function: Callable, observations: jax.Array) -> jax.Array:
    if isinstance(function, Recurrent):
        return jax.lax.scan(function, function.initial_state, observations)[1]
    return jax.vmap(function)(observations)


def _wrappers(environment: Any) -> Iterator[Any]:
    """Those that change observations, from the outside in, down to one that takes an entry out."""
    while "venv" in getattr(environment, "__dict__", ()):
        if (kind := _kind(environment)) == "VecExtractDictObs":
            return
        if kind in _CHANGING:
            yield environment
        elif kind not in _WATCHING:
            raise InputError(
                f"its environment is wrapped in {type(environment).__name__}, which may change "
                "what it sees or does; if the task does the same, name the model's .zip"
            )
        environment = environment.venv


def _kind(wrapper: Any) -> str | None:
    """The name of the nearest class of Stable-Baselines3 that it derives from."""
    for each in type(wrapper).__mro__:
        if each.__module__.startswith("stable_baselines3"):
            return each.__name__
    return None


def _entries(value: Any) -> Entries:
    return {**value} if isinstance(value, dict) else {"": value}


def _flat(space: spaces.Space, frames: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    flat = np.array([spaces.flatten(space, each) for each in frames], np.float32)
    return flat[:, axes.places(policy.shape_of(space), shape).ravel()]
