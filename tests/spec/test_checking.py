import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import RELAY, RELAY_RULES, errors_of, spec, warnings_of
from tests.installation import ROOT, preset
from tests.spec.test_reading import DATA
from trainer.envs.ids import missing_extra
from trainer.spec.blocks import stopping
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed, spec_from
from trainer.spec.validation.checking import check

EVALUATION, QUEUE = "evaluation.evaluation_config", "training.learner_queue_size"
CAPACITY, LSTM = "training.replay_buffer_config.capacity", "rl_module.model_config.use_lstm"
TRAINED = "multi_agent.policies_to_train"
FROM_DEMOS = {"input_": "demos", "dataset_num_iters_per_learner": 1}


def evaluated(env, **overrides):
    return spec(env=env, evaluation={"evaluation_interval": 1, "evaluation_config": overrides})


def stop_on(metric):
    return {"stop": {"metric": {"name": metric, "at_least": 1}}}


@pytest.mark.parametrize("slug", sorted(path.stem for path in (ROOT / "examples").glob("*.yaml")))
def test_a_preset_is_valid_and_fits_two_cpus(slug):
    checked = check(preset(slug))
    if extra := missing_extra(Spec(preset(slug)).env):  # `bin/test --full` installs the extras.
        assert f"It needs the {extra} extra" in checked.problems.errors.pop("environment.env")[0]
    if checked.spec and checked.spec.is_offline:  # Its data set is yet to be recorded.
        assert "Not checked" in checked.problems.warnings.pop("offline_data.input_")[0]
    assert checked.problems.errors == checked.problems.warnings == {}
    assert sum(bundle.resources["CPU"] for bundle in checked.demand.everything) <= 2


def test_every_problem_is_reported_at_once_at_its_field():
    data = spec(training={"lr": -1, "gamma": 7}, rl_module={"model_config": {"fcnet_hidens": [8]}})
    errors = errors_of(data)
    assert errors.keys() == {"training.lr", "training.gamma", "rl_module.model_config.fcnet_hidens"}
    assert "Did you mean fcnet_hiddens?" in errors["rl_module.model_config.fcnet_hidens"]


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        ([], "spec", "Expected a spec"),
        (spec("PP0"), "algorithm", "Did you mean PPO?"),
        (spec(env="Cartpole-v1"), "environment.env", "Did you mean CartPole-v1?"),
        (spec(env="mpe/simple_tag-v4"), "environment.env", "pettingzoo:mpe/simple_tag-v4?"),
        (spec("DQN", "Pendulum-v1"), "algorithm", "DQN needs Discrete actions"),
        (spec(environment={"env_config": {"colour": 1}}), "environment.env_config", "colour"),
        (spec(trainig={}), "trainig", "Did you mean training?"),
        (spec(training={"num_env_runners": 1}), "training.num_env_runners", "in env_runners"),
        (
            spec(training={"minibatch_size": 9000}),
            "training.minibatch_size",
            "at most each learner's",
        ),
        (spec(training={"num_sgd_iter": 3}), "training.num_sgd_iter", "training.num_epochs"),
        (spec(training={"num_epochs": 0}), "training.num_epochs", "1 or more"),
        (spec(env_runners={"num_env_runners": 1.5}), "env_runners.num_env_runners", "whole"),
        (spec(framework={"framework": "jax"}), "framework.framework", "PyTorch only"),
        (spec(debugging={"log_level": "LOUD"}), "debugging.log_level", "DEBUG, INFO"),
        (spec(evaluation={"evaluation_config": {"explor": False}}), EVALUATION, "mean explore?"),
        (spec("APPO", training={"learner_queue_size": 4}), QUEUE, "circular_buffer_num_batches"),
        (spec("SAC", "Pendulum-v1", training={"lr": 0.1}), "training.lr", "actor_lr"),
        (
            spec(top=stop_on("learners/default_policy/qf_loss")),
            "stop.metric.name",
            "no such metric",
        ),
        (spec("SAC", training={"twin_q": False}), "training.twin_q", "both critics"),
        (spec("DQN", training={"num_atoms": 5, "v_min": 10}), "training.v_max", "above v_min"),
        (
            spec(training={"minibatch_size": 8}, rl_module={"model_config": {"use_lstm": True}}),
            "training.minibatch_size",
            "at least max_seq_len",
        ),
        (evaluated("FrozenLake-v1", env_config={"map_name": "8x8"}), EVALUATION, "other spaces"),
        (
            evaluated("Pendulum-v1", gym_env_vectorize_mode="vector_entry_point"),
            EVALUATION,
            "sync or async",
        ),
        (
            evaluated("Pendulum-v1", custom_resources_per_env_runner={"CPU": 2}),
            EVALUATION,
            "Ray's own",
        ),
        (
            spec(env_runners={"num_cpus_per_env_runner": 1e305}),
            "env_runners.num_cpus_per_env_runner",
            "to 1,000,000",
        ),
        (
            spec(resources={"custom_resources_for_main_process": {"a": 1e-6}}),
            "resources.custom_resources_for_main_process",
            "steps of 0.0001",
        ),
        (spec("DQN", training={"n_step": [3, 1]}), "training.n_step", "above the first"),
        (spec("DQN", training={"replay_buffer_config": {"capacity": 3}}), CAPACITY, "hold a batch"),
        (spec("SAC", rl_module={"model_config": {"use_lstm": True}}), LSTM, "fails at its first"),
        (spec("APPO", multi_agent={"policies_to_train": []}), TRAINED, "for ever"),
        (spec(multi_agent={"policies_to_train": ["nobody"]}), TRAINED, "no module nobody"),
        (spec(top=stop_on("evaluation_return_mean")), "stop.metric.name", "never evaluates"),
        (spec("BC", offline_data=FROM_DEMOS), "offline_data.input_", "no data set demos"),
        (spec(top={"stop": {"env_step": 5}}), "stop.env_step", "Did you mean env_steps?"),
        (spec(env=RELAY), "mapping", "pacer, starter, anchor"),
        (spec(env=RELAY, top={"mapping": RELAY_RULES[:1]}), "mapping", "starter, anchor"),
        (spec(env=RELAY, top={"mapping": RELAY_RULES[1:]}), "mapping", "unlike spaces"),
        (spec(top={"mapping": RELAY_RULES}), "mapping", "has one agent"),
    ],
)
def test_an_error_names_its_field_and_its_cause(data, path, words):
    errors = errors_of(data)
    assert list(errors) == [path]
    assert words in errors[path]


