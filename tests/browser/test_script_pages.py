"""From the Code page to a script's page, which follows its job."""

from playwright.sync_api import expect

from rlweb.runs.models import LIVE, State
from rlweb.runs.services import lifecycle
from rlweb.scripts.models import Script
from tests.builders import iteration
from tests.scripts.builders import end, queued_script, run_of, tell
from trainer.report import events


def test_a_script_is_launched_followed_stopped_and_run_again(browser_page, admin, two_cpus):
    page = browser_page
    queued_script(admin)
    page.goto("/code/mine")
    page.get_by_role("link", name="Run a script").click()
    page.get_by_label("Arguments").fill("--level 3")
    page.get_by_label("Overrides").fill("training.gama=0.9")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean gamma?")
    page.get_by_label("Overrides").fill("training.gamma=0.9")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#command-line")).to_have_text("python train.py --level 3")

    script = Script.objects.latest("pk")
    lifecycle.move(script.job, LIVE, State.RUNNING)
    run = run_of(tell(script, events.Log(text="<b>loading</b>\n")), iteration(1, return_mean=4.5))
    expect(page.locator("#log")).to_have_text("<b>loading</b>")
    expect(page.locator("#script-runs")).to_contain_text("4.5")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("stopping")
    end(script, "stopped")
    expect(page.get_by_role("button", name="Delete")).to_be_visible()

    page.goto(f"/runs/{run.pk}/log")
    expect(page.locator("#log")).to_have_text("<b>loading</b>")
    page.get_by_role("link", name=f"script {script.pk}").click()
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Overrides")).to_have_value("training.gamma=0.9")
    page.get_by_label("Arguments").fill("--level 4")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#command-line")).to_have_text("python train.py --level 4")
