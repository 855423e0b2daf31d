"""`rcjax.replay`: a run's recorded episodes as a video."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError, user_path, whole_number
from rcjax.results import files, loading, recordings
from rcjax.results.recordings import Episode
from rcjax.results.result import Result
from rcjax.verbs.replay import command, job

MAX_SIDE_BY_SIDE = 4


@_options.takes(command.Options)
def replay(
    run: Result | str | os.PathLike[str],
    path: str | os.PathLike[str],
    **options: Unpack[command.Options],
) -> dict[str, Any]:
    """Write the episodes of a run's report as a video. Nothing is simulated again.

    MuJoCo's renderer needs OpenGL, and an `.mp4` file also needs the program ffmpeg. The result is
    a dictionary with the `path`, the number of `frames`, and the `seconds` of the longest episode.

    Example:
        >>> trained = rcjax.train("cartpole-up", preset="quick", progress=False)
        >>> rcjax.replay(trained, "pole.gif", episode=2, height=120)["seconds"]
        4.0

    Args:
        run: a result, or the folder in which it was saved.
        path: the file to write, which must end in `.mp4` or `.gif`.
    """
    place, height = user_path(path), whole_number("height", options["height"], low=64, high=2160)
    if (suffix := place.suffix.lower()) not in (".mp4", ".gif") or place.is_dir():
        raise InputError(f"{place} is not the name of a video; end it in .mp4 or .gif")
    if os.path.lexists(place) and not options["force"]:
        raise InputError(f"{place} exists; choose another name, or replace it with --force")
    result = loading.load(run) if isinstance(run, str | os.PathLike) else run
    episodes = _chosen(result, options["episode"])
    if suffix == ".mp4" and not shutil.which("ffmpeg"):
        raise InputError(
            "an .mp4 needs the program ffmpeg; install it, as with `apt install ffmpeg` or "
            "`brew install ffmpeg`, or write a .gif"
        )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            job.write(Path(scratch), episodes, height, suffix)
            files.write(place, _rendered(Path(scratch), suffix))
    except OSError as failure:
        raise files.Unsaved(
            f"cannot write {place} ({failure.strerror or failure}); make room, or choose another "
            "place"
        ) from failure
    seconds = round(max(float(each["recording"].seconds[-1]) for each in episodes), 6)
    return {"path": os.fspath(place), "frames": len(job.times(episodes)), "seconds": seconds}


def _chosen(result: Any, numbers: int | Iterable[int] | None) -> list[Episode]:
    rows = [*recordings.rows(getattr(result, "_episodes", [])).values()]
    if not rows:
        raise InputError(
            "this run has no episode to show; name a finished run whose report plays one, such as "
            "that of `envelope` on a built-in task or a MuJoCo model, or a comparison in a sweep"
        )
    if numbers is None:
        return rows[0]
    every = [episode for row in rows for episode in row]
    listed = [*numbers] if isinstance(numbers, Iterable) else [numbers]
    if not 1 <= len(listed) <= MAX_SIDE_BY_SIDE:
        raise InputError(f"a video shows 1 to {MAX_SIDE_BY_SIDE} episodes, not {len(listed)}")
    return [every[whole_number("episode", x, low=1, high=len(every)) - 1] for x in listed]


def _rendered(scratch: Path, suffix: str) -> bytes:
    """In a process of its own, since MuJoCo settles on one kind of OpenGL when it is imported."""
    asked = os.environ.get("MUJOCO_GL")
    kinds = [asked] if asked else ["egl", "glfw", "osmesa"] if sys.platform == "linux" else [""]
    # -P keeps the user's files in the working folder from standing in for modules.
    words = [sys.executable, "-P", "-m", "rcjax.verbs.replay.renderer", str(scratch)]
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[3]), os.getenv("PYTHONPATH")]))
    for kind in kinds:
        environment = os.environ | {"MUJOCO_GL": kind, "PYTHONPATH": paths}
        done = subprocess.run(words, env=environment, capture_output=True, errors="replace")
        if done.returncode == 0:
            return job.video(scratch, suffix).read_bytes()
        if (scratch / job.HAS_OPENGL).exists():
            reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise InputError(f"the video could not be made ({reason}); report.html plays it too")
    if asked:
        remedy = f"unset MUJOCO_GL={asked}, or install its library"
    elif sys.platform == "linux":
        remedy = "install OSMesa, as with `apt install libosmesa6` or `dnf install mesa-libOSMesa`"
    else:
        remedy = "run this in a session with a display, and with its graphics driver installed"
    raise InputError(f"MuJoCo's renderer found no OpenGL; {remedy}. report.html plays without it")
