"""An open page outlives its sign-in, and a server that is away."""

import re

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from playwright.sync_api import expect

from rlweb.accounts import services
from rlweb.accounts.models import Project, Token
from rlweb.runs.models import Run
from tests.browser.test_editor import button, control, opened
from tests.builders import stored_run, trained_run

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]


@pytest.fixture
def page(browser_page):
    return browser_page


def end_sign_in():
    Session.objects.all().delete()


def sign_in_elsewhere(page, user):
    other = page.context.new_page()
    other.goto(services.issue_sign_in_path(user))
    other.close()


def test_after_a_new_sign_in_link_the_editor_plans_checks_and_launches(page, admin):
    control(opened(page), "name").fill("mine")
    sign_in_elsewhere(page, admin)
    control(page, "env_runners.num_env_runners").fill("8")
    expect(page.locator("#fit")).to_contain_text("Can never fit")
    sign_in_elsewhere(page, admin)
    button(page, "Check").click()
    expect(page.locator("#check-state")).to_have_text("queued")
    control(page, "env_runners.num_env_runners").fill("0")
    expect(page.locator("#fit")).not_to_contain_text("Can never fit")
    sign_in_elsewhere(page, admin)
    button(page, "Launch").click()
    page.wait_for_url(re.compile(r"/runs/\d+"))
    assert Run.objects.get().name == "mine"


@pytest.mark.full
def test_signed_out_the_editor_claims_no_fit_and_plans_again_once_signed_in(page, admin):
    expect(opened(page).locator("#fit")).to_contain_text("Fits now")
    end_sign_in()
    control(page, "env_runners.num_env_runners").fill("8")
    expect(page.locator("#signed-out")).to_be_visible()
    expect(page.locator("#fit")).to_be_hidden()
    sign_in_elsewhere(page, admin)
    expect(page.get_by_text("Can never fit")).to_be_visible()
    expect(page.locator("#signed-out")).to_be_hidden()


@pytest.mark.full
def test_a_draft_survives_a_reload_that_leads_to_the_sign_in_page(page_of, member):
    page = opened(page_of(member))
    control(page, "training.gamma").fill("wrong")
    end_sign_in()
    page.reload()
    page.get_by_label("Username").fill("member")
    page.get_by_label("Password").fill("a long password")
    button(page, "Sign in").click()
    expect(control(page, "training.gamma")).to_have_value("wrong")


FORMS = {
    "editor": ("/runs/new/edit?preset=ppo-cartpole", "name", "Launch", Run, "name"),
    "resume": ("/runs/{run}/resume", "stop.iterations", "Resume", Run, "spec"),
    "token": ("/account", "name", re.compile("token"), Token, "name"),
    "admin": ("/admin/accounts/project/add/", "name", "Save", Project, "name"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_held_back_with_its_values_until_the_user_has_signed_in(page, admin, form):
    address, field, submit, model, column = FORMS[form]
    page.goto(address.format(run=trained_run([1]).pk))
    control(page, field).fill("4321")
    end_sign_in()
    button(page, submit).click()
    expect(page.locator("#signed-out")).to_be_visible()
    expect(page.locator("#not-sent")).to_be_visible()
    expect(control(page, field)).to_have_value("4321")
    assert "4321" not in str(list(model.objects.values_list(column)))

    sign_in_elsewhere(page, admin)
    with page.expect_navigation():
        button(page, submit).click()
    assert "4321" in str(list(model.objects.values_list(column)))


def test_signing_out_works_when_the_sign_in_has_already_ended(page):
    page.goto("/account")
    end_sign_in()
    page.locator("#user-menu summary").click()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.mark.parametrize("failure", [lambda route: route.abort(), lambda r: r.fulfill(status=502)])
@pytest.mark.full
def test_trying_again_plans_the_draft_once_the_server_is_back(page, failure):
    opened(page).route("**/*", failure)
    control(page, "env_runners.num_env_runners").fill("8")
    expect(page.get_by_text("Trying again")).to_be_visible()
    expect(page.locator("#fit")).to_be_hidden()
    page.unroute("**/*")
    expect(page.get_by_text("Can never fit")).to_be_visible()
    expect(page.get_by_text("Trying again")).to_be_hidden()


def test_trying_again_repeats_a_search_of_the_runs(page):
    for name in ("apple", "pear"):
        stored_run(name, "finished")
    page.goto("/")
    page.route("**/*", lambda route: route.abort())
    page.locator("input[type=search]").fill("apple")
    expect(page.get_by_text("Trying again")).to_be_visible()
    page.unroute("**/*")
    expect(page.get_by_role("link", name="pear")).to_have_count(0)
    expect(page.get_by_role("link", name="apple")).to_be_visible()
    expect(page.get_by_text("Trying again")).to_be_hidden()


@pytest.mark.full
def test_a_live_page_stays_while_signed_out_and_then_carries_on(page, admin):
    run = stored_run()
    page.goto(run.get_absolute_url())
    page.evaluate("window.neverReloaded = true")
    end_sign_in()
    expect(page.locator("#signed-out")).to_be_visible()
    Run.objects.update(state="stopped")
    sign_in_elsewhere(page, admin)
    expect(page.locator("#state")).to_have_text("stopped")
    assert page.evaluate("window.neverReloaded")


def test_a_form_with_a_stale_token_gets_a_page_that_says_what_to_do(admin):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin)
    response = client.post("/account", {"name": "x"})
    assert (response.status_code, "Go back, and send it again" in response.text) == (403, True)
