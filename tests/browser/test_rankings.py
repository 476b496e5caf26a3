"""A sweep's page and Compare, in Chromium."""

import math

import pytest
from playwright.sync_api import expect

from rlweb.runs.models import Run
from rlweb.runs.services import actions as runs
from rlweb.runs.services import labels
from rlweb.sweeps import selectors, services
from tests.builders import spec
from tests.sweeps.builders import play, swept

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("browser_page", "two_cpus")]


def test_the_pages_say_what_ranks_a_sweep_and_how_many_seeds_failed(browser_page):
    page, lost = browser_page, [([9], "failed"), [9, math.nan]]
    slow = [[9] * 6 + [490], [9] * 7 + [490], *lost]
    fast = [[9] * n + [451] for n in range(1, 5)]
    page.goto(swept(slow, fast, stop={"return": 450, "env_steps": 900}).get_absolute_url())
    expect(page.locator("#leaderboard td.name")).to_have_text(["0.2", "0.1"])
    expect(page.locator("#leaderboard td strong")).to_have_text(["350", "750"])
    expect(page.locator(".lead")).to_have_text(
        "lr 0.2 is better than lr 0.1. 2 of 4 seeds of lr 0.1 failed or ended in NaN. "
        "Ranked by pairs of seeds won, each by env steps to a mean return of 450; fewer is better."
    )
    page.get_by_role("link", name="Curves and verdict").click()
    expect(page.locator("#verdict strong")).to_have_text(
        "By env steps to a mean return of 450, lr 0.2 is better than lr 0.1: its seed wins in "
        "100% of pairs. 2 of 4 seeds of lr 0.1 failed or ended in NaN."
    )
    expect(page.locator("#compared .legendtext").first).to_have_text("lr 0.1, 4 seeds, 2 failed")


def test_a_sweep_over_a_dict_is_compared_with_its_archived_runs(browser_page, admin):
    page, values = browser_page, [{"fcnet_hiddens": [8]}, {"fcnet_hiddens": [16]}]
    data = spec(rl_module={"model_config": {"grid_search": values}}, top={"seeds": 2})
    sweep, _ = services.launch(admin, data)
    played = [play(run, [1, run.pk]) for run in selectors.runs_in(sweep)]
    labels.archive(played[:1], archived=True)
    page.goto(sweep.get_absolute_url())
    expect(page.locator(".lead")).to_contain_text("These seeds cannot tell")
    expect(page.locator(".status-line")).to_contain_text("1 archived, and counted here")
    page.get_by_role("link", name="Curves and verdict").click()
    expect(page.locator("#compared .legendtext")).to_have_text(
        [f"model_config {{fcnet_hiddens: [{size}]}}, 2 seeds" for size in (8, 16)]
    )
    page.get_by_label("Archived runs").select_option("left out")
    expect(page.locator("#archived")).to_contain_text("1 archived run also matches")
    page.get_by_role("link", name="Include it").click()
    expect(page.locator("#differences tbody tr")).to_have_count(4)


@pytest.mark.parametrize(
    ("label", "typo", "mended", "shown"),
    [
        ("Runs", "lrr > 0", "lr > 0", ".notice.error"),
        ("Runs", "cartpoel", "cartpole", ".empty"),
        ("Smoothing", "O.5", "0.5", ".notice.error"),
        ("Where on the x axis to score", "1OO", "100", ".notice.error"),
    ],
)
def test_a_typo_on_compare_discards_nothing(browser_page, label, typo, mended, shown):
    page = browser_page
    swept([[1, 2]], [[3, 4]], [[5, 6]])
    page.goto("/compare?group=training.lr&a=lr+0.3&b=lr+0.2&better=lower&at=100")
    field = page.get_by_label(label, exact=True)
    for text, count in ((typo, 1), (mended, 0)):
        field.fill(text)
        field.press("Enter")
        expect(page.locator(f"#found {shown}")).to_have_count(count)
        expect(page.locator(".htmx-request, .htmx-settling")).to_have_count(0)
        expect(field).to_have_value(text)
    for kept, value in (
        ("Group by", "training.lr"),
        ("First group", "lr 0.3"),
        ("Second group", "lr 0.2"),
        ("Which is better", "lower"),
        ("Where on the x axis to score", "100"),
    ):
        expect(page.get_by_label(kept)).to_have_value(value)


def test_a_saved_view_outlives_one_of_its_runs(browser_page, admin):
    page = browser_page
    swept([[1, 2], [2, 3]], [[3, 4], [4, 5]])
    gone, *rest = Run.objects.order_by("pk")
    page.goto("/compare?group=training.lr" + "".join(f"&run={run.pk}" for run in [gone, *rest]))
    page.get_by_text("Saved views").click()
    page.get_by_label("Name of the view").fill("Mine")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved the view Mine")).to_be_visible()
    runs.delete(gone, admin)
    page.goto("/")
    page.get_by_text("Saved views").click()
    page.get_by_role("link", name="Mine").click()
    expect(page.locator("#missing")).to_contain_text(f"Run {gone.pk} is gone")
    expect(page.locator("#compared .legendtext")).to_have_text(
        ["lr 0.1, 1 seed", "lr 0.2, 2 seeds"]
    )
    page.locator("#exports summary").click()
    with page.expect_download() as download:
        page.locator("#exports").get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 2 * len(rest)


def test_a_stopped_sweep_that_is_given_more_seeds_can_be_stopped_again(browser_page, admin):
    page, sweep = browser_page, swept([[1]], [[2]])
    services.add_seeds(sweep, admin, 1)
    services.stop(sweep, admin)
    page.goto(sweep.get_absolute_url())
    expect(page.locator("#state")).to_have_text("stopped")
    page.get_by_role("button", name="Run the best on more seeds").click()
    expect(page.locator("#state")).to_have_text("running")
    page.get_by_role("button", name="Stop the sweep").click()
    expect(page.locator("#state")).to_have_text("stopped")
    expect(page.locator("#leaderboard a.stopped")).to_have_count(4)


def test_a_sweeps_heading_follows_it_to_its_end(browser_page, admin):
    page, sweep = browser_page, swept([[1]], [[2]])
    services.add_seeds(sweep, admin, 1)
    page.goto(sweep.get_absolute_url())
    heading = page.locator(".run-heading")
    stop = heading.get_by_role("button", name="Stop the sweep").element_handle()
    page.locator("#standings").evaluate("standings => standings.dataset.old = ''")
    expect(page.locator("#standings[data-old]")).to_have_count(0)
    assert stop.evaluate("button => button.isConnected")
    services.stop(sweep, admin)
    expect(heading.locator("#state")).to_have_text("stopped")
    expect(heading.locator(".danger")).to_have_text("Delete")
