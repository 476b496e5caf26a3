import csv
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.builders import tiny
from tests.installation import wait_for
from tests.run_page import downloaded, open_tab
from trainer.spec import yaml_io

pytestmark = pytest.mark.needs("redis-server", "chromium")


def field(page, path):
    return page.locator(f'[data-field="{path}"]')


def traces(page, title):
    plot = page.locator(f'[data-title="{title}"] .plot')
    plot.scroll_into_view_if_needed()
    return plot.evaluate("plot => (plot.data ?? []).map(({name, y}) => ({name, y}))")


def wait_for_points(page, more_than):
    def drawn():
        found = traces(page, "Return")
        return len(found[-1]["y"]) if found and len(found[-1]["y"]) > more_than else 0

    return wait_for(drawn, "the chart to move")


def test_from_a_preset_to_a_live_chart_a_return_of_450_and_a_csv(page):
    page.goto("/")
    page.get_by_role("link", name="New run").first.click()
    page.get_by_role("link", name=re.compile("^PPO on CartPole")).click()
    page.wait_for_load_state()
    field(page, "debugging.seed").locator("input").fill("0")
    expect(page.locator("#fit")).to_contain_text("Fits now")
    page.get_by_role("button", name="Launch").click()

    expect(page.locator("#state")).to_have_text("running")
    page.evaluate("window.neverReloaded = true")
    wait_for_points(page, more_than=wait_for_points(page, more_than=0))
    expect(page.locator("#state")).to_have_text("finished", timeout=400_000)
    expect(page.locator("#reason")).to_have_text("Reached a mean return of 450.")
    wait_for(lambda: traces(page, "Return")[-1]["y"][-1] >= 450, "the last point")
    assert len(traces(page, "Return")[0]["y"]) > 100
    assert page.evaluate("window.neverReloaded")

    page.get_by_label("Search metrics").fill("vf explained")
    wait_for(lambda: traces(page, "learners/default_policy/vf_explained_var"), "the found chart")
    open_tab(page, "Log")
    expect(page.locator("#log")).to_contain_text("Bundle 0, main process")
    open_tab(page, "Checkpoints")
    expect(page.locator(".checkpoint")).to_have_count(1)
    rows = list(csv.DictReader(downloaded(page, "Metrics as CSV").read_text().splitlines()))
    assert [int(row["iteration"]) for row in rows] == list(range(1, len(rows) + 1))
    assert float(rows[-1]["return_mean"]) >= 450 > float(rows[-2]["return_mean"])


def test_a_multi_agent_run_shows_each_agents_module_and_stops_with_a_checkpoint(page, rlweb):
    page.goto("/runs/new")
    page.get_by_role("link", name="PPO on tag").click()
    page.get_by_role("button", name="Launch").click()

    expect(page.locator("#state")).to_have_text("running")
    expect(page.locator('[data-title="Return per module"]')).to_be_visible()
    drawn = wait_for(lambda: traces(page, "Return per module"), "the chart by module")
    assert [trace["name"] for trace in drawn] == ["hunter", "prey"]
    open_tab(page, "Episodes")
    seats = page.locator("#episodes-table tbody tr").first
    expect(seats.locator(".agent")).to_have_text([f"adversary_{n}" for n in "012"] + ["agent_0"])
    expect(seats.locator(".module")).to_have_text(["hunter", "hunter", "hunter", "prey"])

    open_tab(page, "Checkpoints")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("stopped")
    with page.expect_download() as download:
        page.locator(".checkpoint").get_by_role("link", name="Download").click()
    assert (
        "learner_group/learner/rl_module/hunter/"
        in zipfile.ZipFile(download.value.path()).namelist()
    )


def test_the_editor_answers_as_one_types(page):
    page.goto("/runs/new/edit?preset=ppo-cartpole")
    runners, lr = field(page, "env_runners.num_env_runners"), field(page, "training.lr")
    runners.locator("input").fill("8")
    expect(page.locator("#fit")).to_contain_text("Can never fit. CPU: needs 9, has 4")
    expect(page.locator("#plan .role").last).to_have_text("env runner 8")
    runners.locator("input").fill("1")
    lr.locator("input").fill("-1")
    expect(lr.locator(".error")).to_contain_text("Expected a number above 0")
    expect(lr).to_have_class(re.compile("changed"))
    lr.get_by_role("button", name="Reset lr").click()
    expect(lr.locator(".error")).to_have_count(0)
    expect(lr).not_to_have_class(re.compile("changed"))
    expect(page.locator("#fit")).to_contain_text("Fits now")


