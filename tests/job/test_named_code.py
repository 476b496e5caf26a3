"""Runs that name their own Algorithm, functions, multi-module and runner, or a central critic."""

import json
import shutil
from pathlib import Path

import pytest

from rlweb.packages.folders import read_folder
from rlweb.packages.selectors import Unstored
from tests.builders import RELAY, RELAY_RULES, spec, tiny
from tests.installation import ROOT, preset, with_own_ray
from trainer.spec.building.script import script_of
from trainer.spec.validation.checking import check
from trainer.user_code import FOLDER_PREFIX

pytestmark = [pytest.mark.ray, pytest.mark.full]

TEAM = Path(__file__).with_name("team")
TIC_TAC_TOE = "pettingzoo:classic/tictactoe-v3"
EXAMPLES = "ray.rllib.examples"
VPG = {
    "name": f"{EXAMPLES}.algorithms.classes.vpg.VPG",
    "args": {"num_episodes_per_train_batch": 3},
}
BY_NUMBER = {"name": "parts.by_number", "args": {"prefix": "p"}}
CENTRAL = {"central_critic": True}


def own(env="rlweb/Countdown-v0", top=None, sections=None, **code):
    return tiny(env, top={"code": {"package": "team", **code}, **(top or {})}, **sections or {})


def custom(env, sections, **code):
    top = {"code": {"package": "team", "algorithm": VPG, **code}, "stop": {"iterations": 2}}
    return spec("Custom", env, top=top, **sections)


