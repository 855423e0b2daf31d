"""Renews the README's moving picture: the example quadruped under a load, and its repair.

uv run docs/make_picture.py

The run is kept in runs/picture, so the same command resumes it. Remove that folder to start anew.
"""

import contextlib
import itertools
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageSequence

import rcjax

DOCS = Path(__file__).resolve().parent
VIDEO, PICTURE = DOCS.parent / "runs/picture/repair.gif", DOCS / "figures/repair.webp"
ROBOT = "deploy.yaml,model=scene.xml,horizon=250"
CAPTIONS = "A trained policy", "With a load of 5 kg", "With the load and an adapter"
HEIGHT, CAPTION_HEIGHT = 270, 48
FRAMES = 65  # the whole video would be over 2 MB


def record() -> None:
    with contextlib.chdir(Path(rcjax.__file__).parent / "examples" / "quadruped"):
        rcjax.transfer("policy.onnx", ROBOT, f"{ROBOT},sim.payload=5", out=VIDEO.parent)
    rcjax.replay(VIDEO.parent, VIDEO, height=HEIGHT, force=True)


def captioned(frame: Image.Image) -> Image.Image:
    """The video's own captions name the tasks, which means nothing to a new reader."""
    frame = frame.convert("RGB")
    pen, font = ImageDraw.Draw(frame), ImageFont.load_default(22)
    pen.rectangle([0, 0, frame.width, CAPTION_HEIGHT], "white")
    for index, caption in enumerate(CAPTIONS):
        middle = (index + 0.5) * frame.width / len(CAPTIONS), CAPTION_HEIGHT / 2
        pen.text(middle, caption, "black", font, anchor="mm")
    return frame.resize((frame.width * 5 // 6, frame.height * 5 // 6), Image.Resampling.LANCZOS)


def publish() -> None:
    with Image.open(VIDEO) as video:
        first, *rest = map(captioned, itertools.islice(ImageSequence.Iterator(video), FRAMES))
        duration = video.info["duration"]
    first.save(PICTURE, save_all=True, append_images=rest, duration=duration, quality=55)


if __name__ == "__main__":
    record()
    publish()
