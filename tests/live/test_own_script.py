import json

import pytest
from playwright.sync_api import expect

from tests.installation import with_own_ray

pytestmark = [pytest.mark.needs("redis-server", "chromium"), pytest.mark.full]

SCRIPT = """
import json, socket, sys, ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole
from trainer.reporter import reporter

ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
config = PPOConfig().training(lr=0.002, train_batch_size_per_learner=200, num_epochs=1)
config.environment(MultiAgentCartPole, env_config={"num_agents": 2}).env_runners(num_env_runners=1)
config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
keeping = tune.RunConfig(stop={"training_iteration": 3}, storage_path=sys.argv[1], verbose=0)
config.callbacks(reporter(name="mine"))
(trial,) = tune.Tuner("PPO", param_space=config, run_config=keeping).fit()

with socket.create_server(("127.0.0.1", 0)) as deaf:
    away = reporter(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    algorithm = config.env_runners(num_env_runners=0).callbacks(away).build_algo()
    unheard = [algorithm.train()["training_iteration"] for _ in range(2)]
print(json.dumps([trial.metrics["env_runners"]["num_episodes_lifetime"], unheard]))
"""


def test_a_tune_script_has_live_pages_and_trains_on_with_no_server(page, rlweb, tmp_path):
    """A test of two clusters: the script has its own."""
    environment = {"RLWEB_URL": rlweb.url, "RLWEB_TOKEN": rlweb.token}
    played, unheard = with_own_ray(["-c", SCRIPT], tmp_path, environment=environment)
    assert unheard == [1, 2]
    (run,) = rlweb.api("GET", "runs?q=origin%3Dreported").json()["results"]
    assert (run["state"], run["iteration"], run["episode_count"]) == ("finished", 3, played)
    assert run["spec"]["config"]["training"]["lr"] == 0.002
    assert rlweb.token not in json.dumps(run) + next(tmp_path.rglob("params.json")).read_text()
    for episode in rlweb.episodes(run["id"]):
        assert [(part["agent"], part["module"], part["return"]) for part in episode["agents"]] == [
            (str(n), f"p{n}", part["steps"]) for n, part in enumerate(episode["agents"])
        ]
    page.goto(f"/runs/{run['id']}")
    expect(page.locator('[data-title="Return per module"] .legendtext')).to_have_text(["p0", "p1"])
    page.get_by_role("link", name="Episodes", exact=True).click()
    expect(page.locator("#count")).to_have_text(str(int(played)))
