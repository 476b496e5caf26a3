import contextlib
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spec.test_reading import DATA
from trainer.algorithms import OFFERED
from trainer.conversion import gone
from trainer.conversion.files import convert
from trainer.spec.fields import renames
from trainer.spec.fields.catalog import settings_of
from trainer.spec.paths import values_of
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import check

MODEL, BUFFER = "rl_module.model_config", "training.replay_buffer_config"


def one(text, algorithm="PPO"):
    (found,) = convert(text, algorithm, "CartPole-v1")
    values = values_of(found.spec)
    del values["algorithm"], values["environment.env"]
    return values, {note.key: note.message for note in found.notes}


@pytest.mark.parametrize(
    ("algorithm", "text", "values"),
    [
        (
            "PPO",
            "{num_sgd_iter: 6, sgd_minibatch_size: 64}",
            {"training.num_epochs": 6, "training.minibatch_size": 64},
        ),
        (
            "PPO",
            "{rollouts: {num_rollout_workers: 3}, exploration: {explore: false}}",
            {"env_runners.num_env_runners": 3, "env_runners.explore": False},
        ),
        (
            "PPO",
            "stop: {episode_reward_mean: 150, timesteps_total: 100000}",
            {"stop.return": 150, "stop.env_steps": 100000},
        ),
        ("PPO", "stop: {env_runners/episode_return_mean: -1}", {"stop.return": -1}),
        (
            "PPO",
            "stop: {evaluation/sampler_results/episode_reward_mean: 5}",
            {"stop.metric.name": "evaluation_return_mean", "stop.metric.at_least": 5},
        ),
        (
            "PPO",
            "{seed: 0, num_workers: 0}",
            {"debugging.seed": 0, "env_runners.num_env_runners": 0},
        ),
        (
            "PPO",
            "{sgd_minibatch_size: -1, minibatch_size: 32, num_workers: null}",
            {"training.minibatch_size": 32},
        ),
        ("PPO", "{num_workers: 3, num_env_runners: 3}", {"env_runners.num_env_runners": 3}),
        ("PPO", "{lambda: 0.9, lr: 5e-4}", {"training.lambda_": 0.9, "training.lr": 0.0005}),
        ("PPO", "{lr: 0.1, lr_schedule: [[0, 1], [9, 0]]}", {"training.lr": [[0, 1], [9, 0]]}),
        ("PPO", "observation_filter: MeanStdFilter", {"observations.normalize": True}),
        ("PPO", "num_gpus: 0.5", {"learners.num_gpus_per_learner": 0.5}),
        ("PPO", "num_gpus: 2", {"learners.num_learners": 2, "learners.num_gpus_per_learner": 1}),
        (
            "PPO",
            "{num_gpus: 1, num_gpus_per_learner_worker: 0}",
            {"learners.num_gpus_per_learner": 1},
        ),
        (
            "PPO",
            "{vf_share_layers: true, model: {vf_share_layers: false}}",
            {f"{MODEL}.vf_share_layers": True},
        ),
        ("PPO", "model: {post_fcnet_hiddens: [8]}", {f"{MODEL}.head_fcnet_hiddens": [8]}),
        (
            "PPO",
            "config = {'model': {'fcnet_hiddens': (8, 4)}, 'seed': None}",
            {f"{MODEL}.fcnet_hiddens": [8, 4]},
        ),
        (
            "PPO",
            "{_model_config: {fcnet_hiddens: [8]}, _train_batch_size_per_learner: 500, model: "
            "{fcnet_hiddens: [9]}, enable_env_runner_and_connector_v2: true}",
            {f"{MODEL}.fcnet_hiddens": [8], "training.train_batch_size_per_learner": 500},
        ),
        (
            "PPO",
            "num_gpus: {grid_search: [0, 1]}",
            {"learners.num_gpus_per_learner": {"grid_search": [0, 1]}},
        ),
        (
            "PPO",
            "model: {fcnet_hiddens: {grid_search: [[8], [4]]}}",
            {f"{MODEL}.fcnet_hiddens": {"grid_search": [[8], [4]]}},
        ),
        (
            "PPO",
            "evaluation_config: {explore: false, num_envs_per_worker: 2}",
            {"evaluation.evaluation_config": {"explore": False, "num_envs_per_env_runner": 2}},
        ),
        (
            "PPO",
            "{lr_schedule: {grid_search: [null, [[0, 1], [9, 0]]]}, lr: 0.1}",
            {"training.lr": {"grid_search": [0.1, [[0, 1], [9, 0]]]}},
        ),
        ("PPO", "model: {fcnet_activation: null}", {f"{MODEL}.fcnet_activation": "linear"}),
        ("PPO", "vf_clip_param: .inf", {"training.vf_clip_param": 1e15}),
        ("PPO", "stop: {env_runners: {episode_return_mean: 9}}", {"stop.return": 9}),
        ("PPO", "stop: {agent_timesteps_total: 9}", {"stop.env_steps": 9}),
        (
            "PPO",
            "# mine\n{'model': {'fcnet_hiddens': (8, 8)}}  # end",
            {f"{MODEL}.fcnet_hiddens": [8, 8]},
        ),
        (
            "PPO",
            "defaults: &d {lr: 0.1}\nmine: {run: PPO, config: *d}",
            {"name": "mine", "training.lr": 0.1},
        ),
        (
            "PPO",
            "algorithm_config_overrides_per_module: {a: {lambda: 0.5}}",
            {"rl_module.algorithm_config_overrides_per_module": {"a": {"lambda_": 0.5}}},
        ),
        ("SAC", "policy_model: {hidden_layer_sizes: [8]}", {f"{MODEL}.fcnet_hiddens": [8]}),
        ("IMPALA", "_minibatch_size: auto", {}),
        ("IMPALA", "grad_clip: null", {"training.grad_clip": None}),
        ("APPO", "target_update_frequency: 9", {"training.target_network_update_freq": 9}),
        (
            "DQN",
            "{buffer_size: 9, prioritized_replay: false}",
            {f"{BUFFER}.capacity": 9, f"{BUFFER}.type": "EpisodeReplayBuffer"},
        ),
        (
            "DQN",
            "exploration_config: {final_epsilon: 0.1, epsilon_timesteps: 9}",
            {"training.epsilon": [[0, 1], [9, 0.1]]},
        ),
        ("SAC", "optimization: {entropy_learning_rate: 0.1}", {"training.alpha_lr": 0.1}),
        (
            "SAC",
            "{Q_model: {fcnet_hiddens: [8]}, policy_model: {fcnet_hiddens: [4]}}",
            {f"{MODEL}.fusionnet_hiddens": [8], f"{MODEL}.fcnet_hiddens": [4]},
        ),
    ],
)
def test_an_old_key_reaches_todays_setting(algorithm, text, values):
    assert one(text, algorithm)[0] == values


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ("gama: 0.9", "gama", "Did you mean gamma?"),
        ("model: {fcnet_hidens: [8]}", "model.fcnet_hidens", "Did you mean fcnet_hiddens?"),
        ("horizon: 100", "horizon", "max_episode_steps"),
        ("framework: tf", "framework", "PyTorch"),
        ("lr: -1", "lr", "Expected a number above 0"),
        ("explore: False,", "explore", "Read as False"),
        ('{"vf_clip_param": NaN}', "vf_clip_param", "Expected a number"),
        ("entropy_coef: -1", "entropy_coef", "Did you mean entropy_coeff?"),
        ("callbacks: this.Hooks", "callbacks", "code, stored as text"),
        ("callbacks: <class 'this.Hooks'>", "callbacks", "code, stored as text"),
        ("policy_mapping_fn: <function f at 0x1>", "policy_mapping_fn", "Write mapping rules"),
        ("model: {custom_model: this.s}", "model.custom_model", "It takes code"),
    ],
)
def test_a_key_that_is_not_carried_over_as_it_stands_has_a_note(text, key, words):
    assert words in one(text)[1][key]
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("{run: PPO, num_workers: 2, num_rollout_workers: 4}", "num_rollout_workers"),
        ("{run: PPO, lambda: 1.0, lambda_: 0.9}", "lambda_"),
        ("{run: PPO, env: A-v0, config: {env: B-v0}}", "env"),
        ("{run: PPO, num_gpus: 1, num_gpus_per_learner: 0.5}", "num_gpus_per_learner"),
        ("run: PPO\nlr: 1\nlr: 2", "file"),
        ("{'run': 'PPO', 'lr': 1, 'lr': 2}", "file"),
        ("num_workers: 2", "algorithm"),
        ("run: ES", "algorithm"),
        ("[1]", "file"),
    ],
)
def test_what_is_ambiguous_is_an_error_at_its_key(text, key):
    with pytest.raises(SpecError) as refusal:
        convert(text)
    assert list(refusal.value.errors) == [key]


