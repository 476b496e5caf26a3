"""The matrix and the explorer agree on their counts."""

import pytest
from playwright.sync_api import expect

from rlweb.episodes import charts, search
from rlweb.runs.models import Job, Run
from tests.builders import duel, iteration, report
from tests.episodes.test_counts import X_IS_THIRD, X_WINS
from tests.episodes.test_matchups import played
from trainer.report import events

pytestmark = pytest.mark.needs("chromium")


def test_a_cell_opens_exactly_its_episodes_and_the_count_follows_the_run(browser_page, monkeypatch):
    monkeypatch.setattr(search, "FEW", 50)
    monkeypatch.setattr(charts, "DOTS", 50)
    page, run = browser_page, played([X_WINS] * 300 + [X_IS_THIRD] * 57, [duel("x", "z", 1)] * 9)
    page.goto(f"/runs/{run.pk}/matchups")
    expect(page.locator("#matrix .itself")).to_contain_text("First player:")
    cell = page.get_by_title("x against y")
    expect(cell).to_contain_text("1,071 games in 357 episodes")
    cell.click()
    expect(page.locator("#count")).to_have_text("357")
    page.wait_for_load_state()  # Until its scripts have loaded, a filter needs Apply.
    page.get_by_label("Outcome").select_option("loss")
    expect(page.locator("#count")).to_have_text("57")
    report(run, events.Episodes(iteration=3, episodes=[X_IS_THIRD, X_WINS] * 2), iteration(3))
    expect(page.locator("#count")).to_have_text("59")


def test_a_switch_brings_in_the_superseded_episodes(browser_page):
    page, run = browser_page, played([duel("x", "y", 1)] * 30, [duel("x", "z", 1)] * 4)
    page.goto(f"/runs/{run.pk}/episodes")
    expect(page.get_by_label("superseded")).to_have_count(0)
    run.jobs.update(state="stopped", superseded_after=1)
    Job.objects.create(run=run, spec=run.spec, bundles=[], state="running")
    Run.objects.update(iteration=1, episode_count=30)
    page.reload()
    expect(page.locator("#count")).to_have_text("30")
    page.get_by_label("Include 4 superseded episodes").check()
    expect(page.locator("#count")).to_have_text("34")
    expect(page.locator("#episodes-table .tag", has_text="superseded")).to_have_count(4)
    expect(page.locator("#density figcaption p")).to_contain_text("median")
    dots = "document.querySelector('#dots .plot')?.data?.flatMap((trace) => trace.x).length"
    page.wait_for_function(f"() => {dots} === 2 * 34")
    page.reload()
    page.get_by_label("superseded").uncheck()
    expect(page.locator("#count")).to_have_text("30")
