"""`rlweb run`, on unlike scripts of RLlib's own, and on what other people's projects rely on."""

import json

import pytest

from benchmarks.scripts.examples import example_scripts, flags_for
from tests.files import write_files, zipped
from tests.live.test_scripts import CORRIDOR, TRAIN

pytestmark = pytest.mark.full


def finished_runs(rlweb, *arguments):
    """Runs a script to its end, and returns its runs."""
    done = rlweb.command("run", "--json", "--wait", *arguments)
    assert done.returncode == 0, done.stderr
    script = json.loads(done.stdout)
    runs = [rlweb.wait(pk) for pk in sorted(script["runs"])]
    log = rlweb.api("GET", f"scripts/{script['id']}/log").text
    assert {run["state"] for run in runs} == {"finished"}, log
    return runs


def runs_of_example(rlweb, name):
    script = example_scripts()[name]
    return finished_runs(rlweb, script, "--", *flags_for(script))


def saved_iterations(rlweb, run):
    saved = rlweb.api("GET", f"runs/{run['id']}/checkpoints").json()["results"]
    return [checkpoint["iteration"] for checkpoint in saved]


def test_a_custom_algorithm_that_samples_by_itself_gives_its_episodes(rlweb):
    [run] = runs_of_example(rlweb, "vpg_custom_algorithm")
    episodes = rlweb.episodes(run["id"])
    assert len(episodes) == 10  # It trains on ten at a time.
    assert all(episode["return"] == episode["length"] for episode in episodes)
    assert sum(episode["length"] for episode in episodes) == run["env_steps"]
    assert saved_iterations(rlweb, run) == [1]


def test_two_modules_behind_a_shared_encoder_are_told_apart(rlweb):
    [run] = runs_of_example(rlweb, "shared_encoder_cartpole")
    episodes = rlweb.episodes(run["id"])
    assert len(episodes) == 10
    for episode in episodes:
        assert {agent["module"] for agent in episode["agents"]} == {"p0", "p1"}
        assert episode["return"] == sum(agent["steps"] for agent in episode["agents"])
    assert saved_iterations(rlweb, run) == [1]


def test_the_old_api_stack_is_counted_and_says_what_it_lacks(rlweb):
    [run] = runs_of_example(rlweb, "centralized_critic")
    assert (run["spec"]["algorithm"], run["iteration"], run["env_steps"]) == ("PPO", 1, 4000)
    assert "old API stack" in str(run["untracked"])
    assert run["return_mean"] is not None
    assert (run["episode_count"], saved_iterations(rlweb, run)) == (0, [])


def test_a_second_experiment_starts_from_the_checkpoint_of_the_first(rlweb):
    single, several = runs_of_example(rlweb, "pretraining_single_agent_training_multi_agent")
    assert (single["iteration"], several["iteration"]) == (1, 1)
    [*_, episode] = rlweb.episodes(several["id"])
    assert [agent["module"] for agent in episode["agents"]] == ["p0"]


def test_an_evaluation_in_parallel_gives_its_own_episodes(rlweb):
    [run] = runs_of_example(rlweb, "ppo_with_torch_lr_schedulers")
    assert sum(episode["evaluation"] for episode in rlweb.episodes(run["id"])) == 10
    assert len(run["bundles"]) == 2


def test_an_env_runner_that_serves_a_client_is_saved_though_it_has_no_connectors(rlweb):
    [run] = runs_of_example(rlweb, "env_connecting_to_rllib_w_tcp_client")
    assert run["env_steps"] == 4000
    assert "EnvRunnerServerForExternalInference, has given no episodes" in run["untracked"]
    assert saved_iterations(rlweb, run) == [1]


def test_a_remote_runner_has_the_requirements_and_the_variables_that_the_script_set(
    rlweb, tmp_path
):
    about = "sim-1.dist-info"
    wheel = {
        "sim.py": "import os\nCOST = float(os.environ['STEP_COST'])",
        f"{about}/METADATA": "Metadata-Version: 2.1\nName: sim\nVersion: 1\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/RECORD": "",
    }
    files = {
        "wheels/sim-1-py3-none-any.whl": zipped(wheel),
        "requirements.txt": "--no-index\n--find-links wheels\nsim",
        "corridor.py": "import sim" + CORRIDOR.replace("-1.0", "-sim.COST"),
        "train.py": "import os\nos.environ['STEP_COST'] = '3'" + TRAIN,
    }
    script = write_files(tmp_path / "costly", files) / "train.py"
    [run] = finished_runs(rlweb, script, "--requirements", "--", "--runners=1", "--iterations=1")
    costs = {episode["return"] / episode["length"] for episode in rlweb.episodes(run["id"])}
    assert costs == {-3}
