import pytest
from playwright.sync_api import expect

from rlweb.runs.selectors import logs
from tests.builders import report, stored_run
from trainer.report import events

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]
IS_AT_END = "(log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2"


def lines(first, last):
    return events.Log(text="".join(f"line {number}\n" for number in range(first, last + 1)))


def test_a_log_is_followed_held_read_back_and_searched_whole(browser_page, monkeypatch):
    monkeypatch.setattr(logs, "MAX_CHARACTERS", 500)
    early = events.Log(text="before\n<b>An Error</b> (early)\nafter\n")
    page, run = browser_page, report(report(stored_run(), early), lines(1, 100))
    page.goto(f"/runs/{run.pk}/log")
    log, follow = page.locator("#log"), page.get_by_label("Follow")
    expect(log).to_contain_text("line 100")
    report(run, lines(101, 200))
    expect(log).to_contain_text("line 200")
    assert log.evaluate(IS_AT_END)
    expect(log).not_to_contain_text("An Error")

    log.evaluate("(log) => log.scrollTo(0, 50)")
    expect(follow).not_to_be_checked()
    report(run, lines(201, 300))
    expect(log).to_contain_text("line 300")
    assert log.evaluate("(log) => log.scrollTop") == 50
    follow.check()
    assert log.evaluate(IS_AT_END)

    search, matches = page.get_by_label("Search the log"), page.locator("#log-found summary")
    search.fill("error</b> (")
    expect(matches).to_have_text(["2<b>An Error</b> (early)"])
    matches.click()
    expect(page.locator(".around")).to_contain_text("1before")
    report(run, events.Log(text="error</b> (late)\n"))
    expect(page.locator("#log-count")).to_have_text("2 lines match")
    expect(page.locator(".around").first).to_be_visible()
    search.fill("")
    page.get_by_role("button", name="Show earlier lines").click()
    expect(log).to_contain_text("<b>An Error</b> (early) after line 1 line 2")

    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("stopping")
    report(run, events.Ended(state="stopped"))
    expect(page.get_by_role("link", name="Resume")).to_be_visible()
    assert page.url.endswith("/log")
