"""A double click as a browser makes it: the first answer is dropped, and the second is shown."""

import threading

import pytest
from playwright.sync_api import expect

from rlweb.accounts.models import Token
from rlweb.accounts.services import digest
from rlweb.runs.models import Run
from rlweb.sweeps import services as sweeps
from rlweb.web import once
from tests.builders import iteration, report, spec, start
from trainer.report import events

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture
def click_twice(monkeypatch):
    """Clicks again while the server, which has acted on the first click, holds back its answer."""
    finish, claim, second_has_come = once.SentForm.finish, once.SentForm.claim, threading.Event()
    sendings = []

    def counted_claim(sending):
        if sendings:
            second_has_come.set()
        answer = claim(sending)
        sendings.append(sending)
        return answer

    def late_finish(sending, response):
        second_has_come.wait(20)
        finish(sending, response)

    def click(button):
        with monkeypatch.context() as patch, button.page.expect_event("load"):
            patch.setattr(once.SentForm, "claim", counted_claim)
            patch.setattr(once.SentForm, "finish", late_finish)
            button.evaluate("button => { button.click(); setTimeout(() => button.click(), 700); }")
        assert second_has_come.is_set()

    return click


def test_a_double_click_and_a_reload_make_one_token_and_show_it(browser_page, click_twice):
    browser_page.goto("/account")
    browser_page.locator("[name=name]").fill("laptop")
    click_twice(browser_page.get_by_role("button", name="Make a token"))
    secret = browser_page.locator("#new-token").inner_text()
    browser_page.reload()
    expect(browser_page.locator("#new-token")).to_have_text(secret)
    assert [token.digest for token in Token.objects.all()] == [digest(secret)]
    assert secret not in str(list(once.Submission.objects.values()))


def test_a_double_click_on_a_new_password_leaves_its_owner_signed_in(browser_page, click_twice):
    browser_page.goto("/account")
    for name in ("new_password1", "new_password2"):
        browser_page.locator(f"[name={name}]").fill("a long password")
    click_twice(browser_page.get_by_role("button", name="Set the password"))
    expect(browser_page.locator(".notice.success")).to_contain_text("Your password is set.")


def test_a_double_click_adds_seeds_once_and_a_later_click_adds_more(
    browser_page, click_twice, admin, two_cpus
):
    sweep, _ = sweeps.launch(admin, spec(top={"seeds": 2}))
    for run in Run.objects.all():
        report(start(run), iteration(1, return_mean=1.0), events.Ended(state="finished"))
    browser_page.goto(sweep.get_absolute_url())
    button = browser_page.get_by_role("button", name="Run the best on more seeds")
    click_twice(button)
    assert Run.objects.count() == 5
    with browser_page.expect_event("load"):
        button.click()
    assert Run.objects.count() == 8
