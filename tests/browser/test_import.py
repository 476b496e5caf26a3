import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from rlweb.runs.models import Run
from tests.files import zipped
from tests.imports.folders import lines, result

pytestmark = pytest.mark.needs("chromium")


def choose(page, content):
    file = {"name": "results.zip", "mimeType": "application/zip", "buffer": content}
    page.get_by_label("Zip of results").set_input_files(file)


def test_an_import_says_that_the_sign_in_has_ended_and_keeps_the_file(browser_page, admin):
    page, button = browser_page, browser_page.get_by_role("button", name="Import")
    page.goto("/runs/import")
    choose(page, zipped({"PPO_a/result.json": lines(result(1), result(2))}))

    def sign_out_during_the_upload(route):
        Session.objects.all().delete()
        route.continue_()

    page.route("**/runs/import", sign_out_during_the_upload, times=1)
    button.click()
    expect(page.locator("#import-status")).to_contain_text(
        "You were signed out, so nothing was imported."
    )
    expect(page.get_by_label("Progress of the import")).to_be_hidden()
    assert not Run.objects.exists()

    admin.set_password("a long password")
    admin.save()
    with page.context.expect_page() as opened:
        page.locator("#signed-out").get_by_role("link", name="Sign in").click()
    tab = opened.value
    tab.get_by_label("Username").fill(admin.username)
    tab.get_by_label("Password").fill("a long password")
    tab.get_by_role("button", name="Sign in").click()
    expect(page.locator("#signed-out")).to_be_hidden()
    button.click()
    expect(page.locator("#outcomes td")).to_have_text(["PPO_a", "2 new iterations"])
    expect(page.locator("#import-status")).to_have_text("Read 1 of 1.")
    button.click()
    expect(page.locator("#outcomes td")).to_have_text(["PPO_a", "Nothing new"])


def test_a_file_that_is_no_zip_is_refused_and_another_can_follow(browser_page):
    browser_page.goto("/runs/import")
    choose(browser_page, b"text")
    browser_page.get_by_role("button", name="Import").click()
    expect(browser_page.locator("#import-status")).to_contain_text("It cannot be read as a zip")
    choose(browser_page, zipped({"PPO_a/result.json": lines(result(1))}))
    browser_page.get_by_role("button", name="Import").click()
    expect(browser_page.locator("#outcomes td")).to_have_text(["PPO_a", "1 new iteration"])
