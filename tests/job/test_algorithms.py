"""A spec that is accepted runs, with the values shown."""

import json
import math
from dataclasses import asdict

import pytest

from tests import recordings
from tests.builders import RELAY, RELAY_RULES
from tests.installation import with_own_ray
from trainer.algorithms import ALGORITHMS
from trainer.spec.fields.catalog import PER_MODULE
from trainer.spec.paths import spec_from, values_of
from trainer.spec.validation.checking import check
from trainer.spec.validation.metrics import can_log

pytestmark = pytest.mark.ray

ENV, LAYERS = "environment.env", "rl_module.model_config.fcnet_hiddens"
BATCH = "training.train_batch_size_per_learner"
BUFFER = "training.replay_buffer_config.type"
COMMON = {ENV: "CartPole-v1", LAYERS: [13, 7], BATCH: 64, "reporting.min_time_s_per_iteration": 0}
ONLINE = {"env_runners.num_env_runners": 0, "training.gamma": 0.9}
V_TRACE = ONLINE | {"learners.num_learners": 0, "env_runners.rollout_fragment_length": 16}
REPLAY = ONLINE | {
    "training.num_steps_sampled_before_learning_starts": 70,
    "reporting.min_sample_timesteps_per_iteration": 80,
    "training.replay_buffer_config.capacity": 999,
}
OFFLINE = ALGORITHMS["BC"].start | {BATCH: 64, "evaluation.evaluation_duration": 2}
EDITED = {
    "PPO": ONLINE
    | {"training.lr": 0.0123, "training.minibatch_size": 32, "training.num_epochs": 2},
    "APPO": V_TRACE | {"training.lr": 0.0123, "training.clip_param": 0.11},
    "IMPALA": V_TRACE | {"training.lr": 0.0123, "training.entropy_coeff": 0.02},
    "DQN": REPLAY | {"training.lr": 0.0123, "training.epsilon": [[0, 0.9], [500, 0.1]]},
    "SAC": REPLAY | {ENV: "Pendulum-v1", "training.actor_lr": 0.0123, "training.tau": 0.02},
    "BC": OFFLINE | {"training.lr": 0.0123, "offline_data.input_": "steps"},
    "MARWIL": OFFLINE
    | {"training.lr": 0.0123, "offline_data.input_": "episodes", "training.beta": 0.5},
}
BLACKJACK, STACKED = {ENV: "Blackjack-v1"}, {"observations.frame_stack": 3}
OBSERVED = {
    "a Discrete": ("PPO", {ENV: "FrozenLake-v1"}, 16),
    "a Tuple": ("PPO", BLACKJACK, 45),
    "a Tuple, from a buffer": ("DQN", BLACKJACK, 45),
    "a Discrete, from a data set": (
        "BC",
        {ENV: "FrozenLake-v1", "offline_data.input_": "lake"},
        16,
    ),
    "normalised and stacked": ("PPO", STACKED | {"observations.normalize": True}, 12),
    "stacked, from a buffer": ("DQN", STACKED, 12),
    "stacked, for several agents": ("PPO", STACKED | {ENV: RELAY, "mapping": RELAY_RULES}, 9),
}
TRAPS = {
    "a free log_std": ("PPO", {ENV: "Pendulum-v1", "rl_module.model_config.free_log_std": True}),
    "a whole kl_coeff": ("PPO", {"training.kl_coeff": 1, "training.kl_target": 1e-9}),
    "modules drawn by weight, beside one with other spaces": (
        "PPO",
        {
            ENV: RELAY,
            "mapping": [RELAY_RULES[0], {"agents": "*", "choose": dict.fromkeys("abc", 1)}],
        },
    ),
    "a whole kl_coeff, for one module": (
        "PPO",
        {
            ENV: RELAY,
            "mapping": RELAY_RULES,
            PER_MODULE: {"steady": {"kl_coeff": 1, "kl_target": 1e-9}},
        },
    ),
    "an LSTM and nothing else": ("PPO", {"rl_module.model_config.use_lstm": True}),
    "an LSTM, from a buffer": (
        "DQN",
        {"rl_module.model_config.use_lstm": True, BUFFER: "EpisodeReplayBuffer"},
    ),
    "a prioritized buffer for several agents": (
        "DQN",
        {ENV: RELAY, "mapping": RELAY_RULES, BUFFER: "MultiAgentPrioritizedEpisodeReplayBuffer"},
    ),
    "an agent that joins late, from a buffer": (
        "DQN",
        {
            ENV: RELAY,
            "mapping": RELAY_RULES,
            BUFFER: "MultiAgentEpisodeReplayBuffer",
        },
    ),
}
HANDS = {ENV: "pettingzoo:classic/rps-v2", "modules": {"rng": {"kind": "random"}}}
LEAGUE = HANDS | {
    "mapping": [{"agents": "player_0", "module": "main"}, {"agents": "*", "module": "rng"}],
    "self_play.module": "main",
    "self_play.against": "rng",
    "self_play.threshold": 0,
    "self_play.games": 4,
    "self_play.max_snapshots": 1,
    "stop.iterations": 4,
}
LEAGUES = {
    "self-play with an LSTM": ("PPO", LEAGUE | {"rl_module.model_config.use_lstm": True}),
    "self-play beside a learner's thread": ("APPO", LEAGUE | {"stop.iterations": 12}),
    "self-play from a buffer": ("DQN", LEAGUE | {BUFFER: "MultiAgentEpisodeReplayBuffer"}),
}
TRAPS["a module per agent"] = (
    "PPO",
    {ENV: RELAY, "mapping": [{"agents": "*", "module_per_agent": True}]},
)
IDLE = {
    "no network at all": ("PPO", HANDS | {"mapping": [{"agents": "*", "module": "rng"}]}),
    "no module to train": (
        "PPO",
        {ENV: RELAY, "mapping": RELAY_RULES, "multi_agent.policies_to_train": []},
    ),
}
SLOW = ("MARWIL", "a Discrete, from a data set", *LEAGUES)