CASES = {
    "subclass": {
        "spec": own(
            sections={"training": {"lambda_": 1.0, "train_batch_size_per_learner": 128}},
            algorithm={"name": "parts.Counting", "args": {"stride": 10, "offset": 3}},
        ),
        "export": "default_policy",
        "script": True,
    },
    "custom": {
        "spec": custom("CartPole-v1", {"rl_module": {"model_config": {"hidden_dim": 5}}}),
        "export": "default_policy",
    },
    "borrowed": {
        "spec": custom(
            "code:borrowed.MultiAgentCartPole",
            {
                "environment": {"env_config": {"num_agents": 2}},
                "multi_agent": {"policies": ["p0", "p1"]},
                "rl_module": {"model_config": {"embedding_dim": 6, "hidden_dim": 4}},
                "evaluation": {"evaluation_interval": 1},
            },
            mapping=BY_NUMBER,
            module="borrowed.VPGPolicyAfterSharedEncoder",
            multi_module="borrowed.VPGMultiRLModuleWithSharedEncoder",
            shared_modules={"shared_encoder": "borrowed.SharedEncoder"},
            learner=f"{EXAMPLES}.learners.classes.vpg_torch_learner_shared_optimizer"
            ".VPGTorchLearnerSharedOptimizer",
            env_runner="parts.Weighing",
            evaluation={"name": "parts.play_some", "args": {"episodes": 2}},
        ),
        "export": "p1",
        "script": True,
    },
    "masked encoder": {
        "spec": own(
            TIC_TAC_TOE,
            {"observations": {"flatten": True}},
            {
                "multi_agent": {"policies": ["p1", "p2"]},
                "env_runners": {"num_env_runners": 1},
                "rl_module": {"model_config": {"width": 8}},
            },
            mapping=BY_NUMBER,
            module="nets.Head",
            multi_module={"name": "nets.Together", "args": {"gain": 2}},
            shared_modules={"encoder": "nets.Encoder"},
            env_runner="parts.Weighing",
        ),
        "export": "p2",
    },
    "drawn": {
        "spec": own(
            "code:parts.Echo",
            {"modules": {n: {"kind": "fixed", "action": a} for n, a in (("one", 1), ("two", 2))}},
            {"env_runners": {"num_env_runners": 0, "rollout_fragment_length": 3}},
            mapping="parts.at_random",
        ),
    },
    "unlike": {
        "spec": own(
            RELAY,
            sections={"multi_agent": {"policies": ["steady", "a", "b"]}},
            mapping="parts.by_name",
        ),
        "export": "b",
    },
    "critic with memory": {
        "spec": tiny(
            RELAY,
            top={"mapping": RELAY_RULES, "observations": CENTRAL | {"normalize": True}},
            rl_module={"model_config": {"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 6}},
            env_runners={"num_env_runners": 1},
        ),
        "export": "sprinter",
    },
    "critic in turns": {
        "spec": tiny(
            TIC_TAC_TOE, top={"mapping": [{"agents": "*", "module": "p"}], "observations": CENTRAL}
        ),
        "export": "p",
        "script": True,
    },
    "critic on own code": {
        "spec": own(
            "code:parts.Echo",
            {"observations": CENTRAL},
            {"multi_agent": {"policies": ["one", "two"]}},
            mapping="parts.at_random",
        ),
    },
    "preset": {"spec": preset("mappo-speaker-listener"), "export": "listener"},
}
FAULTS = {
    "set algorithm to Custom, not PPO": own(algorithm=VPG),
    "adds no setting strides. It adds": own(
        algorithm={"name": "parts.Counting", "args": {"strides": 1}}
    ),
    "asks for other bundles than were planned": own(algorithm="parts.Greedy"),
    "is not a subclass of RLlib's SingleAgentEnvRunner": own(env_runner="parts.Weighing"),
    "gives 'pr' for the agent pacer, and the modules are a": own(
        RELAY, sections={"multi_agent": {"policies": ["a"]}}, mapping=BY_NUMBER
    ),
    "Modules that were added in training": own(
        "code:parts.Echo",
        sections={"multi_agent": {"policies": ["one", "two"]}},
        mapping="parts.at_random",
        callbacks=["parts.on_train_result"],
    ),
    "have unlike spaces, so one cannot play both": own(
        RELAY, sections={"multi_agent": {"policies": ["one", "two"]}}, mapping="parts.at_random"
    ),
}


def as_launched(case):
    """Returns the case with its spec as a check leaves it, and with that spec's script."""
    package = Unstored("team", read_folder(TEAM))
    checked = check(case["spec"], {}, package)
    launched = checked.valid_spec()
    script = case.get("script") and script_of(launched, checked.agents, {})
    return case | {"spec": launched.to_data(), "script": script}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    code = shutil.copytree(TEAM, folder / f"{FOLDER_PREFIX}0")
    cases = CASES | {cause: {"spec": data} for cause, data in FAULTS.items()}
    request = folder / "cases.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Unstored, "agents", lambda *_: ())  # It would ask the database.
        request.write_text(json.dumps({name: as_launched(case) for name, case in cases.items()}))
    environment = {"PYTHONPATH": f"{code}:{ROOT}"}
    return with_own_ray(["-m", "tests.job.whole_life"], request, environment=environment)


@pytest.fixture
def outcome_of(outcomes):
    def whole(name):
        assert "error" not in outcomes[name], outcomes[name]["error"]
        return outcomes[name]

    return whole


@pytest.mark.parametrize("name", CASES)
def test_it_resumes_evaluates_and_exports(outcome_of, name):
    found = outcome_of(name)
    assert found["resumed"]["rows"][0]["iteration"] == found["rows"][-1]["iteration"] + 1
    assert found["resumed"]["weights"][0] == found["weights"][1]
    assert (found["weights"][0] == found["weights"][1]) == (name == "drawn")
    assert all(episode["length"] for episode in found["played"])
    if "export" in CASES[name]:
        assert found["export"]["observations"] > 100


def test_the_downloaded_scripts_train_the_named_algorithm(outcome_of):
    scripts = [outcome_of(name)["script"] for name in CASES if CASES[name].get("script")]
    assert scripts == [["Counting", 2], ["VPG", 2], ["PPO", 2]]


def test_a_subclass_keeps_its_defaults_and_its_state_and_takes_its_arguments(outcome_of):
    found = outcome_of("subclass")
    rows = found["rows"] + found["resumed"]["rows"]
    assert [(row["count"], row["marked"]) for row in rows] == [(13, 1), (23, 1), (33, 1)]
    training = found["config"]["training"]
    assert (training["gamma"], training["lambda_"]) == (0.5, 1.0)
    model = found["config"]["rl_module"]["model_config"]
    assert (model["max_seq_len"], model["fcnet_hiddens"]) == (5, [8])
    assert found["config"]["env_runners"]["num_env_runners"] == 0


def test_a_custom_algorithm_takes_its_own_setting_and_the_specs_model_config(outcome_of):
    found = outcome_of("custom")
    assert len(found["episodes"]) == 2 * 3
    assert [5, 4] in found["layers"]["default_policy"].values()


@pytest.mark.parametrize("name", ["borrowed", "masked encoder"])
def test_a_shared_encoder_learns_and_reaches_the_runner_also_after_a_resume(outcome_of, name):
    found = outcome_of(name)
    rows = found["rows"] + found["resumed"]["rows"]
    first, second, third = (row["env_runners/encoder_weight"] for row in rows)
    assert len({first, second, third}) == 3


def test_a_multi_module_that_bypasses_its_modules_still_honours_masks(outcome_of):
    # An illegal move ends the game with -1 for its player and 0 for the other.
    assert {episode["total_return"] for episode in outcome_of("masked encoder")["episodes"]} == {0}


def test_an_evaluation_function_has_its_metrics_and_its_episodes_stored(outcome_of):
    found = outcome_of("borrowed")
    lengths = [episode["length"] for episode in found["episodes"] if episode["evaluation"]]
    assert len(lengths) == 4
    assert [row["evaluation/longest"] for row in found["rows"]] == [
        max(lengths[:2]),
        max(lengths[2:]),
    ]


def test_episodes_show_the_module_that_acted_though_the_function_draws_anew_at_each_cut(outcome_of):
    found = outcome_of("drawn")
    parts = [part for episode in found["episodes"] + found["played"] for part in episode["agents"]]
    assert {(part["agent"], part["module"], part["total_return"]) for part in parts} == {
        *(("early", "one", 10), ("early", "two", 20), ("late", "one", 6), ("late", "two", 12))
    }


def test_each_module_gets_the_spaces_of_the_agents_that_the_function_gives_it(outcome_of):
    found = outcome_of("unlike")
    inputs = {name: next(iter(layers.values()))[1] for name, layers in found["layers"].items()}
    assert inputs == {"steady": 3, "a": 2, "b": 2}
    assert found["export"]["description"]["agents"] == ["starter", "anchor"]


def test_the_central_critics_preset_learns(outcome_of):
    found = outcome_of("preset")
    assert min(row["return_mean"] for row in found["rows"][:4]) < -55
    assert found["rows"][-1]["return_mean"] >= -35
    assert [port["name"] for port in found["export"]["description"]["inputs"]] == ["observation"]


@pytest.mark.parametrize("cause", FAULTS)
def test_what_only_a_job_can_find_is_told_with_the_cause(outcomes, cause):
    assert cause in outcomes[cause]["reason"]
