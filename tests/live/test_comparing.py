"""Importing results and comparing them, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.files import zipped

pytestmark = pytest.mark.needs("redis-server", "chromium")


def results():
    files = {"DQN_broken/result.json": b"?\n"}
    for rate, slope in ((0.25, 3), (0.75, 1)):
        for seed in range(4):
            rows = [
                {
                    "training_iteration": n,
                    "timesteps_total": 10 * n,
                    "episode_reward_mean": slope * n + seed,
                }
                for n in range(1, 3001)
            ]
            folder = f"PPO_<i>imported_{rate}_{seed}"
            files[f"{folder}/result.json"] = "".join(
                f"{json.dumps(row)}\n" for row in rows
            ).encode()
            files[f"{folder}/params.json"] = json.dumps(
                {"env": "CartPole-v1", "lr": rate, "seed": seed}
            ).encode()
    return {"name": "results.zip", "mimeType": "application/zip", "buffer": zipped(files)}


def test_imported_runs_are_chosen_zoomed_grouped_judged_and_downloaded(page, rlweb):
    page.goto("/runs/import")
    page.get_by_label("Zip of results").set_input_files(results())
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#said")).to_have_text("Read 9 of 9.")
    expect(page.locator("#outcomes .error")).to_have_text("Line 1 of result.json is not JSON.")

    page.goto("/?q=origin%3Dimported+lr>0.2")
    page.get_by_label("Tick all").check()
    page.locator("#chosen").get_by_role("link", name="Compare").click()
    expect(page.locator("#differences th")).to_have_text(
        ["Run", "State", "Return", "Env steps", "lr", "seed"]
    )
    expect(page.locator("#compared .legendtext").first).to_contain_text("PPO_<i>imported_0.25_0")
    box = page.locator("#compared .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.4, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, middle, steps=5)
    page.mouse.up()
    expect(page).to_have_url(re.compile("x_min=1.*x_max=1"))
    plot = "document.querySelector('#compared .plot')"
    page.wait_for_function(
        f"() => {plot}.data[0].x[0] > 1e4 && {plot}.data[0].x[1] - {plot}.data[0].x[0] == 10"
    )

    page.get_by_label("Group by").select_option("training.lr")
    expect(page.locator("#verdict strong")).to_contain_text("lr 0.25 is better than lr 0.75")
    page.reload()
    expect(page.locator("#compared .legendtext")).to_have_text(
        ["lr 0.25, 4 seeds", "lr 0.75, 4 seeds"]
    )
    for extension, wanted in (
        ("SVG", b'width="500"'),
        ("SVG", b">Score <1<"),
        ("PNG", b"\x89PNG"),
        ("CSV", b'"lr 0.25 on CartPole-v1",10,4.5,'),
    ):
        page.get_by_role("button", name="Download").click()
        page.get_by_label("Width").fill("500")
        page.get_by_label("Y label").fill("Score <1")
        with page.expect_download() as download:
            page.locator("#figure").get_by_role("button", name=extension).click()
        assert wanted in re.sub(rb"&(lt|#60);", b"<", download.value.path().read_bytes())
