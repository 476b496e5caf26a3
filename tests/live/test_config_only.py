"""`rlweb run --config-only`, on a script that no job has read."""

import json

from tests.live.test_scripts import project


def test_the_config_is_read_and_trained_without_the_scripts_loop(rlweb, tmp_path):
    options = ["--config-only", "--set", "stop.iterations=3", "--set", "training.lr=2e-3", "--wait"]
    done = rlweb.command("run", *project(tmp_path), *options, "--", "--iterations", "1")
    assert done.returncode == 0, done.stderr
    assert "has not been read yet" in done.stderr
    launched = json.loads(done.stdout)
    assert launched == {"id": launched["id"], "state": "finished", "runs": [launched["id"]]}
    run = rlweb.run(launched["id"])
    assert (run["spec"]["algorithm"], run["iteration"]) == ("PPO", 3)
    found = rlweb.api("GET", "runs?q=training.lr=0.002 training.minibatch_size=100").json()
    assert run["id"] in [row["id"] for row in found["results"]]
