"""`rlweb report` on a script with a remote learner and a remote evaluation runner."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.installation import ROOT, with_own_ray
from trainer.report.run_folders import run_folders_in

pytestmark = [pytest.mark.ray, pytest.mark.full]

SCRIPT = """
import ray, torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from callbacks import EachKind

class Drawing(PPOTorchLearner):
    def after_gradient_based_update(self, **others):
        super().after_gradient_based_update(**others)
        self.metrics.log_value("filters", torch.rand(3, 8, 8), reduce="item_series")

ray.init(num_cpus=3, include_dashboard=False)
config = PPOConfig().environment("CartPole-v1").callbacks(EachKind).env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=40, minibatch_size=20, num_epochs=1)
config.learners(num_learners=1, learner_class=Drawing)
config.evaluation(evaluation_interval=2, evaluation_num_env_runners=1, evaluation_duration=1)
algorithm = config.build_algo()
for _ in range(3):
    algorithm.train()
print("{}")
"""


def test_the_folder_has_each_item_though_the_script_just_exits(tmp_path):
    shutil.copy(Path(__file__).with_name("callbacks.py"), tmp_path)
    (tmp_path / "train.py").write_text(SCRIPT)
    with_own_ray([ROOT / "manage.py"], "report", "train.py", "--offline", "runs", cwd=tmp_path)
    (folder,) = run_folders_in(tmp_path / "runs")
    found = Counter()
    for number, event in enumerate(map(json.loads, folder.lines()), 1):
        if event["kind"] == "media":
            assert folder.file(number, is_checkpoint=False).stat().st_size == event["file"]["size"]
            images = (item for item in event["items"] if item["content_type"] == "image/png")
            found.update((item["name"], item["iteration"]) for item in images)
    names = ("env_runners/frame", "learners/filters", "added")
    each = [(name, number) for name in names for number in (1, 2, 3)]
    assert found == Counter([*each, ("evaluation/env_runners/frame", 2)])
    assert event["state"] == "finished"
