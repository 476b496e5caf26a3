"""The terms of a reward over training, from env runners to metrics."""

import json
import sys

import pytest

from tests.builders import spec, tiny
from tests.files import write_files
from tests.installation import with_own_ray
from tests.job.replay_worlds import FILES
from tests.settings_in_use.observing import in_one_process, observe
from trainer.job.results import Part
from trainer.job.term_shares import TermShares
from trainer.user_code import FOLDER_PREFIX

OWN = {"code": {"package": "p"}}
GAIN, EFFORT = 6 * 2.5, 0.25 * 78
OF_A_WALK = {
    "reward_term_mean/reward_gain": GAIN,
    "reward_term_mean/effort_cost": -EFFORT,
    "reward_term_share/reward_gain": GAIN / (GAIN + EFFORT),
    "reward_term_share/effort_cost": EFFORT / (GAIN + EFFORT),
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(folder := write_files(tmp_path / f"{FOLDER_PREFIX}0", FILES))
    yield folder
    sys.modules.pop("inside", None)


def terms_in(metrics):
    return {name: value for name, value in metrics.items() if name.startswith("reward_term_")}


def trained(data, **options):
    with in_one_process():
        return terms_in(observe(data, **options).metrics)


@pytest.mark.parametrize("is_fast", [True, False])
def test_terms_are_summed_over_the_chunks_of_episodes_in_several_environments(package, is_fast):
    """The copies are out of step, so that one gives an integer while the other gives a fraction."""
    runners = {"num_env_runners": 0, "num_envs_per_env_runner": 2, "rollout_fragment_length": 5}
    window = {"metrics_num_episodes_for_smoothing": 6}
    top = OWN | {"fast_path": is_fast}
    data = tiny("code:inside.Uneven", top=top, env_runners=runners, reporting=window)
    assert trained(data) == pytest.approx(OF_A_WALK)


def test_terms_are_summed_over_chunks_of_one_step(package):
    data = spec(
        "DQN",
        "code:inside.Walk",
        top=OWN,
        reporting={"min_sample_timesteps_per_iteration": 15, "min_time_s_per_iteration": 0},
        rl_module={"model_config": {"fcnet_hiddens": [4]}},
    )
    assert trained(data) == pytest.approx(OF_A_WALK)


@pytest.mark.parametrize("is_fast", [True, False])
def test_each_module_has_its_own_terms(package, is_fast):
    mapping = [{"agents": "a", "module": "first"}, {"agents": "b", "module": "second"}]
    environment = {"env_config": {"together": True}}
    top = OWN | {"fast_path": is_fast, "mapping": mapping}
    found = trained(tiny("code:inside.Turns", top=top, environment=environment))
    assert found == pytest.approx(
        {
            f"reward_term_{name}": value
            for module, score in {"first": 28, "second": -28}.items()
            for name, value in {
                f"mean/{module}/rewards/score": score,
                f"mean/{module}/rewards/time": -3.5,
                f"share/{module}/rewards/score": 28 / 31.5,
                f"share/{module}/rewards/time": 3.5 / 31.5,
            }.items()
        }
    )


def test_an_environment_with_no_terms_has_no_such_metric():
    assert trained(tiny("Taxi-v3")) == {}


@pytest.mark.ray
def test_terms_come_from_a_remote_runner(package, tmp_path):
    runners = {"num_env_runners": 1, "rollout_fragment_length": 5}
    case = {"spec": tiny("code:inside.Walk", top=OWN, env_runners=runners)}
    (request := tmp_path / "cases.json").write_text(json.dumps({"remote": case}))
    found = with_own_ray(
        ["-m", "tests.job.playing"], request, environment={"PYTHONPATH": str(package)}
    )
    assert terms_in(found["remote"]["metrics"]) == pytest.approx(OF_A_WALK)


def test_two_players_terms_do_not_cancel_and_a_resume_keeps_the_window():
    shares = TermShares(2, {})
    for stake in (9, 1):
        shares.add(
            [
                Part(a, "main", s - 1, 1, terms={"won": s, "time": -1})
                for a, s in [("a", stake), ("b", -stake)]
            ]
        )
    resumed = TermShares(2, json.loads(json.dumps(shares.state)))
    resumed.add([Part("a", "main", 2, 1)])
    assert resumed.metrics() == {
        "reward_term_mean/main/won": 0,
        "reward_term_mean/main/time": -0.5,
        "reward_term_mean/main/other": 1,
        "reward_term_share/main/won": 0.25,
        "reward_term_share/main/time": 0.25,
        "reward_term_share/main/other": 0.5,
    }


def test_terms_whose_names_never_repeat_do_not_fill_the_metrics():
    shares = TermShares(10, {})
    for episode in range(1000):
        shares.add([Part("a", "default_policy", 1, 1, terms={f"reward_{episode}": 1})])
    assert len(shares.metrics()) == 2 * 201
    assert shares.metrics()["reward_term_share/other"] == 1
