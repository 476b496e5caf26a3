import json

import pytest

from tests.live.test_scripts import TRAIN, project

pytestmark = pytest.mark.full

WITH_REPORTER = TRAIN.replace(
    "algorithm = config.build_algo()",
    "from trainer.reporter import reporter\n"
    "algorithm = config.callbacks(reporter(URL, TOKEN, name='twice')).build_algo()",
).replace("ray.shutdown()", "algorithm.save_to_path(SAVED)")


def test_a_launched_script_that_calls_the_reporter_makes_one_run_and_plain_checkpoints(
    rlweb, tmp_path
):
    assert "reporter(" in WITH_REPORTER
    script = f"URL, TOKEN = {rlweb.url!r}, {rlweb.token!r}\n{WITH_REPORTER}"
    script = script.replace("SAVED", repr(str(tmp_path / "saved")))
    done = rlweb.command("run", *project(tmp_path, script), "--wait")
    assert done.returncode == 0, done.stderr
    launched = json.loads(done.stdout)
    [pk] = launched["runs"]
    log = rlweb.api("GET", f"scripts/{launched['id']}/log").text
    assert f"episodes {len(rlweb.episodes(pk))}" in log
    assert rlweb.api("GET", "runs?q=origin%3Dreported+twice").json()["results"] == []
    assert b"trainer.job" not in (tmp_path / "saved/algorithm_state.pkl").read_bytes()
