"""Recorded episodes as a result keeps them: their numbers, and the shapes that move in them.

An episode is a dictionary with its `SERIES` as arrays, time first, and labels such as its `role`.
If its task can be drawn, it also has a `recording`.
"""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np

from rcjax.results import codec, files

NUMBERS, POSES = "episodes.npz", "recordings.npz"
SERIES = ("observations", "actions", "rewards")
# A pose is a position and a quaternion, as in MuJoCo.
AT_ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
# The colour and the words for each role that an episode can have.
ROLES = {
    "expert": ("#999999", "the task's expert"),
    "adapted": ("#0072B2", "the hardest policy, adapted"),
    "hardest": ("#E69F00", "the hardest policy"),
    "sound": ("#999999", "on the nominal task"),
    "failed": ("#D55E00", "at the nearest failure"),
    "ended": ("#CC79A7", "where most episodes end early"),
    "lowest": ("#E69F00", "at the point with the lowest return"),
    "source": ("#999999", "on its source"),
    "unadapted": ("#D55E00", "on the target, with no adapter"),
    "repaired": ("#0072B2", "on the target, with its adapter"),
    "own": ("#999999", "a solver on its own task"),
    "other": ("#D55E00", "the same solver on the furthest task"),
    "untrained": ("#D55E00", "an untrained policy"),
    "trained": ("#0072B2", "the trained policy"),
    "smaller": ("#D55E00", "the best policy that falls short"),
    "smallest": ("#0072B2", "the smallest solver"),
}

Episode = dict[str, Any]


class Shape(NamedTuple):
    """One of MuJoCo's kinds of geom, or `terrain`, at a `pose` on its `body`. Body 0 is the world.

    `size` is as in MuJoCo, and `mesh` is a key of its recording's `meshes`.
    """

    kind: str
    size: list[float]
    colour: list[float]
    body: int
    pose: list[float]
    mesh: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """It needs neither the task nor its model, so any later release can show it.

    Attributes:
        meshes: the vertices and the triangles of each.
        poses: `[frame, body, 7]`, after so many `steps` each.
        seconds_per_step: at which it plays. That is the task's own time if it is `timed`.
        view: the camera's azimuth and elevation in degrees, as MuJoCo has them.
        follows: whether the camera keeps to the bodies that move, or shows the whole scene.
    """

    shapes: list[Shape]
    meshes: dict[str, tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=dict)
    poses: np.ndarray
    steps: np.ndarray
    seconds_per_step: float
    timed: bool = True
    view: tuple[float, float]
    follows: bool
    target_speed: float | None = None

    @property
    def seconds(self) -> np.ndarray:
        """Of each frame."""
        return self.steps * self.seconds_per_step


def placed(poses: Any, points: Any) -> np.ndarray:
    """Points that are given in the frames of these poses. Leading axes broadcast."""
    poses = np.asarray(poses)
    scalar, axis = poses[..., 3:4], poses[..., 4:]
    return poses[..., :3] + points + 2 * np.cross(axis, np.cross(axis, points) + scalar * points)


def caption(episode: Episode) -> str:
    return ROLES[episode["role"]][1].capitalize()


def outcome(episode: Episode) -> str:
    """How an episode that has a recording ends."""
    recording = episode["recording"]
    steps, seconds = recording.steps[-1], recording.seconds[-1]
    length = f"{seconds:.4g} s" if recording.timed else f"{steps:,} step{'s' if steps != 1 else ''}"
    if episode["return"] is None:
        return f"Diverges after {length}"
    ending = "Ends early, after" if episode["terminated"] else "Lasts"
    return f"{ending} {length}, with a return of {episode['return']:,.5g}"


def rows(episodes: list[Episode]) -> dict[str, list[Episode]]:
    """Those that have a recording, under the heading of the `row` in which they play together."""
    found: dict[str, list[Episode]] = {}
    for episode in episodes:
        if "recording" in episode:
            found.setdefault(episode.get("row", ""), []).append(episode)
    return found


def _write(place: Path, episodes: list[Episode]) -> list[Episode]:
    numbers = {f"{at}/{name}": each[name] for at, each in enumerate(episodes) for name in SERIES}
    files.write_arrays(place / NUMBERS, numbers)
    arrays: dict[str, Any] = {}
    for at, episode in enumerate(episodes):
        if recording := episode.get("recording"):
            fields = vars(recording) | {"meshes": [*recording.meshes]}
            arrays |= {f"{at}/{name}": fields.pop(name) for name in ("poses", "steps")}
            arrays[f"{at}/scene"] = np.bytes_(json.dumps(fields))
            for name, (vertices, triangles) in recording.meshes.items():
                arrays |= {f"{name}/vertices": vertices, f"{name}/triangles": triangles}
    if arrays:
        files.write_arrays(place / POSES, arrays)
    labels = ({key: x for key, x in each.items() if key not in SERIES} for each in episodes)
    return [each | {"recording": True} if "recording" in each else each for each in labels]


def _read(place: Path, labels: list[Episode]) -> list[Episode]:
    """The file of numbers has them in the order of their labels."""
    numbers = files.read_arrays(place / NUMBERS)
    names = dict.fromkeys(key.rpartition("/")[0] for key in numbers)
    episodes = [
        {**label, **{series: numbers[f"{name}/{series}"] for series in SERIES}}
        for name, label in zip(names, labels, strict=True)
    ]
    arrays = files.read_arrays(place / POSES) if rows(episodes) else {}
    for at, episode in enumerate(episodes):
        if "recording" in episode:
            fields = json.loads(arrays[f"{at}/scene"].item())
            fields["shapes"] = [Shape(*each) for each in fields["shapes"]]
            fields["meshes"] = {
                name: (arrays[f"{name}/vertices"], arrays[f"{name}/triangles"])
                for name in fields["meshes"]
            }
            fields |= {name: arrays[f"{at}/{name}"] for name in ("poses", "steps")}
            episode["recording"] = Recording(**fields)
    return episodes


IN_NPZ = codec.Part(_write, _read)
Episodes = Annotated[list[Episode], IN_NPZ]
