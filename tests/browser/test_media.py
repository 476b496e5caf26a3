"""The Media tab, and runs side by side."""

import numpy as np
from playwright.sync_api import expect

from tests.builders import iteration, report, stored_run
from tests.media.builders import film, log_media, picture

SCRIPT = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"
LEVEL = """image => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(image, 0, 0);
    return canvas.getImageData(0, 0, 1, 1).data[0];
}"""


def panel_of(page, name):
    return page.locator(".media-panel").filter(has=page.get_by_role("heading", name=name))


def test_the_slider_steps_through_a_live_run_and_text_stays_text(browser_page):
    page, run = browser_page, stored_run()
    page.set_viewport_size({"width": 1360, "height": 1400})
    page.goto(f"/runs/{run.pk}/media")
    expect(page.get_by_text("No media yet")).to_be_visible()

    def log(*numbers):
        rest = {"film": [film(9)], SCRIPT: [SCRIPT], "speeds": [np.arange(9.0)], "<b>odd": [1j]}
        log_media(run, {number: {"frame": [picture(number)], **rest} for number in numbers})
        report(run, iteration(numbers[-1]))

    log(5, 20, 50, 90)
    frame = panel_of(page, "frame")
    expect(frame).to_contain_text("Iteration 90")
    expect(page.locator(".media-panel.text pre")).to_have_text(SCRIPT)
    expect(page.locator("#refusals")).to_contain_text("<b>odd at iteration 5")
    expect(panel_of(page, "speeds").locator(".heatmaplayer image")).to_have_count(1)
    expect(panel_of(page, "speeds")).to_contain_text("9 values · mean 4")
    expect(page.locator("video")).to_have_js_property("videoWidth", 192)
    assert page.evaluate("window.ran") is None

    frame.get_by_role("slider").focus()
    presses = [(["ArrowLeft"] * 2, 20), (["ArrowRight"], 50), (["Home"], 5)]
    for keys, number in presses:
        for key in keys:
            page.keyboard.press(key)
        expect(frame).to_contain_text(f"Iteration {number} ·")
        assert frame.locator("img").evaluate(LEVEL) == number

    log(120)
    expect(panel_of(page, "film")).to_contain_text("Iteration 120")
    expect(frame.get_by_role("slider")).to_have_attribute("max", "120")
    expect(frame).to_contain_text("Iteration 5 ·")

    page.get_by_label("Filter by name").fill("FIL")
    page.reload()
    expect(page.locator(".media-panel:visible h2")).to_have_text(["film"])


def test_many_items_of_one_iteration_come_in_pages_and_many_numbers_as_bins(browser_page):
    notes = [f"episode {number}" for number in range(14)]
    run = log_media(stored_run(), {1: {"note": notes, "long": [np.arange(101)]}})
    browser_page.goto(f"/runs/{run.pk}/media")
    expect(panel_of(browser_page, "long")).to_contain_text("max 100 · kept as bins")
    browser_page.get_by_role("button", name="Show the next").click()
    expect(browser_page.locator("#media pre")).to_have_text(["episode 12", "episode 13"])


def test_runs_stand_side_by_side_at_the_same_env_steps(browser_page):
    page, logged = browser_page, {number: {"frame": [picture(number)]} for number in range(1, 5)}
    small = log_media(stored_run("small batches"), logged)
    large = log_media(stored_run(SCRIPT), logged, steps_per_iteration=200)
    page.goto(f"/compare?run={small.pk}&run={large.pk}&run={stored_run().pk}")
    link = page.locator(f'a[href^="/compare/media?run={small.pk}"]')
    link.click()
    expect(page.get_by_text("1 run with no media is left out.")).to_be_visible()
    expect(page.locator(".media-cell h3 a")).to_have_text(["small batches", SCRIPT])
    captions = page.locator(".media-cell > p")
    expect(captions).to_contain_text(["Iteration 4 ·", "Iteration 4 ·"])
    page.get_by_role("slider").fill("450")
    expect(captions).to_contain_text(["Iteration 4 ·", "Iteration 2 ·"])
    assert [image.evaluate(LEVEL) for image in page.locator("#media img").all()] == [4, 2]
    page.get_by_role("slider").press("Home")
    expect(captions).to_contain_text(["Iteration 1 ·", "Its first comes at 200 env steps."])
    page.get_by_role("link", name="By iteration").click()
    page.get_by_role("button", name="Earlier frame").wait_for()
    expect(captions).to_contain_text(["Iteration 4 ·", "Iteration 4 ·"])
    page.get_by_role("button", name="Earlier frame").click()
    expect(captions).to_contain_text(["Iteration 3 ·", "Iteration 3 ·"])
