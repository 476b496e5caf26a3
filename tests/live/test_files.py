"""The files that the user's code writes on a real Ray."""

import io
import os
import signal
import zipfile

import pytest

from tests.builders import tiny
from tests.files import zipped
from tests.installation import wait_for
from tests.live.test_tune import Script
from tests.outputs.builders import texts_of, writing_spec


def test_a_runners_files_hold_its_steps_and_none_of_a_check_or_the_baseline(rlweb):
    run = rlweb.train(writing_spec(rlweb, env_runners={"num_env_runners": 1}))
    assert run["state"] == "finished", run["reason"]
    texts = texts_of(rlweb, f"runs/{run['id']}")
    assert set(texts) == {"steps.csv", "closed.txt", "iterations.csv", "logdir/last.txt"}
    [runner] = texts["closed.txt"].split()
    assert texts["steps.csv"].split() == [runner] * run["env_steps"]
    assert texts["logdir/last.txt"] == "2"
    assert run["fast_path"]["used"]


@pytest.mark.full
def test_files_arrive_while_it_trains_and_after_a_retry_a_stop_and_a_failure(rlweb):
    pk = rlweb.launch(writing_spec(rlweb, stop={}))
    route = f"runs/{pk}"
    first = wait_for(lambda: texts_of(rlweb, route).get("iterations.csv"), "a file")
    os.kill(int(first.split()[1]), signal.SIGKILL)
    wait_for(lambda: "iterations (2).csv" in texts_of(rlweb, route), "the retry's file")
    rlweb.api("POST", f"{route}/stop")
    run, texts = rlweb.wait(pk), texts_of(rlweb, route)
    assert texts["iterations (2).csv"].startswith(first)
    assert (run["state"], int(texts["iterations.csv"].split()[-2])) == ("stopped", run["iteration"])
    failed = rlweb.train(writing_spec(rlweb, "failing.on_train_result"))
    texts = texts_of(rlweb, f"runs/{failed['id']}")
    assert (failed["state"], texts["why.txt"]) == ("failed", "It failed.")
    assert set(texts) == {"why.txt", "steps.csv", "closed.txt"}


def test_a_scripts_folder_is_shared_and_a_trials_or_an_algorithms_is_its_runs(rlweb, tmp_path):
    body = """
    from pathlib import Path
    import ray

    ray.init(runtime_env={"working_dir": "."})
    ray.get(ray.remote(lambda: Path("task.txt").write_text("task")).remote())

    def note(*, algorithm, **_):
        Path("lr.txt").write_text(str(algorithm.config.lr))

    trials = config.copy().callbacks(on_train_result=note)
    trials.training(lr=tune.grid_search([0.01, 0.02]))
    tune.Tuner(
        "PPO",
        param_space=trials,
        run_config=tune.RunConfig(storage_path=STORAGE, stop={"training_iteration": 1}),
    ).fit()
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.save_to_path(os.path.abspath("saved"))
    algorithm.stop()
    Path(algorithm.logdir, "own.txt").write_text("own")
    Path("summary.txt").write_text("done")
    """
    script = Script(rlweb, tmp_path, body)
    runs, shared = script.wait(), {"task.txt": "task", "summary.txt": "done"}
    assert texts_of(rlweb, script.route) == shared
    own = [{"lr.txt": "0.01"}, {"lr.txt": "0.02"}, {"logdir/own.txt": "own"}]
    assert [texts_of(rlweb, f"runs/{run['id']}") for run in runs] == [shared | one for one in own]


MANY = """
def on_train_result(*, algorithm, **_):
    for number in range(5020):
        with open(f"{number}.txt", "w") as file:
            file.write(str(number))
"""


@pytest.mark.full
def test_a_run_past_the_usual_limit_keeps_that_many_and_says_so(rlweb):
    assert rlweb.api("POST", "packages/many", data=zipped({"many.py": MANY})).ok
    code = {"package": "many", "callbacks": ["many.on_train_result"]}
    run = rlweb.train(tiny(stop={"iterations": 1}, top={"code": code}), timeout=600, every=1)
    assert run["state"] == "finished"
    assert len(rlweb.api("GET", f"runs/{run['id']}/files").json()) == 5000
    archive = zipfile.ZipFile(io.BytesIO(rlweb.api("GET", f"runs/{run['id']}/files.zip").content))
    assert [
        f"{archive.read(name).decode()}.txt" for name in archive.namelist()
    ] == archive.namelist()
    assert len(archive.namelist()) == 5000
    assert "may keep 5,000 files" in rlweb.api("GET", f"runs/{run['id']}/log").text
