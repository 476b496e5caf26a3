"""Where the time goes, with real actors. `tests/usage/test_measuring.py` explains the bounds."""

import json
import shutil
from pathlib import Path

import pytest

from tests.files import zipped
from tests.installation import wait_for
from tests.live.test_external import PLAYS, address_of, cartpole, clients
from tests.live.test_tune import Script
from tests.usage import sleepers

FULL = pytest.mark.full
RESTARTING = """
import ray, sleepers
algorithm = sleepers.config_of({notes!r}, runners=1).build_algo()
algorithm.train(), algorithm.train()
group = algorithm.env_runner_group
(runner,) = group._worker_manager.actors().values()

def ask(question):
    while True:
        try:
            return ray.get(runner.__ray_call__.remote(question))
        except ray.exceptions.RayError:
            time.sleep(0.1)

first = ask(lambda _: os.getpid())
ray.kill(runner, no_restart=False)
while ask(lambda _: os.getpid()) == first:
    time.sleep(0.1)
is_fast = lambda runner: "_sample" in vars(runner)
assert not ask(is_fast)
while not os.path.exists({done!r}):
    algorithm.train()
    if ask(is_fast):
        print("It is fast again, and RLlib has counted", group.num_remote_worker_restarts())
algorithm.stop()
"""


def usage_once(rlweb, pk, is_ready):
    def look():
        usage = rlweb.api("GET", f"runs/{pk}/usage").json()
        assert rlweb.run(pk)["state"] != "failed", rlweb.run(pk)["reason"]
        return usage if usage["source"] == "measured" and is_ready(usage) else None

    return wait_for(look, "a measurement")


@pytest.mark.parametrize(
    ("name", "runners", "learners", "fast"),
    [
        ("APPO", 1, 1, True),
        pytest.param("PPO", 2, 1, True, marks=FULL),
        pytest.param("IMPALA", 2, 0, False, marks=FULL),
        pytest.param("DQN", 1, 1, True, marks=FULL),
    ],
)
def test_remote_actors_are_timed(rlweb, tmp_path, name, runners, learners, fast):
    code = zipped({"sleepers.py": Path(sleepers.__file__).read_bytes()})
    assert rlweb.api("POST", "packages/sleepers", data=code).ok
    notes = tmp_path / "notes"
    args = {"notes": str(notes), "name": name, "runners": runners, "learners": learners}
    source = {"function": "sleepers.config_of", "args": args}
    pk = rlweb.launch({"source": source, "code": {"package": "sleepers"}, "fast_path": fast})
    usage = usage_once(rlweb, pk, lambda usage: usage["seconds"] > 6)
    slept = sleepers.slept(notes, usage["seconds"])
    sampling, learning = usage["runners"] or usage["shares"], usage["learners"] or usage["shares"]
    # The readings do not begin and end quite when the notes do.
    for share, activity, processes in [
        (sampling, "stepping", runners),
        (sampling, "inference", runners),
        (learning, "learning", 1),
    ]:
        assert share[activity] * usage["seconds"] >= 0.5 * slept[activity] / processes > 0
    actors = {actor["role"]: actor for actor in usage["actors"]}
    assert actors["env runner 1"]["reserved"] == {"CPU": 0.5}
    assert 0 < actors["env runner 1"]["cpus"] < 1
    assert ("learner 1" in actors) == bool(learners)

    use = wait_for(lambda: (u := rlweb.api("GET", "cluster").json()["use"])["nodes"] and u, "use")
    assert [run["run"] for run in use["runs"]] == [pk]
    assert use["nodes"][0]["node"] == actors["main process"]["node"]
    assert use["nodes"][0]["total_memory_mb"] > use["nodes"][0]["memory_mb"] > 0


def test_a_scripts_runner_that_restarts_unnoticed_is_measured_and_fast_again(rlweb, tmp_path):
    code, done = tmp_path / "code", tmp_path / "done"
    code.mkdir()
    shutil.copy(sleepers.__file__, code)
    body = RESTARTING.format(notes=str(tmp_path / "notes"), done=str(done))
    (code / "train.py").write_text(f"import os, time\n{body}")
    launched = rlweb.command("run", code / "train.py", "--code", code, "--json")
    route = f"scripts/{json.loads(launched.stdout)['id']}"
    (pk,) = wait_for(lambda: rlweb.api("GET", route).json()["runs"], "its run")
    usage_once(rlweb, pk, lambda usage: usage["actors"][1]["restarts"] == 1)
    said = "It is fast again, and RLlib has counted 0"
    wait_for(lambda: said in rlweb.api("GET", f"{route}/log").text, "fast sampling")
    done.touch()
    assert rlweb.wait(pk)["state"] == "finished"


@FULL
def test_each_trial_is_measured(rlweb, tmp_path):
    body = """
    config.training(lr=tune.grid_search([0.01, 0.02]))
    tune.Tuner(
        "PPO",
        param_space=config,
        tune_config=tune.TuneConfig(max_concurrent_trials=1),
        run_config=tune.RunConfig(stop={"training_iteration": 2}, storage_path=STORAGE),
    ).fit()
    """
    runs = Script(rlweb, tmp_path, body).wait()
    assert len(runs) == 2
    for run in runs:
        usage = rlweb.api("GET", f"runs/{run['id']}/usage").json()
        assert usage["source"] == "measured"
        assert min(usage["shares"][name] for name in ("stepping", "inference", "learning")) > 0
        assert usage["actors"][0]["reserved"] == {"CPU": 1}


@FULL
def test_an_external_run_waits_for_its_clients_and_has_its_server_among_its_actors(rlweb):
    spec = cartpole("ppo-external", 500)
    spec["config"]["training"] = {"train_batch_size_per_learner": 64, "minibatch_size": 64}
    pk = rlweb.launch(spec)
    with clients(address_of(rlweb, pk), PLAYS):
        usage = usage_once(rlweb, pk, lambda usage: usage["actors"][-1]["cpus"] is not None)
    assert [actor["role"] for actor in usage["actors"]] == ["main process", "policy server"]
    assert usage["shares"]["waiting"] > 0 == usage["shares"]["stepping"]