def cases_of(names):
    return [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in names]


def values_for(algorithm, more=None):
    return {"algorithm": algorithm} | COMMON | EDITED[algorithm] | (more or {})


@pytest.fixture(scope="module")
def trained(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("trained")
    datasets = recordings.datasets_in(folder)
    cases = {name: values_for(name) for name in EDITED}
    cases |= {name: values_for(algorithm, more) for name, (algorithm, more, _) in OBSERVED.items()}
    cases |= {name: values_for(*each) for name, each in (TRAPS | LEAGUES | IDLE).items()}
    if not pytestconfig.getoption("full"):
        cases = {name: each for name, each in cases.items() if name not in SLOW}
    request = {
        "specs": {
            k: check(spec_from(v), datasets).valid_spec().to_data() for k, v in cases.items()
        },
        "datasets": {name: asdict(each) for name, each in datasets.items()},
    }
    (folder / "request.json").write_text(json.dumps(request))
    found = with_own_ray(["-m", "tests.job.training"], folder / "request.json")

    def result(name):
        assert "error" not in found[name], found[name]["error"]
        losses = [v for key, v in found[name]["metrics"].items() if key.endswith("total_loss")]
        assert bool(losses) != (name in IDLE)
        assert all(map(math.isfinite, losses))
        return found[name]

    return result


def matrices(layers):
    return [shape for shapes in layers.values() for shape in shapes.values() if len(shape) == 2]


@pytest.mark.parametrize("algorithm", cases_of(EDITED))
def test_edited_values_reach_the_built_algorithm(trained, algorithm):
    found, given = trained(algorithm), COMMON | EDITED[algorithm]
    given.pop("offline_data.input_", None)
    effective = values_of({"config": found["config"]})
    assert {path: effective[path] for path in given} == given
    assert [7, 13] in matrices(found["layers"])
    rates = [value for name, value in found["metrics"].items() if name.endswith("_learning_rate")]
    assert pytest.approx(0.0123) in rates


@pytest.mark.parametrize("algorithm", cases_of(EDITED))
def test_any_metric_that_it_logs_may_be_a_stop_condition(trained, algorithm):
    checked = check(spec_from(values_for(algorithm)))
    logged = trained(algorithm)["metrics"]
    assert [name for name in logged if not can_log(name, checked.spec, checked.agents)] == []


@pytest.mark.parametrize("name", TRAPS)
def test_what_rllib_alone_would_fail_on_trains(trained, name):
    assert trained(name)["metrics"]["training_iteration"] >= 1


@pytest.mark.parametrize("name", cases_of(OBSERVED))
def test_observations_reach_the_network_as_one_vector(trained, name):
    assert [13, OBSERVED[name][2]] in matrices(trained(name)["layers"])


@pytest.mark.parametrize("name", cases_of(LEAGUES))
def test_a_snapshot_joins_the_pool_and_plays(trained, name):
    played = {part["module"] for each in trained(name)["episodes"] for part in each["agents"]}
    assert played == {"main", "rng", "main_v1"}


@pytest.mark.parametrize("name", IDLE)
def test_a_run_in_which_nothing_learns_still_plays(trained, name):
    assert trained(name)["episodes"]
