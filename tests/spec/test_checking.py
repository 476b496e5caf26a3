import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import RELAY, RELAY_RULES, errors_of, spec, warnings_of
from tests.installation import ROOT, preset
from tests.spec.test_reading import DATA
from trainer.spec.building import algorithm_config
from trainer.spec.catalog import settings_of
from trainer.spec.checking import check
from trainer.spec.model import nest


@pytest.mark.parametrize("slug", sorted(path.stem for path in (ROOT / "examples").glob("*.yaml")))
def test_a_preset_is_valid_and_fits_two_cpus(slug):
    checked = check(preset(slug))
    assert checked.problems.errors == checked.problems.warnings == {}
    assert sum(bundle.resources["CPU"] for bundle in checked.bundles) <= 2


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
        (spec(training={"minibatch_size": 9000}), "training.minibatch_size", "RLlib refuses"),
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
    checked = check(spec(top=top, **nest(values)))
    assert checked.bundles or checked.problems.errors
