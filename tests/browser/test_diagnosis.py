import pytest
from playwright.sync_api import expect

from rlweb.alerts import services
from rlweb.runs.models import Run
from tests.alerts.runs import FLAT, launched, logging
from tests.builders import spec

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]
RUIN = {"kl": [40, *[0.001] * 29], "entropy_share": 0.001, "dormant_share": 1}


@pytest.fixture
def spoilt(browser_page):
    run = logging(launched(spec(training={"lr": 0.3})), FLAT, **RUIN)
    services.review_live()
    return run


def traces_of(page, kind):
    plot = page.locator(f"#plot-{kind}")
    expect(plot.locator(".scatterlayer .trace")).to_have_count(2)
    return plot.evaluate("plot => plot.data")


def test_from_the_mark_in_the_list_to_a_fix_that_is_launched_once(browser_page, spoilt):
    page = browser_page
    page.goto("/")
    page.get_by_label(f"Run {spoilt.pk} has findings").click()
    band, line = traces_of(page, "update-too-large")
    assert (band["y"][2], line["y"][0]) == (0.2, 40)

    page.get_by_text("What probably follows from it").click()
    expect(page.locator("#entropy-collapsed")).to_contain_text("0.1% of its maximum")
    logging(spoilt, FLAT[:3], entropy_share=0.002, dormant_share=1)
    expect(page.locator("#entropy-collapsed")).to_contain_text("0.2% of its maximum")
    expect(page.locator("#entropy-collapsed")).to_be_visible()
    plot = "document.getElementById('plot-dead-units')"
    page.wait_for_function(f"() => {plot}.data?.[1].y.length === 33")

    page.locator("#fix-update-too-large").dblclick()
    expect(page.locator("#against-parent")).to_contain_text("too large: too early to say")
    fixed = Run.objects.get(cloned_from=spoilt)
    assert fixed.spec["config"]["training"]["lr"] == 0.001
    fixed.jobs.update(state="running")
    logging(fixed)
    expect(page.locator("#against-parent")).to_contain_text("The updates are too large: gone")
    expect(page.locator("#nothing-found")).to_be_visible()


def test_a_fix_opens_in_the_editor_and_keeps_its_parent(browser_page, spoilt):
    page = browser_page
    page.goto(f"/runs/{spoilt.pk}/diagnosis")
    page.locator("#edit-update-too-large").click()
    expect(page.locator('[name="training.lr"]')).to_have_value("0.001")
    page.locator('button[name="launch"]').first.click()
    expect(page.locator("#lineage")).to_contain_text(f"A clone of run {spoilt.pk}")
    expect(page.locator("#lineage")).to_contain_text("0.3 → 0.001")


def test_the_return_chart_has_the_random_baseline(browser_page, spoilt):
    browser_page.goto(spoilt.get_absolute_url())
    plot = browser_page.locator('[data-title="Return"] .plot')
    expect(plot.locator(".legend")).to_contain_text("random play")
    assert set(plot.evaluate("plot => plot.data.at(-2).y")) == {22}
