"""The editor, on a spec that names its own Algorithm and mapping function."""

import re

import pytest
from playwright.sync_api import expect

from rlweb.packages import services as packages
from rlweb.packages.folders import read_folder
from rlweb.runs.models import Run
from tests.builders import RELAY
from tests.installation import ROOT
from tests.run_page import open_tab

pytestmark = [pytest.mark.usefixtures("two_cpus"), pytest.mark.full]


def name(page, role, path, value, args=""):
    page.get_by_role("button", name=re.compile(f"Add an? {role} to {path}")).click()
    field = page.locator(f'[name="{path}/name"]')
    suggested = page.locator(f'#{field.get_attribute("list")} option[value="{value}"]')
    expect(suggested).to_have_count(1)
    field.fill(value)
    page.locator(f'[name="{path}/value"]').fill(args)


def test_they_are_chosen_in_the_forms_and_launched(browser_page, admin):
    packages.bring(admin, "team", read_folder(ROOT / "tests/job/team"))
    page = browser_page
    page.goto("/runs/new/edit?algorithm=PPO&tab=yaml")
    page.locator('[name="yaml"]').fill(
        "algorithm: PPO\ncode: {package: team}\nconfig:\n"
        f"  environment: {{env: '{RELAY}'}}\n  env_runners: {{num_env_runners: 0}}\n"
        "  multi_agent: {policies: [steady, a, b]}"
    )
    page.get_by_role("button", name="Forms").click()
    expect(page.locator("#algorithm option", has_text="Custom")).to_have_count(1)
    page.locator("#section-code .more > summary").click()
    name(page, "algorithm", "code.algorithm", "parts.Counting", "stride: 2")
    name(page, "mapping function", "code.mapping", "parts.by_name")
    name(page, "evaluation function", "code.evaluation", "parts.play_some", "episodes: 1")
    expect(page.locator("#agents")).to_contain_text("pacer → parts.by_name")
    expect(page.locator("#plan")).to_contain_text("it would never be called")
    page.locator("#plan").get_by_role("button", name="Set evaluation_interval to 1").click()
    expect(page.locator(".problem-list")).to_have_count(0)
    page.locator('[name="training.gamma"]').fill("0.99")  # RLlib's default, and not the class's.
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url(re.compile(r"/runs/\d+$"))
    launched = Run.objects.get().spec
    assert launched["code"]["algorithm"] == {"name": "parts.Counting", "args": {"stride": 2}}
    assert launched["code"]["mapping"] == "parts.by_name"
    assert launched["config"]["training"] == {"gamma": 0.99}
    open_tab(page, "Episodes")
    expect(page.get_by_role("link", name="Matchups")).to_be_visible()
