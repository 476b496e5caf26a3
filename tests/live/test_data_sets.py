import json

import pytest
from playwright.sync_api import expect

from tests.installation import preset
from trainer.algorithms import ALGORITHMS
from trainer.spec.paths import spec_from

pytestmark = [pytest.mark.full, pytest.mark.needs("redis-server", "chromium")]


def test_a_policy_is_trained_and_recorded_and_another_learns_from_that(page, rlweb):
    """The teacher sees normalised observations, and the pupil must not. Random play returns 22."""
    taught = preset("ppo-cartpole", seed=0, stop={"return": 150})
    teacher = rlweb.train(taught | {"observations": {"normalize": True}}, timeout=400)
    checkpoint = teacher["checkpoints"][-1]["id"]
    page.goto(f"/checkpoints/{checkpoint}")
    form = page.locator("#dataset-form")
    form.get_by_label("Name").fill("balanced")
    form.get_by_label("Episodes").fill("10")
    form.get_by_role("button").click()
    expect(page.locator("#uses")).to_contain_text("steps in 10 episodes")
    again = rlweb.command("record", checkpoint, "balanced")
    assert (again.returncode, "is taken" in again.stderr) == (1, True)

    values = ALGORITHMS["BC"].start | {
        "algorithm": "BC",
        "environment.env": "CartPole-v1",
        "offline_data.input_": "balanced",
        "offline_data.materialize_mapped_data": True,
        "offline_data.dataset_num_iters_per_learner": 100,
        "training.lr": 0.003,
        "rl_module.model_config.fcnet_hiddens": [64, 64],
        "evaluation.evaluation_config": {"explore": False},
        "evaluation.evaluation_duration": 3,
        "reporting.metrics_num_episodes_for_smoothing": 3,
        "stop.return": 120,
        "stop.iterations": 30,
    }
    pupil = rlweb.train(spec_from(values), timeout=400)
    assert pupil["reason"] == "Reached a mean return of 120."

    page.get_by_role("link", name="All data sets").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("row", name="balanced").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("row", name="balanced")).to_have_count(0)
    done = rlweb.command("record", pupil["checkpoints"][-1]["id"], "copy", "--episodes=5", "--json")
    assert json.loads(done.stdout)["recording"]["return_mean"] > 80, done.stderr
