"""The probes blame each planted bug on its step, and pass RLlib's own Learners."""

import pytest

from tests.builders import RELAY, RELAY_RULES, spec
from tests.installation import ROOT
from tests.probes.probing import prepared, probed
from tests.settings_in_use.observing import in_one_process
from trainer.diagnostics.probes.catalog import PROBES, why_not_probed
from trainer.envs import ids
from trainer.job.actors.source_reader import SourceReader
from trainer.job.driver import failures
from trainer.report.calls import Assignment
from trainer.spec import yaml_io
from trainer.spec.model import Spec
from trainer.user_code import CodeError

pytestmark = pytest.mark.usefixtures("package")

SMALL = {"model_config": {"fcnet_hiddens": [32]}}
SMALL_SAC = {"model_config": {"fcnet_hiddens": [32], "fusionnet_hiddens": [32]}}
full = pytest.mark.full


def small(algorithm="PPO", env=None, learner=None, top=None, **sections):
    code = {"code": {"package": "mine", "learner": f"learners.{learner}"}} if learner else {}
    env = env or ("Pendulum-v1" if algorithm in ("SAC", "TQC") else "CartPole-v1")
    network = SMALL_SAC if algorithm in ("SAC", "TQC") else SMALL
    return spec(algorithm, env, top=code | (top or {}), **{"rl_module": network} | sections)


def outcomes(results):
    return [result.outcome for result in results]


def assert_passed(results):
    assert [result for result in results if result.outcome != "passed"] == []
    assert {result.probe for result in results} == set(PROBES)


@pytest.mark.parametrize(
    "algorithm",
    ["APPO", "SAC", *(pytest.param(n, marks=full) for n in ("PPO", "IMPALA", "DQN", "TQC"))],
)
def test_rllibs_own_learner_passes(algorithm):
    assert_passed(probed(small(algorithm)))


@full
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("algorithm", ["PPO", "APPO", "IMPALA", "DQN", "SAC"])
def test_rllibs_defaults_pass_on_any_seed(algorithm, seed):
    env = "CartPole-v1" if algorithm == "DQN" or seed % 2 else "Pendulum-v1"
    assert_passed(probed(spec(algorithm, env), seed))


@pytest.mark.parametrize(
    ("algorithm", "learner", "probe"),
    [
        ("PPO", "NeverSteps", "constant-reward"),
        ("DQN", "Undiscounted", "delayed-reward"),
        ("PPO", "NegatedAdvantages", "right-action"),
        pytest.param("PPO", "NegatedTargets", "constant-reward", marks=full),
        pytest.param("DQN", "IgnoresTheEnd", "constant-reward", marks=full),
        pytest.param("PPO", "Blind", "observed-reward", marks=full),
        pytest.param("PPO", "MeanTarget", "observed-reward", marks=full),
        pytest.param("PPO", "LeavesOutTheEncoder", "observed-reward", marks=full),
        pytest.param("PPO", "RewardsAsTargets", "delayed-reward", marks=full),
        pytest.param("SAC", "StaleTarget", "delayed-reward", marks=full),
        pytest.param("IMPALA", "UndiscountedImpala", "delayed-reward", marks=full),
        pytest.param("APPO", "DetachedPolicy", "right-action", marks=full),
        pytest.param("SAC", "DescendsQ", "right-action", marks=full),
        pytest.param("PPO", "BlindActor", "observed-action", marks=full),
    ],
)
def test_a_planted_bug_is_blamed_on_its_step(algorithm, learner, probe):
    results, place = probed(small(algorithm, learner=learner)), list(PROBES).index(probe)
    assert outcomes(results) == [*["passed"] * place, "failed", *["skipped"] * (4 - place)], results
    assert results[place].text.endswith("RLlib's own Learner passes, so the fault is in yours.")


@full
@pytest.mark.parametrize("learner", ["Decayed", "OwnLowRate", "PlainGradients"])
def test_a_sound_learner_of_the_users_never_fails(learner):
    found = set(outcomes(results := probed(small(learner=learner))))
    assert found == {"passed"} or (learner != "Decayed" and found <= {"passed", "unclear"}), results


