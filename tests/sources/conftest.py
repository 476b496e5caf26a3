import os
import sys

import pytest
from ray.actor import ActorClass
from ray.tune.trainable import trainable

from trainer.sources.capturing import capture
from trainer.spec.blocks.source import Source
from trainer.user_code import FOLDER_PREFIX

IMPORTS = """
import ray
from ray import tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
config = PPOConfig().environment("CartPole-v1")
"""


@pytest.fixture
def captured(tmp_path, monkeypatch):
    """Captures a script, or a function of it, here. What that changes is put back afterwards."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(ActorClass, "_remote", ActorClass._remote)
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", trainable.DEFAULT_STORAGE_PATH)
    packages = []

    def of(text, **source):
        packages.append(package := tmp_path / f"{FOLDER_PREFIX}{len(packages)}")
        (package / "data").mkdir(parents=True)
        (package / "mine.py").write_text(IMPORTS + text)
        monkeypatch.chdir(package)
        sys.path.insert(0, str(package))
        try:
            return capture(
                Source(**({} if "function" in source else {"script": "mine.py"}) | source)
            )
        finally:
            sys.modules.pop("mine", None)

    return of
