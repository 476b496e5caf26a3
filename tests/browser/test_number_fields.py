"""The number fields of the pages take what the pages print."""

import re

import pytest
from playwright.sync_api import expect

from rlweb.runs.models import Job, Run
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.browser.test_editor import button, control, opened
from tests.builders import default_project, trained_run

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]

MINUS = "\N{MINUS SIGN}"


def send(page, name):
    with page.expect_navigation():
        button(page, name).click()


def test_the_editor_with_its_layers_and_schedules(browser_page):
    page = opened(browser_page)
    control(page, "stop.env_steps").fill("10,000")
    control(page, "stop.return").fill(f"{MINUS}1,200.5")
    control(page, "training.train_batch_size_per_learner").fill("1e4")
    page.get_by_label("Size of layer 1").first.fill("1,024")
    lr = page.locator('[data-field="training.lr"]')
    lr.get_by_role("button", name="Make it a schedule").click()
    lr.get_by_label("Env step of point 2").fill("250,000")
    expect(lr.get_by_role("img")).to_contain_text("250,000 steps")
    send(page, "Launch")

    data = Run.objects.get().spec
    training = data["config"]["training"]
    assert (data["stop"]["env_steps"], data["stop"]["return"]) == (10_000, -1200.5)
    assert (training["train_batch_size_per_learner"], training["lr"][1][0]) == (10_000, 250_000)
    assert data["config"]["rl_module"]["model_config"]["fcnet_hiddens"] == [1024, 64]


@pytest.mark.full
def test_episode_filters_evaluation_resume_and_the_admin_panel(browser_page):
    page, run = browser_page, trained_run([-2000, -500, 3])
    page.goto(f"/runs/{run.pk}/episodes?return_max={MINUS}1,000&env_steps_max=1e4")
    expect(page.locator("a[href^='/episodes/']")).to_have_count(1)

    page.goto(latest_checkpoint_of(run).get_absolute_url())
    control(page, "episodes").fill("1,000")
    control(page, "seed").fill("1e4")
    send(page, "Evaluate")
    options = Job.objects.latest("pk").options
    assert (options["episodes"], options["seed"]) == (1000, 10_000)

    page.goto(f"/runs/{run.pk}/resume")
    control(page, "stop.env_steps").fill("10,000")
    send(page, "Resume")
    assert Run.objects.get().spec["stop"] == {"env_steps": 10_000}

    page.goto(f"/admin/accounts/project/{default_project().pk}/change/")
    control(page, "cpu_limit").fill("1,000")
    send(page, "Save")
    assert default_project().cpu_limit == 1000


@pytest.mark.full
def test_compare(browser_page):
    page, runs = browser_page, [trained_run([1, 2, 3]) for _ in range(2)]
    query = f"run={runs[0].pk}&run={runs[1].pk}&smooth=5e-1&x_max=1,000&x_min={MINUS}1"
    assert page.request.get(f"/api/v1/bands?{query}").status == 200
    page.goto(f"/compare?run={runs[0].pk}&run={runs[1].pk}&at=1,000")
    expect(page.locator("main")).not_to_contain_text(re.compile("Expected a number|valid number"))
    page.goto(f"/compare?run={runs[0].pk}&run={runs[1].pk}&at=1,5")
    expect(page.locator("main")).to_contain_text("decimals with a point")
