"""The random play that comes with the reading of a source, on a real installation."""

import json

import pytest

from tests.files import write_files

pytestmark = [pytest.mark.needs("redis-server"), pytest.mark.full]

FILES = {
    "main.py": """
        import os
        from gymnasium.envs.classic_control import CartPoleEnv
        from ray.rllib.algorithms.ppo import PPOConfig

        class Pole(CartPoleEnv):
            def __init__(self, config):
                super().__init__()
                self.crashes = config["crashes"]
            def step(self, action):
                if self.crashes:
                    os._exit(1)
                return super().step(action)

        def build(crashes, case):
            config = PPOConfig().environment(Pole, env_config={"crashes": crashes})
            return config.env_runners(num_env_runners=0)
    """
}


@pytest.mark.parametrize("case", ["played", "crashes", "not wanted"])
def test_a_source_is_read_whatever_comes_of_its_random_play(rlweb, tmp_path, case):
    arguments = {"crashes": case == "crashes", "case": case}
    data = {
        "source": {"function": "main.build", "args": arguments},
        "diagnosis": {"random_baseline": case != "not wanted"},
    }
    folder = write_files(tmp_path / "pole", FILES)
    done = rlweb.command("train", "-", "--code", folder, "--check", input=json.dumps(data))
    assert done.returncode == 0, done.stderr
    plan = rlweb.api("POST", "plan", json=data | {"code": {"package": "pole"}}).json()
    assert plan["verdict"] != "unknown"
    assert ("training.vf_clip_param" in plan["warnings"]) == (case == "played")
