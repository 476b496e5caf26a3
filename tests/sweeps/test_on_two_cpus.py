import json

import pytest
from playwright.sync_api import expect

from tests.installation import Installation, chromium, preset, wait_for

pytestmark = [pytest.mark.ray, pytest.mark.needs("redis-server", "chromium"), pytest.mark.full]


@pytest.fixture(scope="module")
def rlweb(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("sweeps")) as installation:
        yield installation.start(cpus=2)


@pytest.fixture
def page(rlweb):
    expect.set_options(timeout=120_000)
    with chromium() as browser:
        page = browser.new_context(base_url=rlweb.url).new_page()
        page.goto(rlweb.command("link").stdout.strip())
        yield page


def test_a_hopeless_rate_is_ranked_below_a_good_one(page, rlweb):
    page.goto("/runs/new/edit?preset=ppo-cartpole")
    page.locator('[name="training.lr"]').fill("{grid_search: [1e-9, 0.003]}")
    page.locator('[name="stop.env_steps"]').fill("8000")
    page.locator('[name="other:seeds"]').fill("3")
    expect(page.locator("#sweep-size")).to_contain_text("A sweep of 6 runs")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#leaderboard a.queued")).to_have_count(4)
    expect(page.locator("#state")).to_have_text("finished", timeout=400_000)
    rows = page.locator("#leaderboard tbody tr")
    expect(rows.locator("td.name")).to_have_text(["0.003", "1e-09"])
    expect(rows.locator("a.finished")).to_have_count(6)
    best, worst = map(float, rows.locator("strong").all_text_contents())
    assert best > 30 > worst

    box = page.locator("#coordinates .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + box["height"] * 0.6)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + box["height"] * 0.95, steps=5)
    page.mouse.up()
    expect(rows.locator("td.name:visible")).to_have_text(["1e-09"])
    page.get_by_role("link", name="Curves and verdict").click()
    expect(page.locator("#verdict strong")).to_contain_text("too few seeds to tell")


def test_tpe_with_early_stopping_spends_less_than_its_budget(rlweb):
    budget = 108_000  # The sweep looks every two seconds, in which a run takes some 20,000 steps.
    spec = preset("ppo-cartpole", seed=0, stop={"env_steps": budget})
    spec["config"]["training"]["lr"] = {"loguniform": [1e-8, 1e-2]}
    spec["sweep"] = {"search": "tpe", "samples": 4, "early_stopping": True}
    done = rlweb.command("train", "-", "--wait", "--json", input=json.dumps(spec))
    assert done.returncode == 0, done.stderr
    steps = [rlweb.run(pk)["env_steps"] for pk in json.loads(done.stdout)["runs"]]
    print(steps)
    assert (len(steps), max(steps) >= budget, sum(steps) < 4 * budget) == (4, True, True)


def test_a_drop_down_becomes_a_list_and_the_sweep_survives_a_restart(page, rlweb):
    page.goto("/runs/new/edit?preset=ppo-cartpole")
    page.get_by_label("Search settings").fill("use_kl_loss")
    page.get_by_role("button", name="Try several values of use_kl_loss").click()
    page.get_by_label("Search settings").fill("max_concurrent")
    page.locator('[name="sweep.max_concurrent"]').fill("1")
    page.get_by_label("Search settings").fill("")
    steps = 120_000  # The first run must outlast the page's poll, and still be there at the stop.
    page.locator('[name="stop.return"]').fill("")
    page.locator('[name="stop.env_steps"]').fill(str(steps))
    expect(page.locator("#sweep-size")).to_contain_text("A sweep of 2 runs")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#leaderboard a.running")).to_have_count(1)
    route = page.url.partition(f"{rlweb.url}/")[2]
    rlweb.stop()
    rlweb.start(cpus=2)
    wait_for(lambda: rlweb.api("GET", route).json()["state"] == "finished", "the sweep")
    runs = [rlweb.run(pk) for pk in rlweb.api("GET", route).json()["runs"]]
    assert [(run["state"], run["env_steps"] >= steps) for run in runs] == [("finished", True)] * 2
    assert [run["spec"]["config"]["training"].get("use_kl_loss", True) for run in runs] == [
        True,
        False,
    ]
