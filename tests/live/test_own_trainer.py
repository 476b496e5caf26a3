"""A project with a `trainer` of its own, and the example that the README runs."""

import json

import pytest

from tests.files import write_files
from tests.installation import ROOT

EXAMPLE = ROOT / "examples/corridor"


@pytest.mark.full
def test_the_example_learns_with_its_environment_in_a_folder_named_trainer(rlweb, tmp_path):
    script = (EXAMPLE / "train.py").read_text().replace("from corridor", "from trainer.corridor")
    write_files(
        tmp_path, {"train.py": script, "trainer/corridor.py": (EXAMPLE / "corridor.py").read_text()}
    )
    remote = ["--set", "env_runners.num_env_runners=1"]
    done = rlweb.command("run", str(tmp_path / "train.py"), *remote, "--wait", "--json")
    assert done.returncode == 0, done.stderr
    [pk] = json.loads(done.stdout)["runs"]
    run = rlweb.run(pk)
    assert run["return_mean"] > 0.8
    assert run["episode_count"] > 100
    assert run["checkpoints"][-1]["iteration"] == 10
