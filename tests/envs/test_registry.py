import os
import subprocess
import sys

from tests.files import write_files
from tests.installation import ROOT
from trainer.envs.registry import MODULES_VARIABLE

PROGRAM = """
import sys
from trainer.envs import registry

for env_id in ("CartPole-v1", "pettingzoo:rlweb/relay-v0"):
    registry.make(env_id, {})
    print([name for name in ("mine", "mpe2") if name in sys.modules], file=sys.stderr)
"""


def test_gymnasiums_own_environments_are_made_without_importing_the_games(tmp_path):
    path = os.pathsep.join([str(ROOT), str(write_files(tmp_path, {"mine.py": ""}))])
    variables = os.environ | {MODULES_VARIABLE: "mine", "PYTHONPATH": path}
    command = [sys.executable, "-Wignore", "-c", PROGRAM]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.stderr.splitlines()[-2:] == ["['mine']", "['mine', 'mpe2']"]
