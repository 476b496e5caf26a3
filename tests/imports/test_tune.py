"""A real Tune script that reports, and whose folders are then imported."""

import pytest

from rlweb.accounts.models import Token
from rlweb.accounts.services import issue_token
from rlweb.runs.models import Run
from rlweb.runs.selectors import search as conditions
from tests.builders import default_project
from tests.imports.folders import imported
from tests.installation import with_own_ray
from trainer.algorithms import load_rllib

GRID = """
import sys, ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from trainer.reporter import reporter

ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
config.training(lr=tune.grid_search([0.001, 0.002]), train_batch_size_per_learner=200, num_epochs=1)
config.callbacks(reporter(name="grid"))
keeping = tune.RunConfig(stop={"training_iteration": 2}, storage_path=sys.argv[1], verbose=0)
tuning = tune.TuneConfig(max_concurrent_trials=1)
tune.Tuner("PPO", param_space=config, run_config=keeping, tune_config=tuning).fit()
print("[]")
"""


@pytest.mark.ray
@pytest.mark.full
def test_each_trial_is_one_run_with_a_name_of_its_own(live_server, admin, tmp_path):
    default_project()
    load_rllib()  # As a server does at its start, or the first trial would not wait for it.
    token = issue_token(Token(user=admin, name="script"))
    with_own_ray(
        ["-c", GRID], tmp_path, environment={"RLWEB_URL": live_server.url, "RLWEB_TOKEN": token}
    )
    runs = Run.objects.order_by("pk")
    assert [(run.name.startswith("grid: PPO_CartPole-v1_"), run.name[-9:]) for run in runs] == [
        (True, "lr=0.0010"),
        (True, "lr=0.0020"),
    ]
    search = conditions.parse("train_batch_size = 200 kl_coeff = 0.2 seed = null", runs)
    assert runs.filter(search).count() == 2
    assert [(each.run, each.added) for each in imported(tmp_path)] == [(run.pk, 0) for run in runs]
    assert Run.objects.count() == 2
