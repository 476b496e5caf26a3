"""The setup test on a real installation."""

import json

import pytest
from playwright.sync_api import expect

from tests.installation import ROOT
from tests.probes.test_training import small

pytestmark = pytest.mark.needs("redis-server")

PACKAGE = ROOT / "tests" / "probes" / "package"


def by_command(rlweb, data):
    data["code"].pop("package")
    arguments = ("train", "-", "--code", PACKAGE, "--test-setup", "--json")
    return rlweb.command(*arguments, input=json.dumps(data))


@pytest.mark.full
def test_the_command_names_the_broken_step_or_the_users_line(rlweb):
    done = by_command(rlweb, small("IMPALA", learner="UndiscountedImpala"))
    assert done.returncode == 1
    assert "The broken step is discounting." in done.stderr
    assert [one["probe"] for one in json.loads(done.stdout)["broken"]] == ["delayed-reward"]

    found = json.loads(by_command(rlweb, small("IMPALA", learner="RaisesInItsThread")).stdout)
    assert found["state"] == "failed"
    assert found["reason"].startswith("KeyError: 'advantage' (learners.py, line ")


@pytest.mark.needs("chromium")
def test_the_button_tests_a_preset(page):
    page.goto("/runs/new/edit?preset=ppo-cartpole")
    page.get_by_role("button", name="Test my setup").click()
    expect(page.locator("#check-state")).to_have_text("passed")
    expect(page.locator("#check .probes .state")).to_have_text(["passed"] * 5)
    expect(page.locator("#setup-summary")).to_contain_text("pass all five probes")
