"""Real runs that are spoilt, and the fixes that their Diagnosis tabs offer."""

import pytest
from playwright.sync_api import expect

from benchmarks.diagnosis.cases import FAULTS
from tests.files import zipped
from tests.installation import ROOT, preset
from trainer.spec.paths import changed

pytestmark = pytest.mark.needs("redis-server", "chromium")
STEPS = 50_000
_HUGE_REWARDS = FAULTS["rewards times 1,000"].changes


def case(kind, changes, good_return=150, marks=pytest.mark.full):
    return pytest.param(kind, changes, good_return, id=kind, marks=marks)


@pytest.mark.parametrize(
    ("kind", "changes", "good_return"),
    [
        case("update-too-large", FAULTS["lr 0.3"].changes, marks=()),
        case("update-too-small", FAULTS["lr 1e-7"].changes),
        case("value-clipped", {"training.vf_clip_param": 0.01}),
        case("observation-scale", FAULTS["observations times 1,000"].changes),
        case("reward-scale", _HUGE_REWARDS | {"training.vf_clip_param": 10}, 150_000),
        case("dead-units", FAULTS["negative biases"].changes),
    ],
)
def test_the_offered_fix_gives_a_run_that_learns(rlweb, page, kind, changes, good_return):
    faults = {"faults.py": (ROOT / "benchmarks/diagnosis/faults.py").read_bytes()}
    assert rlweb.api("POST", "packages/faults", data=zipped(faults)).ok
    spoilt = changed(preset("ppo-cartpole", seed=0), changes)
    spoilt["stop"] = {"return": good_return, "env_steps": 3 * STEPS}
    if "code" in spoilt:
        spoilt["code"]["package"] = "faults"
    parent = rlweb.launch(spoilt)
    page.goto(f"/runs/{parent}/diagnosis")
    expect(page.locator(".cause > .finding").first).to_have_id(kind)
    rlweb.api("POST", f"runs/{parent}/stop")
    rlweb.wait(parent)
    page.reload()

    page.locator(f"#fix-{kind}").click()
    expect(page.locator("#against-parent")).to_be_visible()
    fixed = rlweb.wait(int(page.url.split("/")[-2]), timeout=600)
    assert fixed["return_mean"] >= good_return, fixed["reason"]
    assert rlweb.api("GET", f"runs/{fixed['id']}/diagnosis").json()["findings"] == []
    expect(page.locator("#against-parent strong").first).to_have_text("gone")
    assert 15 < rlweb.metrics(fixed["id"])[0]["random_play/return_mean"] / (good_return / 150) < 35
