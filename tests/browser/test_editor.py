"""The editor in Chromium: its draft, its fixes, its check, its forks and its sections."""

import re

import pytest
from playwright.sync_api import expect

from rlweb.checks.models import Check
from rlweb.runs.models import Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.services import lifecycle, resume_and_fork
from tests.builders import RELAY, trained_run

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.usefixtures("two_cpus")]

PRESET = "/runs/new/edit?preset=ppo-cartpole"


@pytest.fixture
def page(browser_page):
    return browser_page


def control(page, name):
    return page.locator(f'[name="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def ready(page):
    """Waits until the editor's scripts have drawn the form."""
    expect(page.locator(".layers").first).to_be_attached()


def opened(page, address=PRESET):
    page.goto(address)
    ready(page)
    return page


def test_a_draft_with_invalid_values_and_new_rows_survives_a_reload_and_back(page):
    control(opened(page), "training.gamma").fill("1,5")
    rows = page.locator('[data-field="environment.env_config"]')
    rows.get_by_role("button", name="Add a value").click()
    rows.get_by_label("Name").fill("half typed")

    for leave_and_return in (page.reload, lambda: (page.goto("/cluster"), page.go_back())):
        leave_and_return()
        expect(control(page, "training.gamma")).to_have_value("1,5")
        expect(rows.get_by_label("Name")).to_have_value("half typed")
        expect(page.locator("#plan")).to_contain_text("decimals with a point")
    control(page, "env_runners.num_env_runners").fill("8")
    expect(page.locator("#fit")).to_contain_text("needs 9")


@pytest.mark.parametrize(("tab", "name"), [("YAML", "yaml"), ("Old config", "old-text")])
@pytest.mark.full
def test_unreadable_text_survives_a_reload_and_back(page, tab, name):
    button(opened(page), tab).click()
    page.wait_for_url(re.compile("tab=(yaml|old)"))
    control(page, name).fill("# mine\nlr: [1,")
    for leave_and_return in (page.reload, lambda: (page.goto("/cluster"), page.go_back())):
        leave_and_return()
        expect(control(page, name)).to_have_value("# mine\nlr: [1,")


@pytest.mark.full
def test_back_from_another_tab_or_a_launch_shows_the_latest_draft(page):
    control(opened(page), "name").fill("first")
    button(page, "YAML").click()
    page.wait_for_url(re.compile("tab=yaml"))
    text = control(page, "yaml")
    text.fill(text.input_value().replace("first", "second"))
    page.go_back()
    expect(control(page, "name")).to_have_value("second")
    button(page, "Launch").click()
    page.wait_for_url(re.compile(r"/runs/\d+"))
    page.go_back()
    expect(control(page, "name")).to_have_value("second")
    assert Run.objects.get().name == "second"


@pytest.mark.full
def test_two_tabs_keep_their_own_drafts_and_a_preset_opens_afresh(page):
    other = page.context.new_page()
    usual = control(opened(page), "name").input_value()
    control(page, "name").fill("left")
    control(opened(other), "name").fill("right")
    for tab, name in ((page, "left"), (other, "right")):
        tab.reload()
        expect(control(tab, "name")).to_have_value(name)

    expect(control(opened(page), "name")).to_have_value(usual)
    page.goto("/runs/new")
    expect(page.locator("#drafts a")).to_have_text([re.compile("^left")])
    page.locator("#drafts a").click()
    expect(control(page, "name")).to_have_value("left")


@pytest.mark.full
def test_another_algorithms_setting_is_offered_for_removal(page):
    opened(page).get_by_label("Search settings").fill("vf_clip_param")
    control(page, "training.vf_clip_param").fill("1000")
    page.get_by_label("Search settings").fill("")
    control(page, "algorithm").select_option("APPO")
    problem = page.locator('#plan [data-about="training.vf_clip_param"]')
    expect(problem.locator(".fix")).to_have_text("Remove vf_clip_param")
    problem.locator(".fix").click()
    expect(problem).to_have_count(0)
    expect(control(page, "training.clip_param")).to_have_value("")


def test_a_check_is_out_of_date_once_what_it_depends_on_has_changed(page):
    button(opened(page), "Check").click()
    state = page.locator("#check-state")
    expect(state).to_have_text("queued")
    lifecycle.move(Check.objects.get().job, ["queued"], "finished")
    expect(state).to_have_text("passed")

    control(page, "training.gamma").fill("0.5")
    control(page, "env_runners.num_env_runners").fill("8")
    expect(page.locator("#fit")).to_contain_text("needs 9")
    expect(state).to_have_text("passed")

    control(page, "environment.env").fill("Acrobot-v1")
    expect(state).to_have_text("out of date, since environment.env changed")
    page.reload()
    expect(state).to_have_text("out of date, since environment.env changed")
    control(page, "environment.env").fill("CartPole-v1")
    expect(state).to_have_text("passed")


@pytest.mark.full
def test_the_clone_of_a_fork_starts_where_the_fork_did_unless_told_otherwise(page, admin):
    start = latest_checkpoint_of(trained_run([1, 2]))
    fork = resume_and_fork.fork(admin, start, {})
    for wants_fresh_weights, expected in ((False, start), (True, None)):
        page.goto(fork.get_absolute_url())
        page.get_by_role("link", name="Clone").click()
        expect(page.locator("#editor")).to_contain_text(f"A new run from {start}")
        if wants_fresh_weights:
            page.get_by_role("link", name="clone it with fresh weights").click()
            expect(page.locator("#editor")).to_contain_text("This clone starts from fresh weights")
        button(page, "Launch").click()
        page.wait_for_url(re.compile(r"/runs/\d+"))
        clone = Run.objects.latest("pk")
        assert (clone != fork, clone.forked_from) == (True, expected)


def test_fork_it_on_the_resume_page_takes_the_chosen_checkpoint(page):
    run = trained_run([1, 2, 3])
    earliest = min(checkpoints_of_run(run), key=lambda checkpoint: checkpoint.iteration)
    assert earliest != latest_checkpoint_of(run)
    page.goto(f"/runs/{run.pk}/resume")
    page.get_by_label("Checkpoint").select_option(str(earliest.pk))
    page.get_by_text("fork it").click()
    expect(control(page, "fork")).to_have_value(str(earliest.pk))
    run.refresh_from_db()
    assert run.state == "stopped"


def leading(page):
    ids = page.locator(".sections > section[id^=section-]").evaluate_all("s => s.map(e => e.id)")
    return [name.removeprefix("section-") for name in ids]


@pytest.mark.parametrize(
    ("query", "special"),
    [
        ("preset=ppo-cartpole", {"env_runners"}),
        ("preset=appo-cartpole", {"env_runners", "learner_queue"}),
        ("preset=ppo-external", {"external", "learner_queue"}),
        ("preset=ppo-tag", {"env_runners", "multi_agent", "matchups", "self_play"}),
        ("algorithm=BC", {"offline_data"}),
    ],
)
@pytest.mark.full
def test_the_sections_that_apply_come_first(page, query, special):
    found = leading(opened(page, f"/runs/new/edit?{query}"))
    assert set(found) == {"run", "environment", "training", "rl_module", "stop"} | special


def test_a_section_moves_up_when_the_environment_calls_for_it(page):
    expect(opened(page).locator("#section-multi_agent")).to_be_hidden()
    control(page, "environment.env").fill(RELAY)
    expect(page.locator(".sections > #section-self_play")).to_be_visible()
    assert leading(page)[3:8] == ["rl_module", "multi_agent", "matchups", "self_play", "stop"]


@pytest.mark.full
def test_a_folded_group_never_hides_a_changed_value_or_an_error(page):
    reporting, self_play = (page.locator(f"#section-{s}") for s in ("reporting", "self_play"))
    expect(opened(page).locator("#section-fault_tolerance")).to_be_hidden()
    button(page, "Rarely changed").click()
    reporting.locator("details.more").evaluate("fold => fold.open = true")
    control(page, "reporting.min_time_s_per_iteration").fill("3")
    button(page, "Rarely changed").click()
    for _ in ("as typed", "as drawn again"):
        expect(control(page, "reporting.min_time_s_per_iteration")).to_have_value("3")
        expect(control(page, "reporting.min_time_s_per_iteration")).to_be_visible()
        expect(page.locator("#section-fault_tolerance")).to_be_hidden()
        page.reload()

    button(page, "YAML").click()
    page.wait_for_url(re.compile("tab=yaml"))
    control(page, "yaml").fill(control(page, "yaml").input_value() + "self_play: {games: -1}")
    button(page, "Forms").click()
    expect(self_play.locator(".error").first).to_be_visible()
    page.get_by_label("Search settings").fill("max_num_env_runner_restarts")
    expect(control(page, "fault_tolerance.max_num_env_runner_restarts")).to_be_visible()


def test_back_after_launch_says_so_and_another_tab_says_that_it_lacks_the_draft(page):
    control(opened(page), "training.gamma").fill("0.5")
    address = page.evaluate("location.href")
    button(page, "Launch").click()
    expect(page.locator("#state")).to_have_text("queued")
    page.go_back()
    expect(page.locator("#was-launched")).to_be_visible()
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    button(page, "Launch").click()
    assert (len(asked), Run.objects.count()) == (1, 1)
    expect(opened(page.context.new_page(), address).locator("#not-here")).to_be_visible()