@pytest.mark.parametrize(
    "data",
    [
        spec(env="this:CartPole-v1"),
        spec(env="this.s"),
        spec(multi_agent={"policy_mapping_fn": {"type": "this.s"}}),
        spec("DQN", training={"replay_buffer_config": {"type": "this.s"}}),
        spec(evaluation={"evaluation_config": {"callbacks": "this.s"}}),
        spec(evaluation={"evaluation_config": {"env": "this.s"}}),
        spec("BC", offline_data=FROM_DEMOS | {"input_": "this.s"}),
        spec("BC", offline_data=FROM_DEMOS | {"input_read_method": "this.s"}),
        spec("BC", offline_data=FROM_DEMOS | {"map_batches_kwargs": {"runtime_env": "this"}}),
        spec(env_runners={"exploration_config": {"type": "this.s"}}),
        spec(framework={"torch_compile_learner_dynamo_backend": "this.s"}),
        spec(
            rl_module={
                "algorithm_config_overrides_per_module": {
                    "default_policy": {"model": {"custom_model": "this.s"}}
                }
            }
        ),
        spec(callbacks={"callbacks_class": "this.s"}),
        spec(api_stack={"enable_rl_module_and_learner": False}),
        spec(rl_module={"model_config": {"fcnet_activation": "this.s"}}),
    ],
)
def test_no_spec_gets_a_name_imported(data):
    assert errors_of(data)
    assert "this" not in sys.modules


def test_a_setting_that_rllib_would_ignore_is_a_warning():
    warnings = warnings_of(spec(resources={"num_gpus": 1}))
    assert "num_gpus_per_learner" in warnings["resources.num_gpus"]


@pytest.mark.parametrize(
    ("sections", "path"),
    [
        ({"training": {"model": {"custom_model": "this.s"}}}, "training.model"),
        ({"training": {"use_kl_loss": False, "kl_coeff": 1}}, "training.kl_coeff"),
        (
            {"rl_module": {"model_config": {"lstm_cell_size": 8}}},
            "rl_module.model_config.lstm_cell_size",
        ),
        ({"evaluation": {"evaluation_duration": 3}}, "evaluation.evaluation_duration"),
        ({"offline_data": {"input_": "this.s"}}, "offline_data.input_"),
    ],
)
def test_a_setting_that_another_switches_off_is_a_warning_and_plan_still_answers(sections, path):
    assert list(warnings_of(spec(**sections))) == [path]
    assert check(spec(**sections)).demand.bundles
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "data",
    [
        spec(env="Cartpole-v1"),
        spec("APEX"),
        spec("DQN", rl_module={"model_config": {"use_lstm": True}}),
        spec(env=RELAY),
        spec(training={"gama": 0.9, "num_sgd_iter": 3, "minibatch_size": 9000}),
        spec(training={"lr": {"grid_search": [0.1, 0.2]}}, top={"seeds": 3}),
        spec(top={"stop": {"episode_reward_mean": 5}}),
        spec(env_runners={"num_cpus_per_env_runner": 0}),
        spec("DQN", training={"n_step": 5}, env_runners={"rollout_fragment_length": 2}),
    ],
)
def test_the_offered_fixes_make_a_spec_valid(data):
    problems = check(data).problems
    assert problems.errors
    for path in problems.errors:
        data = changed(data, problems.fixes[path])
    assert errors_of(data) == {}


def test_a_fix_for_a_typo_never_overwrites_a_value():
    fixes = check(spec(training={"lr": 0.1, "lrr": 0.5})).problems.fixes
    assert fixes == {"training.lrr": {"training.lrr": None}}


def test_a_stop_on_any_metric_holds_on_the_stated_side():
    stop = {"metric": {"name": "loss", "at_most": 2}}
    held = [bool(stopping.reached(stop, {"loss": loss})) for loss in (1, 2, 3, float("nan"))]
    assert held == [True, True, False, False]


def test_values_reach_the_config():
    data = spec(training={"lr": "5e-05"}, rl_module={"model_config": {"fcnet_hiddens": "8, 4"}})
    config = algorithm_config(check(data).valid_spec(), seed=0)
    assert (config.lr, config.seed, config.num_env_runners) == (5e-05, 0, 0)
    assert config.model_config["fcnet_hiddens"] == [8, 4]
    assert config.model_config["vf_share_layers"] is False


@given(st.data())
def test_any_value_at_any_field_gives_bundles_or_an_error(data):
    paths = [path for path in settings_of("PPO") if not path.startswith("environment.env")]
    values = data.draw(st.dictionaries(st.sampled_from(paths), DATA, max_size=2))
    top = data.draw(st.dictionaries(st.sampled_from(["name", "stop", "mapping"]), DATA, max_size=1))
    checked = check(spec(top=top, **spec_from(values).get("config", {})))
    assert checked.demand.bundles or checked.problems.errors
