import os

import pytest
import ray
from ray import tune
from ray.rllib.algorithms import Algorithm

from trainer.sources.describing import describe
from trainer.user_code import CodeError

AS_DICT = "{'env': 'CartPole-v1', 'lr': 0.25}"
IN_A_FUNCTION = "def trial(given): config.training(lr=given['rate']).build_algo()\n"


@pytest.mark.parametrize(
    "text",
    [
        "config.training(lr=0.25).build_algo()",
        f"PPO(config={AS_DICT})",
        "PPO({'lr': 0.25}, env='CartPole-v1')",
        "tune.Tuner('PPO', param_space=config.training(lr=0.25))",
        f"tune.Tuner(tune.with_resources(PPO, {{'cpu': 1}}), param_space={AS_DICT})",
        f"tune.run(PPO, config={AS_DICT})",
        f"from ray.tune import run; run('PPO', config={AS_DICT})",
        f"tune.run_experiments({{'one': {{'run': 'PPO', 'config': {AS_DICT}}}}})",
        "tune.run(PPO, config=config.training(lr=tune.grid_search([0.25])))",
        IN_A_FUNCTION + "tune.Tuner(trial, param_space={'rate': 0.25})",
        "try: algo = config.training(lr=0.25).build_algo()\nfinally: algo.stop()",
        "for lr in (0.25, 0.5):\n  try: config.training(lr=lr).build_algo()\n  except: pass",
    ],
)
def test_each_way_to_start_training_gives_the_config(captured, text):
    found = captured(f"ray.init(num_cpus=99)\n{text}")
    assert (found.algorithm_class.__name__, found.search_spaces) == ("PPO", [])
    assert (found.config.lr, found.config.env) == (0.25, "CartPole-v1")


def test_ray_and_tune_are_left_as_they_were(captured):
    def hooked():
        return ray.init, ray.shutdown, tune.run, tune.Tuner.__init__, Algorithm.__init__

    before = hooked()
    captured("config.build_algo()")
    assert hooked() == before


def test_a_script_runs_as_main_with_its_arguments_folder_and_variables(captured):
    text = """
import os, pickle, sys
class Own: pass
ray.init(runtime_env={"env_vars": {"LEVEL": "3"}})
seen = [__name__, sys.argv, os.path.basename(os.getcwd()), len(pickle.dumps(Own())) > 0]
config.environment(env_config={"seen": seen}).build_algo()
"""
    found = captured(text, args=["--level", "3"], folder="data")
    assert found.config.env_config["seen"] == [
        "__main__",
        ["../mine.py", "--level", "3"],
        "data",
        1,
    ]
    assert os.environ["LEVEL"] == "3"


def test_a_function_is_called_with_its_arguments(captured):
    text = "def build(rate): return config.training(lr=rate, gamma=tune.uniform(0.9, 1))"
    found = captured(text, function="mine.build", args={"rate": 0.25})
    assert (found.config.lr, found.search_spaces) == (0.25, ["training.gamma"])


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("config.training(lambda_=tune.uniform(0, 1))", ["training.lambda_"]),
        (
            "config.training(train_batch_size_per_learner=tune.grid_search([8, 16]))",
            ["training.train_batch_size_per_learner"],
        ),
        (
            "config.environment(env_config={'a': 1, 'maze': {'size': tune.choice([3, 4])}})",
            ["environment.env_config.maze.size"],
        ),
        (
            "config.rl_module(model_config={'fcnet_hiddens': [tune.randint(4, 9), 8]})",
            ["rl_module.model_config.fcnet_hiddens"],
        ),
        ("{'env': tune.grid_search(['CartPole-v1', 'Acrobot-v1'])}", ["environment.env"]),
    ],
)
def test_search_spaces_are_named_by_their_settings(captured, text, paths):
    found = captured(f"tune.Tuner(PPO, param_space={text})")
    built = describe(found.config, found.algorithm_class, found.search_spaces)
    assert built.search_spaces == paths
    assert "Undrawn" not in built.model_dump_json()


def test_a_search_space_is_followed_through_a_function_into_its_setting(captured):
    text = IN_A_FUNCTION + "tune.Tuner(trial, param_space={'rate': tune.uniform(0, 1)})"
    assert captured(text).search_spaces == ["training.lr"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("print('only this')", "mine.py ended without building an Algorithm or calling Tune"),
        ("raise SystemExit(0)", "mine.py ended without building"),
        ("raise SystemExit(3)", "mine.py exited before it built an Algorithm: 3"),
        (
            "import argparse; p = argparse.ArgumentParser(); p.add_argument('n'); p.parse_args()",
            "the following arguments are required: n",
        ),
        (
            "def idle(given): pass\ntune.run(idle)",
            "idle, which Tune was given, builds no Algorithm",
        ),
        (
            "config.api_stack(False, False)\ntry: config.build_algo()\nexcept Exception: pass",
            "old API stack.*rlweb run",
        ),
        ("tune.run(PPO, config={'callbacks': tune.choice([dict, list])})", "Tune in callbacks"),
        ("tune.run(PPO, config={'own': tune.uniform(0, 1)})", "search space for Tune in own"),
        *(
            (
                f"def trial(given): {use}\ntune.run(trial, config={{'n': tune.choice([0, 1])}})",
                "in n",
            )
            for use in ("config.build_algo()", "given['n'] * 2", "given['n'] or 1")
        ),
    ],
)
def test_a_script_that_gives_no_config_says_why(captured, text, said):
    with pytest.raises(CodeError, match=said):
        captured(text)


def test_a_function_must_return_a_config(captured):
    with pytest.raises(CodeError, match=r"mine\.build returns dict, not an AlgorithmConfig"):
        captured("def build(): return {}", function="mine.build")


def test_the_scripts_own_error_is_raised(captured):
    with pytest.raises(ZeroDivisionError):
        captured("1 / 0")


def test_an_own_constructor_gets_its_arguments_and_changes_the_config_once(captured, monkeypatch):
    found = captured("""
class Doubling(PPO):
    def __init__(self, config, *, bonus=0):
        self.bonus = bonus
        super().__init__(config.copy().training(lr=config.lr * 2))
Doubling(config.training(lr=0.25), bonus=7)
""")
    monkeypatch.setattr(Algorithm, "__init__", lambda self, config: vars(self).update(lr=config.lr))
    built = found.build(found.config)
    assert (built.bonus, built.lr) == (7, 0.5)
