"""Importing results and comparing them, in Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.files import zipped
from tests.reporting import reported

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
    expect(page.locator("#import-status")).to_have_text("Read 9 of 9.")
    expect(page.locator("#outcomes .error")).to_contain_text("Line 1 of result.json is not JSON.")

    page.goto("/?q=origin%3Dimported+lr>0.2")
    page.get_by_label("Select all").check()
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
        ("SVG", b">Slow &amp; steady<"),
        ("PNG", b"\x89PNG"),
        ("CSV", b'"lr 0.25 on CartPole-v1",1'),
    ):
        page.get_by_role("button", name="Download").click()
        page.get_by_label("Width").fill("500")
        page.get_by_label("Y label").fill("Score <1")
        page.get_by_label("Legend").fill("Slow & steady\n")
        with page.expect_download() as download:
            page.locator("#figure").get_by_role("button", name=extension).click()
        saved = download.value.path().read_bytes().replace(b"&#38;", b"&amp;")
        assert wanted in re.sub(rb"&(lt|#60);", b"<", saved)
    _, x, centre, *_ = saved.splitlines()[1].split(b",")
    assert 1e4 < float(x) < 2e4
    assert float(centre) == pytest.approx(0.3 * float(x) + 1.5)


def test_chosen_metrics_outlast_a_change_and_are_zoomed_together(page, rlweb):
    run = reported(rlweb, "two", {"loss": np.arange(100.0), "kl": np.arange(100.0)})
    page.goto(f"/compare?run={run}&metric=loss")
    page.get_by_label("Another metric").fill("kl")
    page.get_by_label("Smoothing").focus()
    expect(page.locator("#compared h3")).to_have_text(["loss", "kl"])
    expect(page.locator("#compared .scatterlayer .trace")).to_have_count(2)
    box = page.locator("#compared .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.4, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, middle, steps=5)
    page.mouse.up()
    page.wait_for_function("() => document.querySelectorAll('.plot')[1]?.data[0].x[0] > 3000")
    expect(page.locator("#compared h3")).to_have_text(["loss", "kl"])


PLOT = "document.querySelector('#compared .plot')"


def drawn(page, url, lines):
    """Each line's x and y, and the ranges of the axes."""
    page.goto(url)
    expect(page.locator("#compared .scatterlayer .trace")).to_have_count(lines)
    axes = f"[{PLOT}.layout.xaxis.range, {PLOT}.layout.yaxis.range]"
    return page.evaluate(f"() => [{PLOT}.data.map((line) => [line.x, line.y]), ...{axes}]")


@pytest.mark.parametrize("width", [390, 1400])
def test_a_dip_in_a_long_run_and_a_short_run_are_both_in_view(page, rlweb, width):
    flat = np.full(50_000, 80.0)
    flat[31_337] = 0
    runs = [reported(rlweb, "a", {"return_mean": each}) for each in (flat, np.full(5, 500.0))]
    page.set_viewport_size({"width": width, "height": 800})
    (long, short), xs, ys = drawn(page, f"/compare?run={runs[0]}&run={runs[1]}", 2)
    assert {(100, 80), (3_133_800, 0), (5_000_000, 80)} <= set(zip(*long, strict=True))
    assert short[1] == [500] * 5
    assert (xs[0] <= 100, xs[1] >= 5_000_000, ys[0] <= 0, ys[1] >= 500) == (True,) * 4
    mark = page.locator("#compared .scatterlayer .trace").nth(1).bounding_box()
    assert min(mark["width"], mark["height"]) >= 4


def test_the_axis_leaves_out_nan_and_infinity(page, rlweb):
    run = reported(rlweb, "gaps", {"loss": np.array([1, np.nan, np.inf, -np.inf, 2])})
    ((_, y),), _, (low, high) = drawn(page, f"/compare?run={run}&metric=loss", 1)
    assert y == [1, None, None, None, 2]
    assert 0.8 < low <= 1 < 2 <= high < 2.2


def test_a_narrow_column_shows_sign_and_magnitude_and_sorts_as_numbers(page, rlweb):
    for value in (1.119e-13, -467075626.89, 9.0, 10.0):
        reported(rlweb, "narrow", {"return_mean": np.array([value])}, vf_loss_coeff=value)
    page.set_viewport_size({"width": 390, "height": 800})
    for sort in ("return_mean", "training.vf_loss_coeff"):
        page.goto(f"/?q=narrow&columns=vf_loss_coeff&sort={sort}")
        for column in (3, 8):
            cells = page.locator(f"#runs tbody td:nth-child({column})")
            shown = [float(each.replace(",", "")) for each in cells.all_inner_texts()]
            assert shown == pytest.approx([-467075626.89, 1.119e-13, 9, 10], rel=1e-3, abs=0)
            assert cells.evaluate_all(
                "(all) => all.every((td) => td.scrollWidth <= td.clientWidth)"
            )
