"""The Replays tab follows its run's recordings and checkpoints, with no reload."""

import json

import pytest
from playwright.sync_api import expect

from rlweb.policies import services
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.builders import checkpoint, episode, iteration, report, sent_file, trained_run
from trainer.report import events

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]


def recorded(job, steps=3):
    """Ends a recording job with one episode of this length."""
    trace = {"steps": steps, "texts": [], "frames": 0, "actions": {}, "rewards": {}}
    piece, file = sent_file(json.dumps(trace).encode(), "json")
    replay = events.Replayed(seed=0, episode=episode(length=steps), trace=file, video=None, note="")
    Job.objects.filter(pk=job.pk).update(state="running")
    job.refresh_from_db()
    report(job.run, piece, replay, events.Ended(state="finished"), job=job)


def record_elsewhere(run, steps):
    latest = latest_checkpoint_of(run)
    recorded(services.play(None, latest, Job.Kind.REPLAY, episodes=1, seed=0), steps)


def test_new_recordings_appear_with_no_reload(browser_page):
    page, run = browser_page, trained_run([1, 2])
    record_elsewhere(run, steps=11)
    page.goto(f"/runs/{run.pk}/replays")
    page.evaluate("window.isSamePage = true")
    lengths = page.locator(".player[data-ready] output")
    record_elsewhere(run, steps=12)
    expect(lengths).to_have_text(["step 0 of 11", "step 0 of 12"])
    assert page.evaluate("window.isSamePage")

    page.get_by_label("Checkpoint").select_option(index=1)
    page.get_by_role("button", name="Record an episode").click()
    expect(page.locator("#recordings .state.queued")).to_be_visible()
    page.evaluate("window.isSamePage = true")
    asked = Job.objects.get(state="queued")
    page.locator(".player[data-ready] input[type=range]").first.fill("5")
    record_elsewhere(run, steps=13)
    expect(page.get_by_label("Replay on the left").locator("option")).to_have_count(3)
    expect(lengths).to_have_text(["step 5 of 11", "step 0 of 12"])

    recorded(asked, steps=14)
    expect(lengths.last).to_have_text("step 0 of 14")
    assert page.evaluate("window.isSamePage")


def test_a_first_checkpoint_can_be_recorded_with_no_reload(browser_page):
    run = trained_run([], ended=None)
    browser_page.goto(f"/runs/{run.pk}/replays")
    expect(browser_page.locator("#record")).to_be_hidden()
    report(run, iteration(1), *checkpoint())
    browser_page.get_by_role("button", name="Record an episode").click()
    expect(browser_page.locator("#recordings")).to_contain_text("Iteration 1")
