"""A live run is changed from its page."""

import pytest
from playwright.sync_api import expect

from tests.runs.test_changes import answer, live, train

pytestmark = pytest.mark.needs("chromium")


def test_a_double_click_makes_one_change_which_is_listed_and_marked(browser_page, two_cpus):
    page, run = browser_page, live(training={"lr": 0.3})
    page.goto(run.get_absolute_url())
    page.get_by_role("link", name="Change", exact=True).click()
    page.get_by_label("lr", exact=True).fill("1e-3")
    page.get_by_role("button", name="Change").dblclick()
    expect(page.locator("#changes tbody tr")).to_contain_text(["0.3 → 0.001"])
    expect(page.locator("#changes")).to_contain_text("pending")

    train(answer(run))
    expect(page.locator("#changes")).to_contain_text("From iteration 3, after 200 env steps.")
    chart = page.locator('[data-title="Return"]')
    chart.scroll_into_view_if_needed()
    chart.locator(".annotation-text-g", has_text="lr").hover()
    expect(chart.locator(".hoverlayer")).to_contain_text("training.lr: 0.3 → 0.001, by admin")
    assert chart.locator(".plot").evaluate("plot => plot.layout.shapes.at(-1).x0") == 200
    assert run.changes.count() == 1

    page.goto(f"/compare?run={live().pk}&run={run.pk}&x=wall_time")
    chart = page.locator("#compared .chart")
    chart.locator(".annotation-text-g", has_text="lr").hover()
    expect(chart.locator(".hoverlayer")).to_contain_text(f"Run {run.pk}, from iteration 3")
    mark, line = chart.locator(".plot").evaluate("plot => [plot.layout.shapes[0], plot.data[0]]")
    assert (mark["x0"], mark["line"]["color"]) == (2, line["line"]["color"])
