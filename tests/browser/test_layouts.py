"""Arranging a run's charts, and finding them so on the next run."""

import pytest
from playwright.sync_api import expect

from rlweb.layouts import services
from rlweb.layouts.selectors import layout_of
from tests.builders import default_project, episode, iteration, report, stored_run
from trainer.report import events

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]
LOSS, KL, SPEED = (f"learners/default_policy/{name}" for name in ("total_loss", "kl", "speed"))
MARKUP = "<img src=x onerror=alert(1)>"
USUAL = ["Return", "Episode length", "total_loss", "Throughput"]


def logging(*names, state="finished"):
    metrics = dict.fromkeys(["return_mean", "length_mean", "env_steps_per_second", *names])
    played = events.Episodes(iteration=2, episodes=[episode(env_steps=150)])
    points = [iteration(number, dict.fromkeys(metrics, number)) for number in (1, 2, 3)]
    run = report(stored_run(), played, *points)
    return run if state == "running" else report(run, events.Ended(state=state))


def opened(page, run):
    page.set_viewport_size({"width": 1300, "height": 1300})
    page.goto(run.get_absolute_url())
    return page


def titles(page, section="chosen"):
    return page.locator(f"#{section}-charts h3")


def panel(page, title):
    return page.locator(f'#arranged [data-title="{title}"]')


def choose(page, title, choice):
    page.get_by_label(f"Options of {title}").click()
    page.get_by_role("button", name=choice).click()


def from_layout_menu(page, choice):
    page.locator("#layout-menu summary").click()
    page.get_by_role("button", name=choice).click()


def drag(page, handle, x, y):
    handle.hover()
    page.mouse.down()
    page.mouse.move(x, y, steps=3)
    page.mouse.up()


def save(page):
    page.get_by_role("button", name="Save layout").dblclick()
    expect(page.locator("#layout-news")).to_contain_text("Saved for every run")


def drawn(page, title, condition):
    plot = f"""document.querySelector('#arranged [data-title="{title}"] .plot')"""
    holds = f"plot?.data?.length && {condition}"
    page.wait_for_function(f"() => {{ const plot = {plot}; return {holds} }}")


def test_a_layout_is_arranged_saved_and_found_on_the_next_run(page_of, admin, member):
    page = opened(page_of(admin), logging(LOSS, KL, SPEED))
    expect(titles(page)).to_have_text(USUAL)
    page.get_by_label("Pin Throughput").click()
    choose(page, "Episode length", "Remove")
    box = panel(page, "Return").bounding_box()
    drag(page, page.get_by_label("Move total_loss"), box["x"] + 30, box["y"] + 100)
    expect(titles(page)).to_have_text(["total_loss", "Return"])
    box = page.get_by_label("Resize Return").bounding_box()
    drag(page, page.get_by_label("Resize Return"), box["x"] + 220, box["y"] + 113)

    page.get_by_role("button", name="Add chart").click()
    for name in (KL, SPEED):
        page.get_by_role("checkbox", name=name).check()
    page.get_by_label("Title").fill(MARKUP)
    page.get_by_role("button", name="Apply").click()
    page.get_by_label(f"Move {MARKUP}").focus()
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    page.get_by_label("X axis").select_option("iteration")
    page.get_by_label("Smoothing").fill("0.5")
    save(page)
    assert layout_of(default_project()).version == 1

    page = opened(page_of(member), logging(LOSS, KL, "learners/default_policy/vf_loss"))
    expect(titles(page, "pinned")).to_have_text(["Throughput"])
    expect(titles(page)).to_have_text(["total_loss", "vf_loss", "Return", MARKUP])
    expect(panel(page, MARKUP)).to_contain_text(f"Not logged by this run: {SPEED}.")
    expect(panel(page, "Return")).to_have_attribute("data-width", "4")
    drawn(page, "Return", "plot.querySelector('svg').getBoundingClientRect().height === 380")
    dots, raw, smoothed = panel(page, "Return").locator(".plot").evaluate("(plot) => plot.data")
    assert (dots["x"], raw["x"], raw["y"]) == ([1.5], [1, 2, 3], [1, 2, 3])
    assert smoothed["y"] == pytest.approx([1, 5 / 3, 17 / 7])

    opened(page, logging())
    expect(page.locator("#lacking")).to_contain_text(MARKUP)
    from_layout_menu(page, "Put back Episode length")
    expect(titles(page)).to_have_text(["Return", "Episode length"])
    save(page)
    keys = [entry["key"] for entry in layout_of(default_project()).arrangement["panels"]]
    assert (len(keys), "total_loss" in keys) == (5, True)
    from_layout_menu(page, "Go back to the default")
    expect(titles(page)).to_have_text(["Return", "Episode length", "Throughput"])
    save(page)
    assert layout_of(default_project()).arrangement["panels"] == []


