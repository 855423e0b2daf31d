"""What `replay` leaves in a scratch folder for the process that renders."""

import json
from pathlib import Path

import numpy as np

from rcjax.results import recordings
from rcjax.results.recordings import Episode

FRAMES_PER_SECOND = 25
# The last frame stays so long.
HOLD_SECONDS = 1.0
# A longer episode is played faster.
MAX_FRAMES = 1500
# The renderer leaves this file once it has drawn a first picture.
HAS_OPENGL = "has-opengl"
_JOB = "job.json"


def write(folder: Path, episodes: list[Episode], height: int, suffix: str) -> None:
    labels = recordings.IN_NPZ.write(folder, episodes)
    (folder / _JOB).write_text(json.dumps([labels, height, suffix]))


def read(folder: Path) -> tuple[list[Episode], int, str]:
    labels, height, suffix = json.loads((folder / _JOB).read_text())
    return recordings.IN_NPZ.read(folder, labels), height, suffix


def video(folder: Path, suffix: str) -> Path:
    return folder / f"video{suffix}"


def times(episodes: list[Episode]) -> np.ndarray:
    """The episodes' time in each frame of the video."""
    length = max(each["recording"].seconds[-1] for each in episodes)
    moving = np.linspace(0, length, min(MAX_FRAMES, round(length * FRAMES_PER_SECOND) + 1))
    return np.append(moving, [length] * round(HOLD_SECONDS * FRAMES_PER_SECOND))
