import re

import pytest
from playwright.sync_api import expect

from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import restorable_runs
from rlweb.runs.services import actions
from tests.builders import stored_run
from tests.installation import wait_for

pytestmark = pytest.mark.needs("chromium")


def answering(page, *, accept=True):
    """Answers the page's questions, and returns the list that they are put in."""
    asked = []

    def answer(dialog):
        asked.append(dialog.message)
        dialog.accept() if accept else dialog.dismiss()

    page.on("dialog", answer)
    return asked


def test_delete_spares_ticked_runs_that_a_search_hides_and_can_be_undone(browser_page):
    page = browser_page
    for number in range(20):
        stored_run(f"keep {number}", "finished")
    doomed = stored_run("<b>doomed</b>", "finished")
    page.goto("/")
    page.get_by_label("Select all on this page").check()
    page.get_by_label("Search runs").fill("doomed")
    expect(page.locator("#in-view")).to_have_text("1 of them in view:")
    compare = page.locator("#chosen").get_by_role("link", name="Compare")
    assert compare.get_attribute("href").count("run=") == 21

    asked = answering(page)
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator(".notice.success")).to_contain_text("Deleted 1 run. For 7 days")
    assert asked == [
        f"Delete this run?\n\n{doomed.pk}  <b>doomed</b>\n\n"
        "Selected runs that are out of view (20) are left alone.\n\nYou can undo this for 7 days."
    ]
    assert (Run.objects.count(), list(restorable_runs())) == (20, [doomed])

    page.locator(".notice.success").get_by_role("link", name="Deleted runs").click()
    page.get_by_label(f"Run {doomed.pk}, <b>doomed</b>").check()
    page.get_by_role("button", name="Restore").click()
    expect(page.locator(".notice.success")).to_have_text("Restored 1 run.")
    assert Run.objects.count() == 21


def test_removing_for_good_asks_by_count_and_name_and_takes_no_for_an_answer(browser_page, admin):
    runs = [stored_run(name, "finished") for name in ("first", "second")]
    for run in runs:
        actions.delete(run, admin)
    browser_page.goto("/")
    browser_page.get_by_role("link", name="Deleted runs").click()
    browser_page.get_by_label("Select all on this page").check()
    asked = answering(browser_page, accept=False)
    browser_page.get_by_role("button", name="Remove for good").click()
    assert asked == [
        "Remove these 2 runs for good? This cannot be undone.\n\n"
        f"Run {runs[1].pk}, second\nRun {runs[0].pk}, first"
    ]
    browser_page.get_by_role("button", name="Restore").click()
    expect(browser_page.locator(".notice.success")).to_have_text("Restored 2 runs.")


@pytest.mark.parametrize("box", ["th.tick input", "td.tick input"])
@pytest.mark.parametrize(("path", "script"), [("/", "list.js"), ("/runs/deleted", "trash.js")])
def test_a_tick_made_before_the_script_has_loaded_counts(browser_page, admin, path, script, box):
    page, held = browser_page, []
    stored_run("kept", "finished")
    actions.delete(stored_run("gone", "finished"), admin)
    page.route(f"**/js/{script}*", lambda route: held.append(route))
    page.goto(path, wait_until="commit")
    page.locator(box).check()
    wait_for(lambda: page.title() and held, "the request for the script")
    held[0].continue_()
    expect(page.locator("#with-ticks")).to_be_visible()
    expect(page.locator(".tick input:checked")).to_have_count(2)


def test_the_lists_links_keep_its_filter_and_lose_a_run_that_was_deleted(browser_page, admin):
    page, (gone, kept) = browser_page, (stored_run(name, "finished") for name in "ab")
    stored_run("other", "finished", algorithm="DQN")
    page.goto("/?algorithm=PPO")
    link = page.locator("#chosen").get_by_role("link", name="CSV", include_hidden=True)
    expect(link).to_have_attribute("href", re.compile("q=algorithm"))
    assert page.request.get(link.get_attribute("href")).ok
    page.get_by_label("Select all on this page").check()
    actions.delete(gone, admin)
    expect(link).to_have_attribute("href", re.compile(f"csv&run={kept.pk}$"))
