"""A project with a `trainer` of its own, and the example that the README runs."""

import io
import json
import zipfile

import pytest
from ray.rllib.core.rl_module import RLModule

from tests.files import write_files
from tests.installation import ROOT
from trainer.report.foreign import MODULES

EXAMPLE = ROOT / "examples/corridor"


@pytest.mark.full
def test_the_example_learns_and_resumes_with_its_environment_in_a_folder_named_trainer(
    rlweb, tmp_path
):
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

    assert rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {"iterations": 11}}).ok
    resumed = rlweb.wait(pk)
    assert (resumed["state"], resumed["iteration"]) == ("finished", 11), resumed["reason"]
    assert resumed["return_mean"] > 0.8
    saved = f"checkpoints/{resumed['checkpoints'][-1]['id']}"
    evaluation = rlweb.job(f"{saved}/evaluations", episodes=3)
    assert [episode["length"] for episode in evaluation["episodes"]] == [10] * 3, evaluation
    zipfile.ZipFile(io.BytesIO(rlweb.api("GET", f"{saved}/file").content)).extractall(tmp_path)
    assert RLModule.from_checkpoint(tmp_path / MODULES / "default_policy").action_space.n == 2
