"""An episode of a MuJoCo model as a page of brax's viewer, and as speed over time."""

import copy
import dataclasses
import types
import warnings
from typing import Any

import mujoco
import numpy as np

from rcjax._errors import summarise
from rcjax.engine import progress
from rcjax.results.recordings import Recording
from rcjax.tasks.robots.model import State

FRAMES_PER_SECOND = 40


@dataclasses.dataclass(frozen=True)
class Scene:
    model: mujoco.MjModel
    seconds: float
    target_speed: float | None

    def replay(self, role: str, states: Any) -> Recording | None:
        """`states` has time first. None if a task that wraps this one hides the model's state."""
        found = State.within(states)
        if found is None or not np.isfinite(found.qpos).all():
            return None
        positions, rotations = self._poses(np.asarray(found.qpos))
        speeds = np.diff(positions[:, 0, 0]) / self.seconds
        page = None
        try:
            page = self._page(positions, rotations)
        except Exception as error:  # a viewer that breaks must not cost the comparison
            progress.announce(f"Could not draw the replay ({summarise(error)})")
        return Recording(role, self.seconds, self.target_speed, speeds.round(4).tolist(), page)

    def _poses(self, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of every body but the world."""
        data, positions, rotations = mujoco.MjData(self.model), [], []
        for row in qpos:
            data.qpos[:] = row
            mujoco.mj_kinematics(self.model, data)
            positions.append(data.xpos[1:].copy())
            rotations.append(data.xquat[1:].copy())
        return np.array(positions), np.array(rotations)

    def _page(self, positions: np.ndarray, rotations: np.ndarray) -> str:
        from rcjax.interop import mjx  # noqa: F401, I001  brax would import MJX aloud
        from brax.base import Transform
        from brax.io import html, mjcf

        stride = max(1, round(1 / (FRAMES_PER_SECOND * self.seconds)))
        model = copy.copy(self.model)
        model.opt.timestep = stride * self.seconds  # the viewer shows a frame for each timestep
        # It draws a plane without edges as a chequerboard, against which motion shows.
        model.geom_size[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, :2] = 0
        frames: list[Any] = [
            types.SimpleNamespace(x=Transform(pos=position, rot=rotation))
            for position, rotation in zip(
                positions[::stride].round(4), rotations[::stride].round(4), strict=True
            )
        ]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            system = mjcf.load_model(model)  # warns of brax's physics, which is not used
        return html.render(system, frames, height="100vh", colab=False)
