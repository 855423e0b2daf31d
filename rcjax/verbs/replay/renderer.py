"""The program that draws recordings with MuJoCo's renderer, and encodes the video."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rcjax.results import recordings
from rcjax.results.recordings import Episode, Recording
from rcjax.results.report import camera
from rcjax.verbs.replay import job

FIELD_OF_VIEW = 25.0
FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
# Lengths are in halves of the picture's height, and are filled in.
STAGE = """
<mujoco>
  <statistic extent="{extent}"/>
  <visual>
    <global fovy="{fovy}" offwidth="{width}" offheight="{height}"/>
    <quality shadowsize="1024" offsamples="4" numslices="16" numstacks="8"/>
    <headlight ambient=".45 .45 .45" diffuse=".4 .4 .4" specular="0 0 0"/>
    <rgba haze=".96 .97 .98 1"/>
    <map zfar="20" shadowclip="0.6"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1=".96 .97 .98" rgb2=".96 .97 .98"
             width="8" height="48"/>
    <texture name="floor" type="2d" builtin="checker" rgb1=".85 .87 .9" rgb2=".72 .76 .8"
             width="128" height="128"/>
    <material name="floor" texture="floor" texuniform="true" texrepeat="{tiles} {tiles}"/>
  </asset>
  <worldbody>
    <body mocap="true">
      <light type="directional" pos="0 0 {extent}" dir="-.15 .3 -1"
             diffuse=".4 .4 .4" specular="0 0 0"/>
    </body>
  </worldbody>
</mujoco>
"""


class Picture:
    """One episode's part of the video. Each recorded body is a mocap body, after the light's."""

    def __init__(self, episode: Episode, centres: np.ndarray, reach: float, height: int) -> None:
        self._episode, self._recording, self._centres = episode, episode["recording"], centres
        width = 2 * round(camera.ASPECT * height / 2)
        lengths = {"extent": 4 * reach, "tiles": 2 / reach, "fovy": FIELD_OF_VIEW}
        model = _model(self._recording, STAGE.format(width=width, height=height, **lengths))
        self._data, self.renderer = mujoco.MjData(model), mujoco.Renderer(model, height, width)
        self._camera = mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation = self._recording.view
        self._camera.distance = reach / np.tan(np.radians(FIELD_OF_VIEW) / 2)
        self._font = ImageFont.truetype(FONT, max(8, height // 26))
        self._last: tuple[int, np.ndarray] | None = None

    def at(self, seconds: float) -> np.ndarray:
        frame = int(np.searchsorted(self._recording.seconds, seconds + 1e-9)) - 1
        if self._last is None or self._last[0] != frame:
            self._last = frame, self._captioned(self._drawn(frame), frame)
        return self._last[1]

    def _drawn(self, frame: int) -> np.ndarray:
        data, poses = self._data, self._recording.poses[frame]
        data.mocap_pos[0] = self._camera.lookat[:] = self._centres[frame]
        data.mocap_pos[1:], data.mocap_quat[1:] = poses[:, :3], poses[:, 3:]
        mujoco.mj_kinematics(data.model, data)
        mujoco.mj_camlight(data.model, data)
        self.renderer.update_scene(data, self._camera)
        scene = self.renderer.scene
        for geom in scene.geoms[: scene.ngeom]:
            if geom.type == mujoco.mjtGeom.mjGEOM_PLANE.value:
                # A decoration casts no shadow, so the floor does not speckle itself.
                geom.category = mujoco.mjtCatBit.mjCAT_DECOR
        return self.renderer.render()

    def _captioned(self, pixels: np.ndarray, frame: int) -> np.ndarray:
        recording, image = self._recording, Image.fromarray(pixels)
        seconds, step = recording.seconds[frame], recording.steps[frame]
        clock = f"{seconds:.2f} s" if recording.timed else f"step {step}"
        if frame == len(recording.steps) - 1:
            clock = recordings.outcome(self._episode)
        name, pen = self._episode["task_name"], ImageDraw.Draw(image)
        # The tasks of a family differ at the end of their names.
        while len(name) > 2 and pen.textlength(name, self._font) > image.width - 12:
            name = "…" + name[2:]
        lines = [recordings.caption(self._episode), " ".join(name.split()), clock]
        pen.text((6, 4), "\n".join(lines), "#1b1f24", self._font)
        pen.line([0, 0, 0, image.height], "white", width=2)
        return np.asarray(image)


def _model(recording: Recording, stage: str) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(stage)
    for name, (vertices, triangles) in recording.meshes.items():
        mesh = spec.add_mesh(name=name, uservert=vertices.ravel(), userface=triangles.ravel())
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it may enclose nothing
    bodies = [spec.worldbody.add_body(mocap=True) for _ in recording.poses[0]]
    for kind, size, colour, body, pose, name in recording.shapes:
        looks = {"size": size, "rgba": colour, "meshname": name}
        if kind == "plane":
            looks = {"size": [0, 0, 1], "material": "floor"}
        own = getattr(mujoco.mjtGeom, f"mjGEOM_{'MESH' if name else kind.upper()}")
        bodies[body].add_geom(
            type=own, pos=pose[:3], quat=pose[3:], contype=0, conaffinity=0, **looks
        )
    return spec.compile()


def _write_mp4(path: Path, frames: Iterator[np.ndarray], size: tuple[int, ...]) -> None:
    given = f"-f rawvideo -pix_fmt rgb24 -s {size[1]}x{size[0]} -r {job.FRAMES_PER_SECOND} -i -"
    words = ["ffmpeg", "-v", "error", *given.split(), "-pix_fmt", "yuv420p", str(path)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, bufsize=0) as encoder:
        assert encoder.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # ffmpeg says why
            encoder.stdin.writelines(frame.tobytes() for frame in frames)
    sys.exit(encoder.returncode)


def _write_gif(path: Path, frames: Iterator[np.ndarray]) -> None:
    images = (Image.fromarray(x).quantize(method=Image.Quantize.FASTOCTREE) for x in frames)
    milliseconds = 1000 // job.FRAMES_PER_SECOND
    next(images).save(path, save_all=True, append_images=images, duration=milliseconds, loop=0)


def main(folder: Path) -> None:
    with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 16, 16) as trial:
        trial.render()
    (folder / job.HAS_OPENGL).touch()

    episodes, height, suffix = job.read(folder)
    centres, reach = camera.framed([each["recording"] for each in episodes])
    height += height % 2  # as ffmpeg needs it
    pictures = [Picture(*each, reach, height) for each in zip(episodes, centres, strict=True)]

    def frame(seconds: float) -> np.ndarray:
        return np.hstack([each.at(seconds) for each in pictures])

    with contextlib.ExitStack() as stack:
        for picture in pictures:
            stack.enter_context(picture.renderer)
        if suffix == ".mp4":
            _write_mp4(job.video(folder, suffix), map(frame, job.times(episodes)), frame(0).shape)
        else:
            _write_gif(job.video(folder, suffix), map(frame, job.times(episodes)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
