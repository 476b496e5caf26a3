"""The page of a Tune experiment's sweep."""

from playwright.sync_api import expect

from tests.scripts.trials import ended, population, queued, running_script
from trainer.report.trials import TrialScored


def test_a_populations_page_charts_its_settings_and_follows_its_copies(browser_page, two_cpus):
    tune, page = population(running_script()), browser_page
    tune.send(TrialScored(trial="a", score=1), TrialScored(trial="b", score=2))
    page.goto(tune.sweep.get_absolute_url())
    expect(page.locator("#history-charts h3")).to_have_text(["lr", "gamma"])
    expect(page.locator("#leaderboard tbody a")).to_have_text(["PPO_b", "PPO_a"])
    rates = "document.querySelector('#history-charts .plot')?.data?.map((line) => line.y)"
    page.wait_for_function(f"() => {rates}?.length")
    assert page.evaluate(rates) == [[1e-5, 8e-4, 1.2e-3, 1.2e-3], [1e-3, 1e-3]]

    copy = queued("b", values={"lr": 0.002, "gamma": 0.9}, copied_from="a")
    tune.send(ended("b", "stopped", goes_on=True), copy)
    expect(page.locator("#copies tbody tr")).to_have_count(3)
    latest = page.locator("#copies tbody tr").first
    expect(latest.locator("a")).to_have_text(["PPO_b", "PPO_a"])
    expect(latest).to_contain_text("lr 0.002")
    page.wait_for_function(f"() => {rates}?.[1].at(-1) === 0.002")
