"""Integer keys of a YAML file reach the environment in every kind of job."""

import json

import pytest

from tests.files import write_files
from tests.installation import ENDED, wait_for

pytestmark = pytest.mark.needs("redis-server")

SHOP = """
    from trainer.envs.scripted import Countdown

    class Shop(Countdown):
        def __init__(self, config):
            super().__init__()
            self.pay = config["prices"][1] + config["prices"]["1"]

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.pay, *rest
"""
SPEC = """
algorithm: PPO
config:
  environment: {env: "code:shop.Shop", env_config: {prices: {1: 1.0, "1": 10.0}}}
  env_runners: {num_env_runners: 1}
  training: {train_batch_size: 100, minibatch_size: 50, num_epochs: 1}
stop: {iterations: 1}
"""


@pytest.mark.full
def test_a_run_its_resume_its_fork_and_an_evaluation_all_get_them(rlweb, tmp_path):
    folder = write_files(tmp_path / "shop", {"shop.py": SHOP})
    done = rlweb.command("train", "-", "--code", folder, "--json", "--wait", input=SPEC)
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)["id"]
    assert rlweb.api("POST", f"runs/{run}/resume", json={"stop": {"iterations": 2}}).ok
    wait_for(lambda: (found := rlweb.run(run))["state"] in ENDED and len(found["jobs"]) == 2, "it")
    edit = "{config: {environment: {env_config: {prices: {1: 2.0, '1': 10.0}}}}}"
    fork = rlweb.api("POST", f"runs/{run}/fork", data=edit).json()["id"]
    checkpoint = rlweb.api("GET", f"runs/{run}/checkpoints").json()["results"][0]["id"]
    evaluation = rlweb.job(f"checkpoints/{checkpoint}/evaluations", episodes=1)
    assert rlweb.wait(fork)["state"] == "finished"

    def pay_in(episodes):
        return {episode["return"] / episode["length"] for episode in episodes}

    assert {episode["iteration"] for episode in rlweb.episodes(run)} == {1, 2}
    assert pay_in(rlweb.episodes(run)) == pay_in(evaluation["episodes"]) == {11}
    assert pay_in(rlweb.episodes(fork)) == {12}
    shown = rlweb.run(run)["effective_config"]["environment"]["env_config"]
    assert shown == {"prices": {"!!int 1": 1, "1": 10}}
