"""A source's config, trained, continued and played by the actors of real jobs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.installation import ROOT, with_own_ray
from trainer.user_code import FOLDER_PREFIX

pytestmark = [pytest.mark.ray, pytest.mark.full]

SOLO = {"script": "lab/solo.py", "folder": "work"}
RATE = {"training": {"lr": 0.003}}
CASES = {
    "solo": {
        "source": SOLO | {"args": ["--runners", "1"]},
        "config": RATE,
        "then": {"training": {"lr": 0.002}, "env_runners": {"num_env_runners": 0}},
        "module": "default_policy",
    },
    "own filter": {
        "source": SOLO | {"args": ["--own-filter"]},
        "config": RATE,
        "module": "default_policy",
    },
    "pair": {
        "source": {"script": "lab/pair.py"},
        "saved_by_the_script": True,
        "then": {},
        "start": 9,
        "module": "main",
    },
    "curriculum": {"source": {"function": "changing.curriculum"}, "module": "default_policy"},
    "league": {"source": {"function": "changing.league"}, "then": {}},
    "appo": {"source": {"script": "lab/pair.py", "args": ["--appo"]}, "then": {}},
    "shared encoder": {"source": {"function": "encoders.config"}, "then": {}, "module": "p0"},
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    package = tmp_path_factory.mktemp("sources") / f"{FOLDER_PREFIX}0a"
    shutil.copytree(Path(__file__).with_name("package"), package)
    module = ["-m", "tests.sources.running"]
    return with_own_ray(module, json.dumps(CASES), cwd=package, environment={"PYTHONPATH": ROOT})


@pytest.fixture
def outcome(outcomes):
    def of(name):
        assert "error" not in outcomes[name], outcomes[name]["error"]
        return outcomes[name]

    return of


def test_a_read_gives_the_config_its_bundles_and_its_agents(outcome):
    read = outcome("solo")["read"]
    assert (read["built"]["class_name"], read["built"]["algorithm"]) == ("Counting", "PPO")
    assert read["built"]["search_spaces"] == ["training.lr"]
    assert [one["role"] for one in read["demand"]["bundles"]] == ["main process", "env runner 1"]
    assert [agent["name"] for agent in outcome("pair")["read"]["agents"]] == ["low", "high"]


def test_a_remote_runner_has_the_scripts_environment_folder_variables_and_callback(outcome):
    first = outcome("solo")["first"]
    assert [episode["total_return"] for episode in first["episodes"]] == [21] * 20
    assert first["metrics"]["env_runners/mark"] == 42
    assert first["config"]["training"]["lr"] == 0.003
    assert first["config"]["debugging"]["seed"] == 11


def test_a_resume_has_the_new_override_and_the_state_of_the_users_algorithm(outcome):
    then = outcome("solo")["then"]
    assert (then["iteration"], then["env_steps"], then["metrics"]["count"]) == (4, 280, 4)
    assert then["metrics"]["learners/default_policy/default_optimizer_learning_rate"] == 0.002


def test_a_checkpoint_has_a_remote_runners_filter_that_rllib_does_not_merge(outcome):
    assert outcome("solo")["filtered"][0] >= 140


def test_a_scripts_own_checkpoint_is_resumed_at_its_runs_iteration_with_its_mapping(outcome):
    then = outcome("pair")["then"]
    assert (then["iteration"], then["env_steps"]) == (11, 300)
    played = {(a["agent"], a["module"]) for episode in then["episodes"] for a in episode["agents"]}
    assert played == {("low", "main"), ("high", "main"), ("high", "other")}


def test_a_seed_of_the_configs_own_is_kept_until_a_resume(outcome):
    seeds = [outcome("appo")[job]["config"]["debugging"]["seed"] for job in ("first", "then")]
    assert seeds[0] == 5
    assert seeds[1] not in (5, 11)


@pytest.mark.parametrize("name", ["solo", "pair", "shared encoder"])
def test_an_evaluation_and_a_replay_repeat_with_their_seed(outcome, name):
    evaluated = outcome(name)["evaluated"]
    assert evaluated[:8] == evaluated[8:]
    assert outcome(name)["replayed"] == evaluated[0]


def test_an_evaluation_draws_modules_by_the_scripts_mapping_function(outcome):
    modules = {one["agents"][0]["module"] for one in outcome("pair")["evaluated"]}
    assert modules == {"main", "other"}


@pytest.mark.parametrize("name", ["solo", "pair", "shared encoder"])
def test_an_export_and_a_server_act_as_rllibs_runner_does(outcome, name):
    found = outcome(name)
    assert found["exported"]["observations"] >= 500
    assert found["exported"]["differing"] == 0
    assert found["taken"]
    for agent, taken in found["taken"].items():
        assert np.allclose(found["served"][agent], taken, atol=1e-4)


def test_actions_that_the_config_leaves_unclipped_are_played_so(outcome):
    assert np.abs(outcome("pair")["taken"]["low"]).max() > 0.01


def test_an_export_names_a_connector_that_it_cannot_include(outcomes):
    assert outcomes["own filter"]["reason"].startswith("Softer cannot be exported")


def test_a_curriculum_in_an_environment_registered_with_gymnasium_is_played_at_its_stage(outcome):
    found = outcome("curriculum")
    assert {episode["total_return"] for episode in found["first"]["episodes"]} == {0, 1}
    assert {episode["total_return"] for episode in found["evaluated"]} == {2}


def test_a_resume_names_the_modules_that_a_league_added(outcomes):
    assert outcomes["league"]["reason"].startswith("The checkpoint has rival_1, rival_2, which")
