"""`rlweb run`, on scripts with their own loops."""

import json
import textwrap

import pytest

from tests.installation import ENDED, wait_for

CORRIDOR = """
import gymnasium as gym
import numpy as np

class Corridor(gym.Env):
    observation_space = gym.spaces.Box(0, 5, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = self.steps = 0
        return np.zeros(1, "float32"), {}

    def step(self, action):
        self.place, self.steps = self.place + int(action), self.steps + 1
        done = self.place == 5
        return np.float32([self.place]), -1.0, done, self.steps == 20 and not done, {}
"""

TRAIN = """
import argparse, json
import ray, torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env
from corridor import Corridor

parser = argparse.ArgumentParser()
parser.add_argument("--runners", type=int, default=0)
parser.add_argument("--iterations", type=int, default=2)
args = parser.parse_args()
ray.init(num_cpus=1)
register_env("corridor", lambda config: Corridor())
config = (
    PPOConfig().environment("corridor").env_runners(num_env_runners=args.runners)
    .training(train_batch_size_per_learner=200, minibatch_size=100, num_epochs=1, lr=0.01)
)
algorithm = config.build_algo()
for _ in range(args.iterations):
    result = algorithm.train()
    assert "rlweb" not in repr(result["env_runners"])
    print("episodes", result["env_runners"]["num_episodes_lifetime"], "lr", algorithm.config.lr)
print("threads", torch.get_num_threads())
ray.shutdown()
"""


def project(folder, script=TRAIN):
    (folder / "code").mkdir()
    (folder / "code" / "corridor.py").write_text(CORRIDOR)
    (folder / "code" / "train.py").write_text(textwrap.dedent(script))
    return [str(folder / "code" / "train.py"), "--code", str(folder), "--json"]


def test_a_script_trains_with_an_override_and_a_remote_runner(rlweb, tmp_path):
    overrides = ["--set", "training.lr=2e-3", "--set", "resources.num_cpus_for_main_process=3"]
    done = rlweb.command("run", *project(tmp_path), *overrides, "--wait", "--", "--runners", "1")
    assert done.returncode == 0, done.stderr
    script = json.loads(done.stdout)
    [pk] = script["runs"]
    run, log = rlweb.run(pk), rlweb.api("GET", f"scripts/{script['id']}/log").text
    assert (script["state"], run["state"], run["iteration"]) == ("finished", "finished", 2), log
    episodes = rlweb.episodes(pk)
    assert f"episodes {len(episodes)}" in log
    assert "lr 0.002" in log
    assert "threads 3" in log
    assert all(episode["return"] == -episode["length"] for episode in episodes)
    [checkpoint] = rlweb.api("GET", f"runs/{pk}/checkpoints").json()["results"]
    assert checkpoint["iteration"] == 2


def test_a_config_that_can_never_fit_is_refused_with_the_override_that_fits(rlweb, tmp_path):
    done = rlweb.command("run", *project(tmp_path), "--wait", "--", "--runners", "9")
    assert done.returncode == 1
    assert json.loads(done.stdout)["runs"] == []
    assert "This can never fit" in done.stderr
    assert "Traceback" not in done.stderr
    assert "--set env_runners.num_env_runners=3" in done.stderr


def test_stopping_a_run_saves_it_and_interrupts_its_script(rlweb, tmp_path):
    done = rlweb.command(
        "run", *project(tmp_path), "--no-fast-path", "--", "--iterations", "100000"
    )

    def script():
        return rlweb.api("GET", f"scripts/{json.loads(done.stdout)['id']}").json()

    [pk] = wait_for(lambda: script()["runs"], "the script's run")
    rlweb.wait(pk, until=lambda run: run["iteration"] > 0)
    rlweb.api("POST", f"runs/{pk}/stop")
    run = rlweb.wait(pk)
    wait_for(lambda: script()["state"] in ENDED, "the script's end")
    assert (run["state"], script()["state"]) == ("stopped", "stopped")
    assert (run["spec"]["fast_path"], run["fast_path"]["used"]) == (False, [])
    checkpoints = rlweb.api("GET", f"runs/{pk}/checkpoints").json()["results"]
    assert [checkpoint["iteration"] for checkpoint in checkpoints] == [run["iteration"]]


RESTORING = """
import sys, tempfile
from ray.rllib.algorithms.ppo import PPOConfig

is_new = sys.argv[1] == "new"
config = PPOConfig().api_stack(is_new, is_new).environment("CartPole-v1")
config.env_runners(num_env_runners=0)
algorithm, folder = config.build_algo(), tempfile.mkdtemp()
if is_new:  # The checkpoint is to hold another rate than the override.
    def set_rate(learner):
        learner.get_optimizer().param_groups[0]["lr"] = 0.5
    algorithm.learner_group.foreach_learner(set_rate)
else:
    algorithm.get_policy().config["lr"] = 0.5
algorithm.save(folder)
algorithm.restore(folder)
[optimizer] = algorithm.learner_group.foreach_learner(lambda learner: learner.get_optimizer())
print("lr", optimizer.get().param_groups[0]["lr"])
"""


@pytest.mark.full
def test_an_override_outlasts_a_checkpoint_that_the_script_restores_or_is_refused(rlweb, tmp_path):
    command = ["run", *project(tmp_path, RESTORING), "--set", "training.lr=0.002", "--wait", "--"]
    done = rlweb.command(*command, "new")
    assert done.returncode == 0, done.stderr
    assert "lr 0.002" in rlweb.api("GET", f"scripts/{json.loads(done.stdout)['id']}/log").text
    refused = rlweb.command(*command, "old")
    assert "The checkpoint that the script restores sets 0.5" in refused.stderr


@pytest.mark.full
def test_stopping_an_idle_algorithms_run_leaves_the_script_training(rlweb, tmp_path):
    two = TRAIN.replace("algorithm = config", "idle = config.build_algo()\nalgorithm = config")
    done = rlweb.command("run", *project(tmp_path, two), "--", "--iterations", "100000")
    route = f"scripts/{json.loads(done.stdout)['id']}"
    wait_for(lambda: len(rlweb.api("GET", route).json()["runs"]) == 2, "both runs")
    idle, training = rlweb.api("GET", route).json()["runs"]
    rlweb.api("POST", f"runs/{idle}/stop")
    assert rlweb.wait(idle)["state"] == "stopped"
    reached = rlweb.run(training)["iteration"]
    assert rlweb.wait(training, lambda run: run["iteration"] > reached + 2)["state"] == "running"
