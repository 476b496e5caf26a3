"""A script's run, carried on and played by jobs that take only its config."""

import json
import shutil
from pathlib import Path

import pytest

from tests.installation import ENDED, wait_for
from trainer.external import PolicyClient

PACKAGE = Path(__file__).parents[1] / "sources" / "package"
SCRIPT = """
import os, signal
import ray
from corridors import Corridor
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations

signal.signal(signal.SIGTERM, signal.SIG_DFL)
os.environ["PAY"] = "3"
with ray.init(runtime_env={"env_vars": {"PAY": "3"}}):
    config = PPOConfig().environment(Corridor, env_config={"file": __file__})
    config.env_runners(num_env_runners=0, env_to_module_connector=lambda *_: FlattenObservations())
    config.training(train_batch_size=70, minibatch_size=35, num_epochs=1)
    for lr in (0.01, 0.02):
        algorithm = config.training(lr=lr).build_algo()
        algorithm.train()
        algorithm.stop()
"""


@pytest.mark.full
def test_a_scripts_second_algorithm_is_forked_evaluated_exported_and_served(rlweb, tmp_path):
    code = shutil.copytree(PACKAGE, tmp_path / "corridors")
    (code / "lab" / "twice.py").write_text(SCRIPT)
    command = ["run", "../lab/twice.py", "--code", code, "--wait", "--json"]
    done = rlweb.command(
        *command, cwd=code / "work", environment={"RLWEB_DATA_DIR": str(rlweb.data)}
    )
    assert done.returncode == 0, done.stderr
    pk = json.loads(done.stdout)["runs"][1]
    checkpoint = rlweb.run(pk)["checkpoints"][-1]["id"]

    server = rlweb.api("POST", f"checkpoints/{checkpoint}/servers", json={}).json()
    edit = {"config": {"env_runners": {"num_env_runners": 1}}, "stop": {"iterations": 2}}
    forked = rlweb.api("POST", f"runs/{pk}/fork", json=edit)
    assert forked.ok, forked.text
    evaluation = rlweb.job(f"checkpoints/{checkpoint}/evaluations", episodes=2)
    assert [episode["return"] for episode in evaluation["episodes"]] == [21, 21], evaluation
    export = rlweb.job(f"checkpoints/{checkpoint}/exports")
    assert export["state"] == "finished", export["reason"]

    fork = rlweb.wait(forked.json()["id"])
    assert (fork["state"], fork["iteration"], fork["env_steps"]) == ("finished", 2, 140), fork
    assert fork["effective_config"]["training"]["lr"] == 0.02
    assert {episode["return"] for episode in rlweb.episodes(fork["id"])} == {21}

    def served():
        found = rlweb.api("GET", f"servers/{server['id']}").json()
        assert found["state"] not in ENDED, found["reason"]
        return found["external"]

    external = wait_for(served, "the policy's address")
    client = PolicyClient(external["url"], key=external["key"])
    (action,) = client.get_action(client.start_episode(), {"place": 0, "noise": [50, 50]})
    rlweb.api("POST", f"servers/{server['id']}/stop")
    assert 2 <= action <= 6
