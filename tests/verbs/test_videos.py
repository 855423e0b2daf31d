"""Videos of the episodes that a run keeps."""

import ctypes.util
import dataclasses
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageSequence

import rcjax
from rcjax.results.recordings import AT_ORIGIN, Recording, Shape
from tests.results.report import built

renders = pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")


@pytest.fixture
def result():
    """In 0.4 s, a red ball rises by 1 m in the first episode, and falls as far in the second."""

    def episode(role, task, rise):
        poses = np.tile(AT_ORIGIN, (11, 2, 1))
        poses[:, 1, 2] = np.linspace(0, rise, 11)
        recording = Recording(
            shapes=[Shape("sphere", [0.1, 0, 0], [1, 0, 0, 1], 1, [*AT_ORIGIN])],
            poses=poses,
            steps=np.arange(11),
            seconds_per_step=0.04,
            view=(90, 0),
            follows=False,
        )
        labels = {"task_name": "ball", "return": 1.0, "terminated": False}
        return built.episode(role, task) | labels | {"recording": recording}

    return built.comparison(_episodes=[episode("hardest", 2, 1), episode("adapted", 1, -1)])


@renders
@pytest.mark.slow
def test_a_gif_shows_the_chosen_episodes_in_their_order(result, tmp_path):
    written = rcjax.replay(result, tmp_path / "ball.gif", episode=[2, 1], height=120)
    assert written["seconds"] == 0.4
    with Image.open(written["path"]) as video:
        frames = np.array([each.convert("RGB") for each in ImageSequence.Iterator(video)], int)
    is_red = frames[..., 0] > frames[..., 1] + 80
    left, right = (
        np.diff([np.nonzero(frame)[0].mean() for frame in half]) for half in np.dsplit(is_red, 2)
    )
    assert len(left) == 10
    assert left.min() > 0 > right.max()  # rows count downward


@renders
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_mp4_of_a_saved_run_has_the_frames_that_are_reported(result, tmp_path):
    result.save(tmp_path / "run")
    written = rcjax.replay(tmp_path / "run", tmp_path / "ball.mp4", height=65)
    probe = ["ffprobe", "-show_streams", "-of", "json", written["path"]]
    [stream] = json.loads(subprocess.run(probe, capture_output=True).stdout)["streams"]
    assert (int(stream["nb_frames"]), stream["height"]) == (written["frames"], 66)


def test_what_is_missing_is_named(result, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(ValueError, match="found no OpenGL; unset MUJOCO_GL=disable"):
        rcjax.replay(result, tmp_path / "ball.gif")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ValueError, match="apt install ffmpeg"):
        rcjax.replay(result, tmp_path / "ball.mp4")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ball.avi", {}, r"\.mp4 or \.gif"),
        ("old.gif", {}, "--force"),
        ("ball.gif", {"episode": 3}, "episode"),
        ("ball.gif", {"episode": []}, "1 to 4 episodes"),
        ("ball.gif", {"height": 1}, "height"),
    ],
)
def test_bad_input_is_refused(name, options, message, result, tmp_path):
    (tmp_path / "old.gif").touch()
    with pytest.raises(ValueError, match=message):
        rcjax.replay(result, tmp_path / name, **options)


def test_a_run_without_pictures_says_which_runs_have_them(result, tmp_path):
    with pytest.raises(ValueError, match="a built-in task or a MuJoCo model"):
        rcjax.replay(dataclasses.replace(result, _episodes=[]), tmp_path / "ball.gif")