def test_a_batch_that_the_fragments_miss_converts_and_is_then_offered_auto():
    old = "train_batch_size: 5000\nnum_workers: 32\nnum_envs_per_worker: 5\n"
    old += "rollout_fragment_length: 20"
    problems = check(convert(old, "PPO", "CartPole-v1")[0].spec).problems
    fragment = "env_runners.rollout_fragment_length"
    assert (list(problems.errors), problems.fixes[fragment]) == ([fragment], {fragment: "auto"})


def test_a_dumped_model_config_is_read_from_its_repr():
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    model = DefaultModelConfig([32], "relu", fcnet_kernel_initializer=print)
    values, notes = one(json.dumps({"_model_config": model}, default=str))
    assert values == {
        f"{MODEL}.fcnet_hiddens": [32],
        f"{MODEL}.fcnet_activation": "relu",
        f"{MODEL}.vf_share_layers": True,
    }
    assert "This is code" in notes["_model_config.fcnet_kernel_initializer"]


def test_a_spec_converts_to_itself():
    spec = {
        "name": "mine",
        "algorithm": "PPO",
        "config": {"environment": {"env": "x"}, "rl_module": {"model_config": {"use_lstm": True}}},
        "observations": {"frame_stack": 2},
        "mapping": [{"agents": "*", "module": "m"}],
        "stop": {"seconds": 5, "metric": {"name": "a", "at_most": 1}},
        "seeds": 3,
    }
    (found,) = convert(json.dumps(spec))
    assert (found.spec, found.notes) == (spec, [])


NAMES = sorted(
    {*renames.RENAMES, *gone.GONE, *(s.name for a in OFFERED for s in settings_of(a).values())}
)
BLOCKS = ["model", "multiagent", "stop", "config", "optimization", "Q_model", "evaluation_config"]
BLOCKS += ["replay_buffer_config", "exploration_config", "policies", "grid_search", "type", "run"]
KEYS = st.sampled_from(NAMES) | st.sampled_from(BLOCKS)


@given(
    st.sampled_from(list(OFFERED)),
    st.dictionaries(KEYS, DATA | st.dictionaries(KEYS, DATA, max_size=2), max_size=4),
)
def test_any_config_gives_specs_or_errors(algorithm, config):
    with contextlib.suppress(SpecError):
        for each in convert(json.dumps(config), algorithm):
            assert json.loads(json.dumps(each.spec, allow_nan=False))["algorithm"] == algorithm


@pytest.mark.parametrize("algorithm", OFFERED)
def test_no_key_is_dropped_silently(algorithm):
    for name in (name for name in NAMES if "." not in name and name != "env"):
        values, notes = one(json.dumps({name: 7}), algorithm)
        assert values or name in notes, name
