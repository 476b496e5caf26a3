"""Spaces and seeds on a real installation."""

import json

import pytest
from playwright.sync_api import expect

from tests.builders import tiny
from tests.files import write_files
from tests.live.test_code import train

pytestmark = [pytest.mark.needs("redis-server"), pytest.mark.full]

SLIPS = """
    import numpy as np
    from trainer.envs.relay import Relay

    class Slips(Relay):
        def step(self, actions):
            observations, *rest = super().step(actions)
            if self.script.total_steps > 150 and "anchor" in observations:
                observations["anchor"] = np.zeros((2, 5), np.float32)
            return observations, *rest
"""
PER_AGENT = {"mapping": [{"agents": "*", "module_per_agent": True}]}


@pytest.mark.needs("chromium")
def test_a_late_wrong_shape_on_a_remote_runner_is_named_on_the_runs_page(rlweb, page, tmp_path):
    spec = tiny("code:slips.Slips", stop={}, top=PER_AGENT, env_runners={"num_env_runners": 1})
    done = train(rlweb, spec, write_files(tmp_path / "slips", {"slips.py": SLIPS}), "--wait")
    run = rlweb.run(json.loads(done.stdout)["id"])
    assert (run["state"], len(run["jobs"])) == ("failed", 1)
    page.goto(f"/runs/{run['id']}")
    expect(page.locator("#cause")).to_contain_text(
        "observation of anchor is outside its space: it has the shape (2, 5), and the space (2,)"
    )


def test_two_jobs_with_one_seed_play_the_same_episodes_with_several_agents(rlweb):
    drawn = {"mapping": [{"agents": "*", "choose": {"x": 1, "y": 1}}]}
    spec = tiny("pettingzoo:classic/rps-v2", top=drawn, debugging={"seed": 5})
    runs = [rlweb.wait(pk) for pk in (rlweb.launch(spec), rlweb.launch(spec))]
    first, second = ([episode["agents"] for episode in rlweb.episodes(run["id"])] for run in runs)
    assert len(first) > 10
    assert first == second
