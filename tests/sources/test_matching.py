import json

import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQN, DQNConfig

from trainer.sources.describing import describe
from trainer.sources.matching import config_of_run
from trainer.sources.overrides import with_overrides
from trainer.spec.problems import SpecError
from trainer.user_code import CodeError

SEARCH = """
config.training(lr=tune.uniform(0, 1)).environment(env_config={"size": tune.choice([3, 4]), "a": 1})
tune.Tuner(PPO, param_space=config)
"""


def built_by(found):
    return describe(found.config, found.algorithm_class, found.search_spaces)


def test_a_search_space_must_be_set_by_an_override(captured):
    found = captured(SEARCH)
    with pytest.raises(CodeError, match=r"Tune in environment\.env_config\.size\. Give"):
        config_of_run(found, built_by(found), {"training": {"lr": 0.5}})
    both = {"training": {"lr": 0.5}, "environment": {"env_config": {"size": 9}}}
    config = config_of_run(found, built_by(found), both)
    assert (config.lr, config.env_config) == (0.5, {"size": 9, "a": 1})


def test_a_trial_has_the_values_that_tune_drew_for_it(captured):
    trial = captured(
        "config.training(lr=0.5).environment(env_config={'size': 4, 'a': 1}).build_algo()"
    )
    config = config_of_run(captured(SEARCH), built_by(trial), {})
    assert (config.lr, config.env_config) == (0.5, {"size": 4, "a": 1})


def test_a_second_algorithm_has_its_own_values_and_the_firsts_objects(captured):
    text = "config.environment(env_config={'kind': dict, 'at': (1, 2), 'file': __file__, 'n': %d})"
    first = captured(
        text % 1 + ".training(gamma=0.5, train_batch_size_per_learner=500).build_algo()"
    )
    second = captured(text % 2 + ".training(lr=0.25).build_algo()")
    config = config_of_run(first, built_by(second), {"training": {"num_epochs": 2}})
    assert (config.lr, config.gamma, config.num_epochs) == (0.25, 0.99, 2)
    assert config.train_batch_size_per_learner == 4000
    assert config.env_config == first.config.env_config | {"n": 2}


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("class Mine(PPO): pass\nMine(config)", "The algorithm: PPO now, and Mine in the run"),
        ("config.environment('Acrobot-v1').build_algo()", "env: CartPole-v1 now, and Acrobot-v1"),
        ("config.callbacks(on_train_result=print).build_algo()", "on_train_result: none now"),
        ("config.multi_agent(policies={'a', 'b'}).build_algo()", "modules: none now, and a, b"),
        ("config.environment(env_config={'kind': list}).build_algo()", "dict now, and list in"),
    ],
)
def test_other_code_than_the_runs_is_refused(captured, other, said):
    common = "config.environment(env_config={'kind': dict})\n"
    built = built_by(captured(common + other))
    with pytest.raises(CodeError, match=said):
        config_of_run(captured(common + "config.build_algo()"), built, {})


def test_the_model_config_of_a_module_spec_is_shown_and_overridden(captured):
    spec = "RLModuleSpec(model_config=DefaultModelConfig(fcnet_hiddens=[8]))"
    found = captured(f"config.rl_module(rl_module_spec={spec}).build_algo()")
    assert built_by(found).values["rl_module.model_config.fcnet_hiddens"] == [8]
    wider = {"rl_module": {"model_config": {"fcnet_hiddens": [9]}}}
    config = config_of_run(found, built_by(found), wider)
    assert config.rl_module_spec.model_config["fcnet_hiddens"] == [9]


def test_an_override_of_the_network_leaves_room_for_one_of_training():
    sections = {
        "rl_module": {"model_config": {"fcnet_hiddens": [9]}},
        "training": {"dueling": False},
    }
    assert with_overrides(DQNConfig(), DQN, sections).model_config["dueling"] is False


def test_a_key_of_model_config_that_rllib_lacks_is_taken_only_if_the_source_has_it():
    sections = {"rl_module": {"model_config": {"depth": 3}}}
    config = DQNConfig().rl_module(model_config={"depth": 2})
    assert with_overrides(config, DQN, sections).model_config["depth"] == 3
    with pytest.raises(SpecError, match="depth"):
        with_overrides(DQNConfig(), DQN, sections)


def test_a_number_of_numpys_is_described_as_a_number():
    config = DQNConfig().training(n_step=np.int64(3), lr=np.float32(0.5))
    values = describe(config, DQN).values
    assert json.dumps([values["training.n_step"], values["training.lr"]]) == "[3, 0.5]"
