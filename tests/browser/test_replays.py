"""The Replays tab follows its run's recordings and checkpoints, with no reload."""

import json

import pytest
from playwright.sync_api import expect

from rlweb.policies import services
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.builders import checkpoint, episode, iteration, report, sent_file, trained_run
from tests.installation import preset
from trainer.report import events

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]


def recorded(job, steps=3, **more):
    """Ends a recording job with one episode of this length."""
    trace = {"steps": steps, "texts": [], "frames": 0, "actions": {}, "rewards": {}} | more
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
    expect(lengths).to_have_count(2)
    page.locator(".player input[type=range]").first.fill("5")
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


def test_the_scrubber_moves_the_estimate_the_probabilities_and_the_terms(browser_page):
    page, run = browser_page, trained_run([1])
    record_elsewhere(run, steps=3)
    estimate = {"kind": "value", "gamma": 0.5, "values": [4, 7.25], "returns": [1, 2], "notes": []}
    choice = {"name": "", "first": 0, "count": 2, "taken": [0, 1], "values": [[1, 0], [0.25, 0.75]]}
    turns = {"frames": [0, 2], "estimate": estimate, "policy": [choice], "parts": 1}
    terms = {"<b>gain</b>": [[1, 0.5], [2, 3]]}
    job = services.record_replays(None, latest_checkpoint_of(run), episodes=1)
    recorded(job, turns={"default_agent": turns}, terms={"default_agent": terms})
    page.goto(f"/runs/{run.pk}/replays")
    old, new = page.locator(".player").all()
    expect(old).to_contain_text("recorded without estimates")

    page.locator(".player[data-ready]").nth(1).get_by_label("Step").fill("1")
    expect(new.locator(".position")).to_have_text("As at its last turn, at step 0.")
    new.get_by_label("Step").fill("2")
    expect(new.locator(".estimate .key")).to_have_text(["Value 7.25", "Return 2"])
    expect(new.locator(".probabilities .bar")).to_have_text(["0 25%", "1 ✓ 75%"])
    expect(new.locator(".terms .key")).to_have_text("<b>gain</b> 3, so far 3.5")


def test_a_seed_and_modules_are_chosen_and_a_refused_form_keeps_them(browser_page):
    page, run = browser_page, trained_run([], preset("ppo-tic-tac-toe"), ended=None)
    game = episode(agents=[("player_1", "main", 1), ("player_2", "random", -1)])
    report(run, events.Episodes(iteration=1, episodes=[game]), iteration(1), *checkpoint())
    page.goto(f"/runs/{run.pk}/replays")
    seat = page.get_by_label("player_2")
    seat.select_option("random")
    page.get_by_label("Seed").fill("seven")
    page.get_by_role("button", name="Record an episode").click()
    expect(page.get_by_role("alert")).to_contain_text("seed")
    expect(page.get_by_label("Seed")).to_have_value("seven")
    expect(seat).to_have_value("random")
    page.get_by_label("Seed").fill("7")
    page.get_by_role("button", name="Record an episode").click()
    expect(page.locator("#recordings .state.queued")).to_be_visible()
    options = Job.objects.get(kind="replay").options
    assert (options["seed"], options["modules"]) == (7, {"player_2": "random"})


def test_text_in_the_place_of_a_traces_numbers_is_no_markup(browser_page):
    page, run = browser_page, trained_run([1])
    job = services.play(None, latest_checkpoint_of(run), Job.Kind.REPLAY, episodes=1, seed=0)
    recorded(job, actions={"default_agent": [['"/><a id="injected"/><path d="', 1]]})
    page.goto(f"/runs/{run.pk}/replays")
    expect(page.locator(".player[data-ready] path.actions")).to_have_count(1)
    expect(page.locator("#injected")).to_have_count(0)