def test_a_save_does_not_replace_anothers_unasked(browser_page, member):
    page = opened(browser_page, logging())
    page.get_by_label("Pin Return").click()
    theirs = {"x": "wall_time", "smooth": 0, "panels": []}
    services.save(member, default_project(), theirs, 0)
    page.get_by_role("button", name="Save layout").click()
    expect(page.locator("#layout-refusal")).to_contain_text("member has saved another layout")
    assert layout_of(default_project()).arrangement == theirs
    page.get_by_role("button", name="Replace it with mine").click()
    expect(page.locator("#layout-refusal")).to_be_hidden()
    assert layout_of(default_project()).arrangement["panels"][0]["pinned"]


@pytest.mark.full
def test_a_viewer_browses_and_arranges_in_all_their_tabs_but_cannot_save(page_of, member):
    member.memberships.update(role="viewer")
    timers = [f"timers/{part}/{number}" for part in "ab" for number in range(30)]
    page = opened(page_of(member), logging(KL, *timers))
    other = opened(page.context.new_page(), logging(KL))
    groups = page.locator("#metric-groups > details > summary:visible")
    expect(groups).to_have_text(["General 3", "learners 1", "timers/a 30", "timers/b 30"])
    groups.nth(1).click()
    page.get_by_label(f"Pin {KL}").click()
    expect(titles(other, "pinned")).to_have_count(1)
    other.reload()
    drawn(other, KL, "plot.data[0].y.length === 3")
    expect(other.get_by_role("button", name="Save layout")).to_have_count(0)
    from_layout_menu(other, "Discard my changes")
    expect(titles(page, "pinned")).to_have_count(0)
    page.get_by_label("Search metrics").fill("TIMERS 29")
    expect(page.locator(".panel:visible")).to_have_count(2)


def test_a_live_update_keeps_zoom_focus_an_open_menu_and_typed_text(browser_page):
    run = logging(state="running")
    page = opened(browser_page, run)
    drawn(page, "Return", "plot.data.length")
    box = panel(page, "Return").locator(".nsewdrag").bounding_box()
    drag(page, panel(page, "Return").locator(".nsewdrag"), box["x"] + 40, box["y"] + 20)
    plot = panel(page, "Return").locator(".plot")
    zoom = plot.evaluate("(plot) => plot.layout.xaxis.range")
    assert zoom[1] < 250
    page.get_by_label("Options of Throughput").click()
    report(run, iteration(4, {LOSS: 1.0}, return_mean=4))
    expect(titles(page)).to_have_text(USUAL)
    drawn(page, "Return", "plot.data.at(-1).y.length === 4")
    expect(page.get_by_label("Options of Throughput")).to_be_focused()
    page.get_by_role("button", name="Edit…").click()
    page.get_by_label("Title").fill("Speed")
    page.get_by_role("checkbox", name="length_mean").check()
    report(run, iteration(5, return_mean=5))
    drawn(page, "Return", "plot.data.at(-1).y.length === 5")
    page.get_by_role("button", name="Apply").click()
    drawn(page, "Speed", "plot.data.length === 2")
    assert plot.evaluate("(plot) => plot.layout.xaxis.range") == zoom