def test_a_failed_run_shows_its_cause_on_top(page, rlweb):
    pk = rlweb.launch(tiny(environment={"env_config": {"fail_at": 150}}))
    page.goto(f"/runs/{pk}")
    expect(page.locator("#cause")).to_have_text("ArithmeticError: scripted failure at step 150")
    assert rlweb.run(pk)["iteration"] == 1


def test_the_other_pages_work_offline_under_the_content_security_policy(page):
    page.goto("/api/v1/docs")
    expect(page.get_by_text("/api/v1/series").first).to_be_visible()
    page.goto("/health")
    expect(page.locator("#findings .state")).to_have_text(["up"] * 5)
    page.goto("/admin/runs/run/")
    expect(page.locator("#changelist")).to_be_visible()


OLD = """
pole:
  env: CartPole-v1
  run: PPO
  stop: {training_iteration: 1}
  config: {num_workers: 0, num_gpus: 1, train_batch_size: 200, num_sgd_iter: 1, gamma: 7, gama: 1}
"""


def test_an_old_config_is_pasted_mended_made_to_fit_and_launched(page, rlweb):
    page.goto("/runs/new")
    page.get_by_role("link", name="Convert an old config").click()
    page.get_by_label("Paste").fill(OLD)
    page.get_by_role("button", name="Convert").click()
    expect(page.locator("#notes")).to_contain_text("Did you mean gamma?")
    gamma = field(page, "training.gamma")
    expect(gamma.locator(".error")).to_contain_text("Expected a number from 0 to 1")
    gamma.locator("input").fill("0.9")
    expect(gamma.locator(".error")).to_have_count(0)
    expect(page.locator("#fit")).to_contain_text("Can never fit. GPU: needs 1, has 0")
    page.get_by_role("button", name="Set num_gpus_per_learner to 0").click()
    expect(page.locator("#fit")).to_contain_text("Fits now")
    expect(page.locator(".node .planned")).to_have_text(["0"])
    page.get_by_role("button", name="Launch").click()

    expect(page.locator("#state")).to_have_text("finished")
    training = rlweb.run(page.url.rpartition("/")[2])["effective_config"]["training"]
    assert (training["gamma"], training["num_epochs"]) == (0.9, 1)
    open_tab(page, "Config")
    expect(page.locator("#placement .state.finished")).to_contain_text("bundle 0")


def test_layers_schedules_and_rows_are_edited_in_place_and_show_in_the_yaml(page):
    page.goto("/runs/new/edit?preset=ppo-cartpole")
    layers, lr = field(page, "rl_module.model_config.fcnet_hiddens"), field(page, "training.lr")
    layers.get_by_role("button", name="Add a layer").click()
    layers.get_by_label("Size of layer 3").fill("16")
    layers.get_by_role("button", name="Remove layer 1").click()
    lr.get_by_role("button", name="Make it a schedule").click()
    lr.get_by_label("Value at point 2").fill("1e-5")
    expect(lr.get_by_role("img")).to_contain_text("100,000 steps")
    rows = field(page, "environment.env_config")
    rows.get_by_role("button", name="Add a value").click()
    rows.get_by_label("Name").fill("max_episode_steps")
    rows.get_by_label("Value", exact=True).fill("50")

    page.get_by_role("button", name="YAML", exact=True).click()
    text = page.locator("[name=yaml]")
    config = yaml_io.read(text.input_value())["config"]
    assert config["rl_module"]["model_config"]["fcnet_hiddens"] == [64, 16]
    assert config["training"]["lr"] == [[0, 0.003], [100000, 1e-5]]
    assert config["environment"]["env_config"] == {"max_episode_steps": 50}
    text.fill(text.input_value().replace("num_env_runners: 0", "num_env_runners: 9"))
    expect(page.locator("#fit")).to_contain_text("CPU: needs 10")
    page.get_by_role("button", name="Forms").click()
    expect(field(page, "env_runners.num_env_runners").locator("input")).to_have_value("9")


def test_search_finds_old_names_and_arguments_of_the_old_stack(page):
    page.goto("/runs/new/edit")
    shown = page.locator("[data-field]:visible")
    page.get_by_label("Search settings").fill("num_sgd_iter")
    expect(shown).to_have_attribute("data-field", "training.num_epochs")
    page.get_by_label("Search settings").fill("observation_filter")
    expect(shown).to_contain_text(re.compile("old API stack.*Use observations.normalize"))
