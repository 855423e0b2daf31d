"""Recordings as the data that `player.js` draws: convex shapes, and the poses of their bodies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rcjax.results import recordings
from rcjax.results.recordings import Episode, Recording, Shape, placed
from rcjax.results.report import camera

# The direction from which light falls on flat faces.
LIGHT = np.array([0.25, -0.45, 0.86])
# Positions are kept to this share of a picture's height, and quaternions to these digits.
PRECISION, DIGITS = 1e-3, 3


def rows(episodes: list[Episode]) -> list[dict[str, Any]]:
    """Each has a `heading`, the words beside its `pictures`, and the `data` for the script."""
    found, number = [], 0
    for heading, row in recordings.rows(episodes).items():
        centres, height = camera.framed([each["recording"] for each in row])
        digits = max(0, int(np.ceil(-np.log10(PRECISION * height))))
        pictures, films = [], []
        for episode, centre in zip(row, centres, strict=True):
            pictures.append(_words(episode, number := number + 1))
            films.append(_film(episode["recording"], centre, digits))
        data = {"height": height, "view": row[0]["recording"].view, "films": films}
        found.append({"heading": heading, "pictures": pictures, "data": data})
    return found


def _words(episode: Episode, number: int) -> dict[str, str]:
    return {
        "caption": f"{number}. {recordings.caption(episode)}",
        "colour": recordings.ROLES[episode["role"]][0],
        "task": episode["task_name"],
        "outcome": recordings.outcome(episode),
    }


def _film(recording: Recording, centres: np.ndarray, digits: int) -> dict[str, Any]:
    def listed(positions: Any) -> list[Any]:
        return np.asarray(positions, float).round(digits).tolist()

    bodies = sorted({0, *(each.body for each in recording.shapes)})
    poses = recording.poses[:, bodies].astype(float)
    poses = np.concatenate([poses[..., :3].round(digits), poses[..., 3:].round(DIGITS)], -1)
    solids = [
        {
            "body": bodies.index(shape.body),
            "points": listed(points),
            "radius": radius,
            "colour": [*(round(255 * light * x) for x in shape.colour[:3]), shape.colour[3]],
        }
        for shape in recording.shapes
        for points, radius, light in _pieces(recording, shape)
    ]
    return {
        "solids": solids,
        "floor": _floor(recording),
        "poses": poses.tolist(),
        "centres": listed(centres),
        "steps": recording.steps.tolist(),
        "pace": recording.seconds_per_step,
        "timed": recording.timed,
    }


def _pieces(recording: Recording, shape: Shape) -> Iterator[tuple[np.ndarray, float, float]]:
    """The points, radius and brightness of each. A box shows its edges only as six faces."""
    if shape.kind == "box":
        corners = placed(shape.pose, camera.CORNERS * shape.size)
        faces = [corners[camera.CORNERS[:, axis] == side] for axis in range(3) for side in (-1, 1)]
    elif shape.kind == "terrain":
        vertices, triangles = recording.meshes[shape.mesh]
        faces = [*placed(shape.pose, vertices)[triangles]]
    else:
        faces = []
        if shape.kind != "plane":
            yield *camera.outline(recording, shape), 1.0
    for face in faces:
        normal = np.cross(face[1] - face[0], face[2] - face[0])
        yield face, 0.0, 0.65 + 0.35 * abs(normal @ LIGHT) / (np.linalg.norm(normal) or 1)


def _floor(recording: Recording) -> list[list[float]] | None:
    """The origin and the three axes of the first plane that faces up."""
    for shape in (each for each in recording.shapes if each.kind == "plane"):
        frame = placed(shape.pose, np.vstack([np.zeros(3), np.eye(3)]))
        origin, *ends = placed(recording.poses[0, shape.body], frame)
        if (axes := ends - origin)[2, 2] > 0.1:
            return [origin.tolist(), *axes.tolist()]
    return None
