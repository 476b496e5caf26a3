"""A script with a seed learns the same under `rlweb run --no-fast-path` as by itself."""

import json

import pytest

from tests.installation import Installation, with_own_ray

SCRIPT = """
import json, sys
import gymnasium, ray
from ray.rllib.algorithms.ppo import PPOConfig

iterations = int(sys.argv[1])

class Counted(gymnasium.wrappers.RecordEpisodeStatistics):
    def __init__(self, config):
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=100))
        self.account = []

    def step(self, action):
        seen, reward, ended, truncated, info = super().step(action)
        if "episode" in info:
            self.account.append([int(info["episode"]["l"]), float(info["episode"]["r"])])
        return seen, reward, ended, truncated, {}

ray.init(address="local", include_dashboard=False)
ray.tune.register_env("counted", Counted)
algorithm = (
    PPOConfig().environment("counted").debugging(seed=1)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .training(train_batch_size_per_learner=2048, minibatch_size=512, num_epochs=8, lr=0.001)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
).build_algo()
algorithm.train()
results = [algorithm.train()["env_runners"] for _ in range(iterations)]
returns = [float(result["episode_return_mean"]) for result in results]
envs = algorithm.env_runner.env.unwrapped.envs
account = [episode for env in envs for episode in env.get_wrapper_attr("account")]
print(json.dumps({"returns": returns, "episodes": sorted(account)}))
"""


def under_rlweb(rlweb, script, iterations):
    """Returns what the script printed last, and the length and return of each stored episode."""
    done = rlweb.command("run", script, "--no-fast-path", "--wait", "--json", "--", iterations)
    assert done.returncode == 0, done.stderr
    launched = json.loads(done.stdout)
    log = rlweb.api("GET", f"scripts/{launched['id']}/log").text
    [printed] = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    episodes = rlweb.episodes(launched["runs"][0])
    return printed, sorted([episode["length"], episode["return"]] for episode in episodes)


@pytest.mark.ray
@pytest.mark.full
@pytest.mark.needs("redis-server")
def test_the_returns_are_the_same_and_the_episodes_are_the_environments_own(tmp_path):
    (tmp_path / "code").mkdir()
    script = tmp_path / "code" / "train.py"
    script.write_text(SCRIPT)
    alone = with_own_ray([str(script)], 6)
    with Installation(tmp_path) as rlweb:
        ours, stored = under_rlweb(rlweb.start(), script, 6)
    assert ours["returns"] == alone["returns"]
    assert ours["returns"][-1] > 60
    assert stored == ours["episodes"] == alone["episodes"]
