"""What a Tune experiment searches, by name, and the overrides that collide with that."""

import numpy as np
import pytest
from ray import tune
from ray.tune.experiment import Trial

from tests.scripts.trials import ppo
from trainer.scripts.tune.search_space import (
    refuse_collisions,
    refuse_collisions_in,
    searched_in,
    values_of_trial,
)
from trainer.user_code import CodeError


def config_with(rate, size, layers):
    config = ppo(lambda_=rate, train_batch_size_per_learner=size)
    return config.rl_module(model_config={"fcnet_hiddens": layers})


def test_searched_values_have_the_names_of_their_settings():
    space = config_with(
        tune.uniform(0, 1), tune.sample_from(lambda config: 64), tune.grid_search([[8], [16]])
    )
    trial = Trial("PPO", config=config_with(0.5, np.int64(64), [8]).to_dict(), stub=True)
    assert values_of_trial(trial, searched_in(space)) == {
        "lambda_": 0.5,
        "train_batch_size_per_learner": 64,
        "model_config.fcnet_hiddens": [8],
    }


def test_a_searcher_with_its_own_space_is_read_from_its_trials():
    config = {"env_config": {"size": 3, "fixed": 1}}
    trial = Trial("PPO", config=config, evaluated_params={"env_config/size": 3}, stub=True)
    assert values_of_trial(trial, []) == {"env_config.size": 3}


@pytest.mark.parametrize(
    ("searched", "overrides"),
    [
        ("lr", {"training": {"lr": 0.1}}),
        ("train_batch_size_per_learner", {"training": {"train_batch_size": 10}}),
        ("env_config", {"environment": {"env_config": {"size": 1}}}),
        ("model_config.fcnet_hiddens.0", {"rl_module": {"model_config": {"fcnet_hiddens": [8]}}}),
    ],
)
def test_an_override_of_what_is_searched_is_refused(searched, overrides):
    with pytest.raises(CodeError, match=f"has Tune search {searched},"):
        refuse_collisions({searched: 1}, overrides)
    refuse_collisions({"gamma": 1, "model_config.fcnet_activation": "relu"}, overrides)


def test_an_override_of_what_a_function_was_given_under_another_name_is_refused():
    config, searched = ppo(lr=0.123), {"level": 0, "rate": 0.123}
    with pytest.raises(CodeError, match="lr: The script has Tune search rate,"):
        refuse_collisions_in(config, searched, {"training": {"lr": 0.1}})
    refuse_collisions_in(config, searched, {"env_runners": {"num_env_runners": 1}})
