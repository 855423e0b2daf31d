"""Where the camera stands, in a page and in a video, and the convex outline of each shape."""

import itertools

import numpy as np

from rcjax.results.recordings import Recording, Shape, placed

# A picture's width over its height.
ASPECT = 4 / 3
MARGIN = 1.25
# A camera that follows looks at the mean position over so many seconds.
SMOOTHING = 0.6
CORNERS = np.array([*itertools.product((-1, 1), repeat=3)])


def _spread(count: int) -> np.ndarray:
    """Directions that cover the sphere evenly."""
    heights = np.linspace(-1, 1, count)
    angles, radii = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


DIRECTIONS = _spread(80)


def outline(recording: Recording, shape: Shape) -> tuple[np.ndarray, float]:
    """Points on the shape's body, and a radius. The shape is all that lies so near their hull."""
    size, radius = np.array(shape.size), 0.0
    match shape.kind:
        case "sphere":
            points, radius = np.zeros((1, 3)), size[0]
        case "capsule":
            points, radius = np.outer([-1, 1], [0, 0, size[1]]), size[0]
        case "cylinder":
            angles = np.arange(32) * np.pi / 8
            ends = np.repeat([-size[1], size[1]], 16)
            points = np.column_stack([size[0] * np.cos(angles), size[0] * np.sin(angles), ends])
        case "ellipsoid":
            points = DIRECTIONS * size
        case "mesh" | "terrain":
            vertices = recording.meshes[shape.mesh][0]
            points = vertices[np.unique((DIRECTIONS @ vertices.T).argmax(1))]
        case _:
            points = CORNERS * size
    return placed(shape.pose, points), float(radius)


def framed(recordings: list[Recording]) -> tuple[list[np.ndarray], float]:
    """What the camera looks at in each one's frames, and half the height that all pictures show."""
    centres, heights = zip(*map(_framed, recordings), strict=True)
    return [*centres], MARGIN * max(*heights, 1e-6)


def _framed(recording: Recording) -> tuple[np.ndarray, float]:
    lows, highs = _bounds(recording)
    low, high, middles = lows.min(0), highs.max(0), (lows + highs) / 2
    centres = np.broadcast_to((low + high) / 2, middles.shape)
    if recording.follows:
        # Along an axis on which the bodies stay near their start, a still camera shows more.
        travels = np.ptp(middles, axis=0) > np.median((highs - lows).max(1))
        seconds = recording.seconds
        weights = np.maximum(0, 1 - abs(seconds - seconds[:, None]) / SMOOTHING)
        centres = np.where(travels, weights @ middles / weights.sum(1, keepdims=True), centres)
    reach = np.maximum(highs - centres, centres - lows).max(0)
    azimuth, elevation = np.radians(recording.view)
    across = reach[:2] @ np.abs([np.sin(azimuth), np.cos(azimuth)])
    deep = reach[:2] @ np.abs([np.cos(azimuth), np.sin(azimuth)])
    upward = reach[2] * np.cos(elevation) + deep * abs(np.sin(elevation))
    return centres, float(max(across / ASPECT, upward))


def _bounds(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """In each frame, the corners of a box around the shapes that the camera is to show."""
    solids = [each for each in recording.shapes if each.kind != "plane"]
    moving = [each for each in solids if each.body]
    lows, highs = [], []
    for shape in moving if recording.follows and moving else solids:
        points, radius = outline(recording, shape)
        points = placed(recording.poses[:, shape.body, None], points)
        lows.append(points.min(1) - radius)
        highs.append(points.max(1) + radius)
    return np.min(lows, axis=0), np.max(highs, axis=0)
