"""Fails when an upgrade of Ray moves a private name of Tune. tests/live/test_tune.py runs them."""

import inspect

from ray import tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

from trainer.ray_internals import tuning


def test_the_controller_has_each_private_method_that_is_overridden():
    overridden = [name for name in vars(tuning.GatedController) if name[0] == "_" != name[1]]
    assert "_schedule_trial_actor" in overridden
    for name in overridden:
        ours, theirs = (getattr(cls, name) for cls in (tuning.GatedController, TuneController))
        assert list(inspect.signature(ours).parameters) == list(
            inspect.signature(theirs).parameters
        )


def test_tune_takes_its_controller_and_its_trials_variables_from_where_they_are_set(monkeypatch):
    monkeypatch.setattr(tuning.tune, "TuneController", TuneController)
    monkeypatch.setattr(class_cache, "DEFAULT_ENV_VARS", {})
    tuning.gate_experiments({"IN_TRIAL": "1"})
    assert tune.run.__globals__["TuneController"] is tuning.GatedController
    actor_class = class_cache._ActorClassCache().get(tune.Trainable)
    assert actor_class._default_options["runtime_env"]["env_vars"]["IN_TRIAL"] == "1"


def test_a_scheduler_tells_its_mode_and_its_mutations():
    population = PopulationBasedTraining(mode="min", hyperparam_mutations={"lr": [1, 2]})
    assert (tuning.mode_of(population), tuning.mutations_of(population)) == ("min", {"lr": [1, 2]})
    assert tuning.mode_of(ASHAScheduler(mode="max")) == "max"


def test_an_algorithm_has_the_old_api_stacks_count_of_env_steps(monkeypatch):
    monkeypatch.setattr(tune.Trainable, "__init__", lambda *_, **__: None)  # It would need Ray.
    algorithm = PPO(PPOConfig().environment("CartPole-v1"))
    algorithm._counters[NUM_ENV_STEPS_SAMPLED] += 5
    assert tuning.old_stack_env_steps(algorithm) == 5
