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
    (run,) = rlweb.api("GET", "runs?q=origin%3Dreported+mine").json()["results"]
    assert (run["state"], run["iteration"], run["episode_count"]) == ("finished", 3, played)
    assert run["spec"]["config"]["training"]["lr"] == 0.002
    assert rlweb.token not in json.dumps(run) + next(tmp_path.rglob("params.json")).read_text()
    for episode in rlweb.episodes(run["id"]):
        assert [(part["agent"], part["module"], part["return"]) for part in episode["agents"]] == [
            (str(n), f"p{n}", part["steps"]) for n, part in enumerate(episode["agents"])
        ]
    page.goto(f"/runs/{run['id']}")
    by_module = page.locator('[data-title="Return per module"]')
    by_module.scroll_into_view_if_needed()
    expect(by_module.locator(".legendtext")).to_have_text(["p0", "p1"])
    page.get_by_role("link", name="Episodes", exact=True).click()
    expect(page.locator("#count")).to_have_text(str(int(played)))
    page.get_by_role("link", name="Matchups").click()
    expect(page.get_by_role("columnheader", name="p1").first).to_be_visible()


LEARNER = """
import json, sys, gymnasium, ray
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from trainer.reporter import reporter

ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
config = PPOConfig().environment("CartPole-v1").debugging(seed=0)
config.training(lr=0.002, train_batch_size_per_learner=1000, num_epochs=6, vf_clip_param=1e6)
config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32], fcnet_activation="relu"))
config.env_runners(num_env_runners=0, env_to_module_connector=lambda *_: MeanStdFilter())
stop = {"env_runners/episode_return_mean": 150, "training_iteration": 60}
keeping = tune.RunConfig(stop=stop, storage_path=sys.argv[1], verbose=0)
tune.Tuner("PPO", param_space=config, run_config=keeping).fit()

config = DQNConfig().environment("CartPole-v1").callbacks(reporter(name="plain"))
algorithm = config.training(num_steps_sampled_before_learning_starts=100).build_algo()
algorithm.train()
algorithm.save_to_path(sys.argv[1] + "/by-hand")
algorithm.stop()

algorithm = config.callbacks(reporter(name="doomed")).build_algo()
try:
    try:
        algorithm.train()
        raise ValueError("oops")
    finally:
        algorithm.stop()
except ValueError:
    print("[]")
"""


def test_a_checkpoint_from_elsewhere_is_trusted_and_then_evaluated_and_forked(
    page, rlweb, tmp_path
):
    with_own_ray(
        ["-c", LEARNER], tmp_path, environment={"RLWEB_URL": rlweb.url, "RLWEB_TOKEN": rlweb.token}
    )
    (imported,) = json.loads(rlweb.command("import", tmp_path, "--json").stdout)["runs"]
    (reported,) = rlweb.api("GET", "runs?q=origin%3Dreported+plain").json()["results"]
    (doomed,) = rlweb.api("GET", "runs?q=origin%3Dreported+doomed").json()["results"]
    assert (doomed["state"], doomed["reason"]) == ("failed", "The script raised ValueError: oops")
    for run, least in ((rlweb.run(imported), 150), (reported, 5)):
        (saved,) = run["checkpoints"]
        assert (saved["iteration"], saved["trusted"]) == (run["iteration"], False)
        page.goto(f"/runs/{run['id']}/checkpoints")
        page.get_by_role("link", name="Not trusted yet").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Trust it").click()
        expect(page.get_by_role("button", name="Evaluate")).to_be_visible()
        played = rlweb.job(f"checkpoints/{saved['id']}/evaluations", episodes=10)
        assert played["state"] == "finished", played["reason"]
        assert played["distribution"]["mean"] > least
        further = {"stop": {"iterations": run["iteration"] + 1}}
        fork = rlweb.wait(rlweb.api("POST", f"runs/{run['id']}/fork", json=further).json()["id"])
        assert fork["state"] == "finished", fork["reason"]
        (row,) = rlweb.metrics(fork["id"])
        assert row["iteration"] == run["iteration"] + 1
        assert run["env_steps"] + 1000 <= row["env_steps"] < run["env_steps"] + 3000
        assert row["return_mean"] > least * 0.6
