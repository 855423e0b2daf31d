"""Pages that play, in Chromium with the network off."""

import dataclasses
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import rcjax
from tests.results.test_plain_text import NAME

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser):
    """An error, a dialogue or a request for another file fails the test."""
    faults = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, faults.append)
        page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked))
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def fallen(tmp_path_factory):
    place = tmp_path_factory.mktemp("run")
    rcjax.envelope(
        "tests.falling:stick",
        policies={NAME: "tests.falling:upright"},
        vary="act.scale=0,1",
        out=place,
        preset="quick",
        progress=False,
    )
    return place


def wait_for_new_frames(frame):
    picture = frame.locator("canvas").first
    picture.scroll_into_view_if_needed()
    for _ in range(3):
        step = picture.get_attribute("data-step") or ""
        expect(picture).not_to_have_attribute("data-step", step, timeout=30_000)


def red_extent(canvas):
    """The width and the height of what is red in it, in pixels."""
    red, green, _ = np.array(Image.open(io.BytesIO(canvas.screenshot())).convert("RGB")).T
    return np.ptp(np.nonzero((red > 150) & (green < 40)), axis=1)


def test_the_report_plays_and_shows_the_fall(page, fallen):
    page.goto((fallen / "report.html").as_uri())
    wait_for_new_frames(page)
    assert NAME in page.locator(".player").inner_text()
    assert "Ends early" in page.locator("figcaption").last.inner_text()

    page.get_by_role("slider").press("End")
    page.locator('canvas[data-step="100"]').wait_for()
    (thin, tall), (wide, flat) = map(red_extent, page.locator("canvas").all())
    assert tall > 4 * thin
    assert wide > 3 * flat

    page.get_by_role("button", name="Play").click()
    wait_for_new_frames(page)


def test_a_result_plays_in_a_notebook_beside_another(page, fallen, tmp_path):
    result = rcjax.load(fallen)
    episodes = [each | {"task_name": NAME} for each in result._episodes]
    cells = result._repr_html_(), dataclasses.replace(result, _episodes=episodes)._repr_html_()
    (tmp_path / "notebook.html").write_text("".join(["<meta charset=utf-8>", *cells]), "utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    _, *frames = page.frames
    assert len(frames) == 2
    for frame in frames:
        frame.frame_element().scroll_into_view_if_needed()
        wait_for_new_frames(frame)
