"""The Files tab: previews, names that stay text, and files that arrive while it is open."""

import io
import zipfile

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from rlweb.runs.services import actions
from tests.builders import spec, start
from tests.outputs.builders import written

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]

SCRIPT = "<script>localStorage.ran = 1</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{SCRIPT}</svg>'
TAGS = "<img src=x onerror='localStorage.ran=1'><script>localStorage.ran=1</script>.csv"
SEEK = """(video) => new Promise((resolve) => {
  video.onseeked = () => resolve(video.currentTime);
  video.currentTime = 1.5;
})"""


def png():
    Image.new("RGB", (40, 30), "teal").save(content := io.BytesIO(), "png")
    return content.getvalue()


def webm():
    with av.open(content := io.BytesIO(), "w", "webm") as video:
        stream = video.add_stream("libvpx", 10, width=64, height=48)
        for shade in range(20):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 12 * shade, np.uint8))
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return content.getvalue()


def test_files_arrive_and_are_previewed_and_none_runs(browser_page, admin):
    page, run = browser_page, start(actions.launch(admin, spec())[0])
    page.goto(f"/runs/{run.pk}/config")
    page.get_by_role("link", name="Files", exact=True).click()
    expect(page.get_by_role("heading", name="No files yet")).to_be_visible()
    written(run.job, "plot.png", png())
    page.wait_for_function("() => document.querySelector('#preview img')?.naturalWidth === 40")
    others = {
        TAGS: f"a,b\n1,{SCRIPT}\n".encode(),
        "page.html": SCRIPT.encode(),
        "drawing.svg": SVG.encode(),
        "videos/episode.webm": webm(),
    }
    for path, content in others.items():
        written(run.job, path, content)

    def choose(path):
        page.locator(".file-rows").get_by_text(path, exact=True).click()
        expect(page.locator("#preview h2")).to_have_text(path)

    choose(TAGS)
    expect(page.locator("#preview td")).to_have_text(["a", "b", "1", SCRIPT])
    choose("drawing.svg")
    page.wait_for_function("() => document.querySelector('#preview img').naturalWidth === 9")
    page.get_by_label("Next file").click()
    expect(page.locator("#preview pre")).to_have_text(SCRIPT)
    with page.expect_download() as saved:
        page.locator("#preview").get_by_role("link", name="Download").click()
    assert saved.value.path().read_text() == SCRIPT
    choose("videos/episode.webm")
    page.reload()
    page.wait_for_function("() => document.querySelector('video')?.readyState > 0")
    assert page.locator("video").evaluate(SEEK) == 1.5
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download all").click()
    assert set(zipfile.ZipFile(saved.value.path()).namelist()) == {"plot.png", *others}
    page.get_by_label("Search paths").fill("PLOT")
    page.keyboard.press("Enter")
    expect(page.locator(".file-rows li")).to_have_count(1)
    assert page.evaluate("localStorage.ran") is None
