"""A mistyped address, a saved view and a viewer's pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from rlweb.comparing.models import SavedView
from tests.accounts import world as worlds
from tests.builders import stored_run

pytestmark = pytest.mark.needs("chromium")


def test_a_mistyped_filter_shows_no_run_and_offers_the_right_address(browser_page, live_server):
    stored_run("crashed", state="failed")
    stored_run("fine")
    browser_page.goto(f"{live_server.url}/?stat=failed")
    expect(browser_page.locator("main")).to_contain_text("Did you mean state?")
    browser_page.click("#corrected")
    expect(browser_page.locator("#runs td.name a")).to_have_text(["crashed"])


def test_a_view_of_one_project_is_saved_there(page_of, live_server, two_cpus):
    world = worlds.build()
    page = page_of(world.member)
    page.goto(live_server.url)
    page.select_option("#filters [name=project]", world.project.name)
    page.wait_for_url("**project=hush*")
    page.click("#views summary")
    page.get_by_label("Name of the view").fill("our idea")
    page.locator("#views").get_by_role("button", name="Save").click()
    expect(page.locator("main")).to_contain_text(f"Saved the view our idea, for {world.project}.")
    assert SavedView.objects.get(name="our idea").project == world.project


def test_a_viewer_who_ticks_a_run_can_compare_it_and_not_delete_it(page_of, live_server, two_cpus):
    world = worlds.build()
    page = page_of(world.viewer)
    page.goto(live_server.url)
    page.check(f"#tick-{world.run.pk}")
    expect(page.locator("#ticked")).to_contain_text("1 selected")
    expect(page.locator("#chosen").get_by_role("link", name="Compare")).to_be_visible()
    expect(page.locator("#chosen").get_by_role("button", name="Delete")).to_be_hidden()
