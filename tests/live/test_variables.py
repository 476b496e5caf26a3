"""A script that needs a secret, from `rlweb run` through `logs`, `resume` and `stop`."""

import json

import pytest

from tests.live.test_scripts import TRAIN, project

SECRET = "s3cret$value+of=mine"
NEEDS_IT = TRAIN.replace(
    'register_env("corridor", lambda config: Corridor())',
    """
import os
print("level", os.environ["LEVEL"], "key", os.environ["SIM_KEY"])

def make(config):
    assert os.environ["SIM_KEY"][::-1] == "enim=fo+eulav$terc3s"
    return Corridor()

register_env("corridor", make)
""",
)


@pytest.mark.stress
def test_the_script_its_runner_and_a_resume_get_it_and_no_log_shows_it(rlweb, tmp_path):
    arguments = [*project(tmp_path, NEEDS_IT), "--env", "SIM_KEY", "--env", "LEVEL=3", "--wait"]
    done = rlweb.command("run", *arguments, "--", "--runners", 1, environment={"SIM_KEY": SECRET})
    assert done.returncode == 0, done.stderr
    [pk] = json.loads(done.stdout)["runs"]
    resumed = rlweb.command("resume", pk, "--until-stopped")
    assert resumed.returncode == 0, resumed.stderr
    run = rlweb.wait(pk, lambda run: run["iteration"] > 2)
    assert run["state"] == "running", run["reason"]
    assert rlweb.command("stop", pk, "--wait").stdout.endswith("has stopped.\n")
    log = rlweb.command("logs", pk, "--follow").stdout
    assert log.count("level 3 key $SIM_KEY") == 2
    assert SECRET not in log + json.dumps(rlweb.run(pk)) + rlweb.command("list", "--json").stdout
