"""Writing a report, and reading its download, in Chromium."""

import io

import av
import numpy as np
import pytest
from playwright.sync_api import expect
from pytest_django.live_server_helper import LiveServer

from rlweb.reports import services
from rlweb.reports.models import Report
from rlweb.runs.models import Run
from rlweb.runs.services import labels
from tests import builders
from tests.reports.builders import block, one_of_each, written
from tests.servers import serving

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("browser_page", "two_cpus")]

SCRIPT = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def video():
    file = io.BytesIO()
    with av.open(file, "w", "webm") as container:
        stream = container.add_stream("libvpx", 10, width=32, height=32)
        for shade in range(0, 200, 50):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), shade, np.uint8))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def add(page, holder, title=None):
    """Adds the figure in `holder` to a new report, or to the one that the dialog offers."""
    address, dialog = page.url, page.get_by_role("dialog", name="Add to report")
    holder.get_by_role("link", name="Add to report").click()
    if title:
        dialog.get_by_label("Title of the new report").fill(title)
    dialog.get_by_role("button", name="Add", exact=True).click()
    dialog.get_by_role("button", name="Done").click()
    assert page.url == address


def test_a_report_is_gathered_from_pages_and_its_download_needs_no_server(
    browser_page, page_of, admin, tmp_path
):
    page, subjects = browser_page, one_of_each(video=video(), frames=4)
    Run.objects.update(name=SCRIPT)
    page.goto(subjects.sweep.get_absolute_url())
    page.get_by_role("link", name="Curves and verdict").click()
    sentence = page.locator("#verdict strong").inner_text()
    add(page, page.locator("#compared"), title=f"Rates {SCRIPT}")
    add(page, page.locator("#verdict"))
    page.goto(subjects.sweep.get_absolute_url())
    add(page, page.locator("#leaderboard"))
    page.goto(f"/runs/{subjects.game.pk}/matchups?iteration_min=2")
    add(page, page.locator("#found"))
    add(page, page.locator("#ratings"))
    page.goto(f"/runs/{subjects.run.pk}/replays")
    add(page, page.locator(".player"))
    page.goto(f"/runs/{subjects.run.pk}/media")
    add(page, page.locator(".media-cell"))
    page.goto(subjects.run.get_absolute_url())
    page.get_by_label("Options of Return").click()
    add(page, page.locator('.chart[data-title="Return"]'))

    page.get_by_role("link", name="Reports", exact=True).click()
    page.get_by_role("link", name="Rates").click()
    page.get_by_role("link", name="Edit").click()
    text = page.get_by_label("Text, in Markdown")
    text.fill(f"# Result\n{SCRIPT}\n\n{text.input_value()}\n\n{block('chrt')}")
    expect(page.locator("#preview .block").last).to_contain_text("Did you mean chart?")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url(Report.objects.get().get_absolute_url())

    offline, asked = page_of(admin, color_scheme="dark"), []
    server = LiveServer("localhost")  # One of its own, which it can stop.
    try:
        offline.goto(server.url + Report.objects.get().get_absolute_url())
        with offline.expect_download() as download:
            offline.get_by_role("link", name="Download").click()
        download.value.save_as(saved := tmp_path / download.value.suggested_filename)
        offline.goto("about:blank")
    finally:
        server.stop()
    offline.context.set_offline(True)
    offline.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    offline.goto(saved.as_uri())
    for shown in (page, offline):
        expect(shown.locator(".block[data-ready]")).to_have_count(9)
        expect(shown.locator(".block > .notice")).to_have_count(1)
        expect(shown.locator("[data-kind=comparison] .legendtext")).to_have_text(
            ["lr 0.1, 4 seeds", "lr 0.2, 4 seeds"]
        )
        for kind in ("chart", "comparison", "ratings"):
            expect(shown.locator(f"[data-kind={kind}] path.js-line").first).to_be_attached()
        expect(shown.locator(".verdict strong")).to_have_text(sentence)
        expect(shown.locator(".matrix")).to_contain_text("5 · 0 · 2")
        expect(shown.locator(".leaderboard tbody tr")).to_have_count(2)
        shown.get_by_role("button", name="Play").click()
        expect(shown.locator(".player output")).to_have_text("step 3 of 3")
        expect(shown.locator("video")).to_have_js_property("videoWidth", 32)
        expect(shown.locator(".media-items img").last).to_have_js_property("naturalWidth", 9)
        expect(shown.locator(".prose p")).to_have_text(SCRIPT)
        assert shown.evaluate("window.ran") is None
    assert set(asked) <= {"file", "data", "blob"}

    paper = "[...document.querySelectorAll('.plot')].map(plot => plot._fullLayout)"
    colours = f"{paper}.map(layout => layout.paper_bgcolor)"
    dark = offline.evaluate(colours)
    offline.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert offline.evaluate(colours) == page.evaluate(colours) != dark
    assert max(offline.evaluate(f"{paper}.map(layout => layout.width)")) <= 680


def test_notes_and_reports_run_nothing_and_load_no_remote_image(page_of, admin):
    asked = []
    with serving(lambda path, *_: asked.append(path) or (200, b"")) as url:
        text = f"{SCRIPT} ![curve]({url}/a.png) <img src={url}/b.png>"
        run, report = builders.stored_run(state="finished"), written(text)
        labels.describe(run, notes=text)
        page = page_of(admin, bypass_csp=True)
        for path in (run.get_absolute_url(), f"/reports/{report.pk}", f"/reports/{report.pk}/edit"):
            page.goto(path)
            expect(page.locator(".prose")).to_contain_text(f"{SCRIPT} Image: curve")
            assert (page.evaluate("window.ran"), page.locator(".prose img").count()) == (None, 0)
    assert asked == []


def test_typed_text_outlives_a_reload_and_overwrites_nothing_unseen(browser_page, admin):
    page, report = browser_page, written("Old")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"/reports/{report.pk}/edit")
    text = page.get_by_label("Text, in Markdown")
    text.fill("**Mine**")
    expect(page.locator("#preview strong")).to_have_text("Mine")
    services.edit(report, admin, 1, text="Theirs")
    page.reload()
    expect(page.locator("#restored")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#conflict .removed")).to_have_text("-Theirs")
    expect(text).to_have_value("**Mine**")
    page.get_by_role("button", name="Save mine over it").click()
    expect(page.locator("#report strong")).to_have_text("Mine")
    page.get_by_role("link", name="Edit").click()
    expect(page.locator("#preview strong")).to_have_text("Mine")
    expect(page.locator("#restored")).to_be_hidden()


def test_a_chart_follows_its_run_until_the_report_is_frozen(browser_page):
    page, run = browser_page, builders.trained_run([1.0], ended=None)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(written(block("chart", run=run.pk, metric="return_mean")).get_absolute_url())
    points = "document.querySelector('.plot')?.data?.at(-1).y.length"
    expect(page.locator(".block[data-ready]")).to_be_visible()
    builders.report(run, builders.iteration(2, return_mean=2.0))
    page.wait_for_function(f"() => {points} === 2")
    page.get_by_label("More actions").click()
    page.get_by_role("button", name="Freeze").click()
    expect(page.get_by_text("Frozen by admin")).to_be_visible()
    builders.report(run, builders.iteration(3, return_mean=3.0))
    page.reload()
    expect(page.locator(".block[data-ready]")).to_be_visible()
    assert page.evaluate(points) == 2