@pytest.mark.parametrize(
    ("algorithm", "learner"), [("PPO", "Raises"), ("IMPALA", "RaisesInItsThread")]
)
def test_an_error_shows_the_users_own_line(algorithm, learner):
    with pytest.raises(KeyError) as raised:
        probed(small(algorithm, learner=learner))
    ended = failures.explain(raised.value)
    assert "(learners.py, line " in ended.reason
    assert 'return batch["advantage"]' in ended.own_traceback


def test_each_trained_module_is_probed_and_one_with_no_critic_skips_the_values():
    overrides = {"algorithm_config_overrides_per_module": {"steady": {"use_critic": False}}}
    results = probed(small(env=RELAY, top={"mapping": RELAY_RULES}, rl_module=SMALL | overrides))
    by_module = {name: [r for r in results if r.module == name] for name in ("steady", "sprinter")}
    assert_passed(by_module["sprinter"])
    assert outcomes(by_module["steady"]) == [*["skipped"] * 3, "passed", "passed"]
    assert by_module["steady"][0].text == "No critic is trained, since use_critic is false."


def test_a_source_is_probed_in_one_process_and_without_its_callbacks():
    with in_one_process():
        actor, begun = prepared({"source": {"function": "sources.single"}})
        assert_passed([result for name in PROBES for result in actor.probe(name)])
    assert begun.notes[0] == "Not run, as it may need the real environment: your callbacks."


@full
def test_a_sources_learner_is_the_one_that_is_probed():
    source = {"function": "sources.single", "args": {"learner": "NegatedTargets"}}
    assert outcomes(probed({"source": source}))[0] == "failed"


@full
def test_only_a_sources_trained_modules_are_probed():
    assert_passed(results := probed({"source": {"function": "sources.several"}}))
    assert {result.module for result in results} == {"p0", "p1"}


def test_a_source_that_cannot_be_probed_says_why():
    with pytest.raises(CodeError, match="BC learns from a data set"):
        probed({"source": {"function": "sources.offline"}})


@pytest.mark.parametrize(
    "changes",
    [
        {"top": {"code": {"package": "mine", "learner_connectors": ["sources.Tripled"]}}},
        {"top": {"rewards": {"scale": 0.001}}},
        pytest.param({"environment": {"clip_rewards": 0.01}}, marks=full),
    ],
)
def test_scaled_rewards_are_no_fault(changes):
    assert outcomes(probed(small(**changes), probes=["observed-reward"])) == ["passed"]


@full
@pytest.mark.parametrize(
    "data",
    [
        small(env="FrozenLake-v1"),
        small("DQN", "Blackjack-v1"),
        small("SAC", "CartPole-v1"),
        small(env="Pendulum-v1", top={"observations": {"normalize": True, "frame_stack": 3}}),
        small(rl_module={"model_config": {"use_lstm": True, "lstm_cell_size": 32}}),
        small("DQN", training={"num_atoms": 51, "n_step": 3}),
        small(top={"fast_path": False}),
        small(env="code:worlds.Mixed", top={"code": {"package": "mine"}}),
        spec("PPO", "code:worlds.Screen", top={"code": {"package": "mine"}}),
    ],
    ids=["discrete", "tuple", "discrete SAC", "filters", "LSTM", "atoms", "slow", "dict", "image"],
)
def test_the_probes_fit_other_spaces_and_networks(data):
    assert_passed(probed(data))


def presets():
    found = {
        path.stem: yaml_io.read(path.read_text()) for path in (ROOT / "examples").glob("*.yaml")
    }
    return [
        pytest.param(data, id=name)
        for name, data in sorted(found.items())
        if not (why_not_probed(Spec(data).adapter) or ids.missing_extra(Spec(data).env))
    ]


@full
@pytest.mark.parametrize("data", presets())
def test_every_preset_passes(data):
    assert_passed(probed(data))


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_reading_plays_the_environment_unless_the_spec_wants_no_random_play(is_wanted):
    data = {"source": {"function": "sources.single"}, "diagnosis": {"random_baseline": is_wanted}}
    reader = SourceReader()
    found = reader.read(Assignment(spec=data, seed=0, bundles=[], datasets={}, strategy="PACK"))
    assert (len(found.agents), len(reader.play())) == (1, int(is_wanted))
