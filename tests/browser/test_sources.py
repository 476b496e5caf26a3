"""The editor, on a config that the user's code builds."""

import re

import pytest
from playwright.sync_api import expect
from ray.rllib.callbacks.callbacks import RLlibCallback

from rlweb.runs.models import Run
from tests.source_runs import bring, config, end_reading, script_runs

pytestmark = pytest.mark.usefixtures("two_cpus")


class Curriculum(RLlibCallback):
    pass


def field(page, path):
    return page.locator(f'[name="{path}"]')


def test_a_scripts_run_is_cloned_changed_and_swept(browser_page):
    bring()
    (run,) = script_runs(config().callbacks(Curriculum))
    page = browser_page
    page.goto(f"/runs/new/edit?run={run.pk}")
    expect(field(page, "training.lr")).to_have_attribute("placeholder", "0.01")
    expect(page.locator("#built")).to_contain_text("Curriculum")
    expect(page.locator(".as-built")).to_contain_text("{size: 5, walls: 2}")
    expect(page.locator("#section-observations")).to_have_count(0)
    field(page, "training.lr").fill("5e-05")  # RLlib's default, and a change to this config.
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url(re.compile(r"/runs/\d+$"))
    assert Run.objects.latest("pk").spec["config"] == {"training": {"lr": 5e-05}}

    page.goto(f"/runs/new/edit?run={run.pk}")
    field(page, "source.args").fill("--level {grid_search: [3, 4]}")
    expect(page.locator("#sweep-size")).to_contain_text("2 runs")
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url(re.compile(r"/sweeps/\d+$"))
    swept = Run.objects.filter(trial__isnull=False).order_by("pk")
    assert [(run.spec["source"]["args"][1], run.reason) for run in swept] == [
        ("3", ""),
        ("4", "Its config is being read."),
    ]


def test_a_source_is_read_on_request_and_its_values_fill_the_forms(browser_page):
    bring()
    page = browser_page
    page.goto("/runs/new/edit?algorithm=PPO&tab=yaml")
    field(page, "yaml").fill(
        "source: {function: main.build}\ncode: {package: mine}\nconfig: {training: {gamma: 0.9}}"
    )
    page.get_by_role("button", name="Forms").click()
    expect(page.locator("#unread")).to_be_visible()
    page.get_by_role("button", name="Read", exact=True).click()
    expect(page.locator("#check")).to_contain_text("Reading of main.build")
    end_reading()
    expect(field(page, "training.lr")).to_have_attribute("placeholder", "0.01")
    expect(field(page, "training.gamma")).to_have_value("0.9")
    expect(page.locator("#fit")).to_contain_text("Fits now")
