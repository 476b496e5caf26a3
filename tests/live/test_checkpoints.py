from importlib.metadata import version

import pytest
from playwright.sync_api import expect

from tests.builders import tiny
from tests.run_page import open_tab

pytestmark = pytest.mark.needs("redis-server", "chromium")


def test_save_evaluate_export_resume_and_fork_in_the_browser(page, rlweb):
    slow = {"env_config": {"step_seconds": 0.002}}
    pk = rlweb.launch(tiny(stop={}, environment=slow))
    page.goto(f"/runs/{pk}/checkpoints")
    page.get_by_role("button", name="Save one now").click()
    expect(page.locator(".checkpoint")).to_contain_text("pinned")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("stopped")
    pinned = rlweb.run(pk)["checkpoints"][0]

    page.goto(f"/checkpoints/{pinned['id']}")
    page.get_by_label("Episodes").first.fill("7")
    page.get_by_role("button", name="Evaluate").click()
    expect(page.locator("#uses .state")).to_have_count(1)
    page.get_by_role("button", name="Export").click()
    expect(page.locator("#uses .state")).to_have_text(["finished", "finished"])
    expect(page.locator("#uses")).to_contain_text("ONNX Runtime gave the same action as RLlib")
    (evaluation,) = rlweb.api("GET", f"checkpoints/{pinned['id']}/evaluations").json()["results"]
    assert [each["length"] for each in evaluation["episodes"]] == list(range(20, 27))
    with page.expect_download() as download:
        page.get_by_role("link", name=".onnx").click()
    assert b"observation" in download.value.path().read_bytes()

    page.get_by_role("link", name="Resume from here").click()
    page.get_by_label("iterations").fill(str(last := pinned["iteration"] + 2))
    page.get_by_role("button", name="Resume").click()
    open_tab(page, "Checkpoints")
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    page.goto(f"/runs/new/edit?fork={pinned['id']}")
    page.locator("[name='training.lr']").fill("0.00001")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#lineage")).to_contain_text("training.lr")
    fork = rlweb.wait(page.url.rpartition("/")[2], lambda run: run["episode_count"] > 9)
    row = rlweb.metrics(fork["id"])[0]
    assert row["iteration"] == pinned["iteration"] + 1
    assert row["learners/default_policy/default_optimizer_learning_rate"] == pytest.approx(1e-5)

    assert rlweb.wait(pk)["reason"] == f"Reached iteration {last}."
    assert [row["env_steps"] for row in rlweb.metrics(pk)] == [100 * n for n in range(1, last + 1)]


def test_the_health_page_probes_the_node(page):
    page.goto("/health")
    page.get_by_role("button", name="Probe the nodes").click()
    expect(page.locator("#probe tbody td").nth(1)).to_have_text(version("ray"))
    expect(page.locator("#probe .state")).to_have_text("yes")
