"""Runs of an installed environment each get a folder, though they have no package."""

import os

import pytest

from tests.builders import tiny
from tests.installation import Installation
from tests.outputs.builders import texts_of
from trainer.envs.registry import MODULES_VARIABLE

pytestmark = [pytest.mark.ray, pytest.mark.full]

PLUGIN = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Noting(CartPoleEnv):
    def step(self, action):
        with open("steps.csv", "a") as file:
            file.write("step\\n")
        return super().step(action)

gymnasium.register("Noting-v0", Noting)
"""


def test_two_runs_do_not_see_each_others_files(tmp_path):
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin/noting.py").write_text(PLUGIN)
    with Installation(tmp_path) as rlweb:
        paths = filter(None, [str(tmp_path / "plugin"), os.environ.get("PYTHONPATH")])
        rlweb.environment |= {MODULES_VARIABLE: "noting", "PYTHONPATH": os.pathsep.join(paths)}
        rlweb.start()
        for pk in [rlweb.launch(tiny("Noting-v0")) for _ in range(2)]:
            run = rlweb.wait(pk)
            assert run["state"] == "finished", run["reason"]
            assert texts_of(rlweb, f"runs/{pk}") == {"steps.csv": "step\n" * run["env_steps"]}
