"""Packages of the kinds that people write, each trained for an iteration or so."""

import json
import math

import pytest

from tests.files import write_files
from tests.installation import preset, with_own_ray
from trainer.spec.paths import spec_from
from trainer.spec.validation.checking import check
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

FILES = {
    "borrowed.py": """
        from gymnasium.spaces import Box, Discrete
        from ray.rllib.examples.envs.classes import action_mask_env, simple_corridor
        from ray.rllib.examples.envs.classes import stateless_cartpole
        from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole, tic_tac_toe
        from ray.rllib.examples.rl_modules.classes import action_masking_rlm, lstm_containing_rlm
        from ray.rllib.examples.rl_modules.classes import random_rlm

        class Corridor(simple_corridor.SimpleCorridor): ...
        class Stateless(stateless_cartpole.StatelessCartPole): ...
        class Masked(action_mask_env.ActionMaskEnv):
            def __init__(self, config):  # With its 2 actions, it often allows none.
                super().__init__(dict(action_space=Discrete(30), observation_space=Box(0, 1, [2])))
        class TicTacToe(tic_tac_toe.TicTacToe): ...
        class Poles(MultiAgentCartPole): ...
        class Lstm(lstm_containing_rlm.LSTMContainingRLModule): ...
        class Masking(action_masking_rlm.ActionMaskingTorchRLModule): ...
        class Random(random_rlm.RandomRLModule): ...
    """,
    "mine.py": """
        import gymnasium
        import numpy as np
        from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
        from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
        from ray.rllib.callbacks.callbacks import RLlibCallback
        from ray.rllib.connectors.connector_v2 import ConnectorV2
        from ray.rllib.connectors.env_to_module import FlattenObservations

        class OneDoor(gymnasium.Env):
            action_space = gymnasium.spaces.MultiDiscrete([4, 3])
            def __init__(self, side=2):
                self.observation_space = gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8)
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                self.left, self.open = 7, self.np_random.integers([4, 3])
                return self.observation_space.sample(), {}
            def action_masks(self):
                return [*(np.arange(4) == self.open[0]), *(np.arange(3) == self.open[1])]
            def step(self, action):
                assert list(action) == list(self.open), "an illegal action"
                self.left, self.open = self.left - 1, self.np_random.integers([4, 3])
                return self.observation_space.sample(), 1.0, not self.left, False, {}

        class Scaled(gymnasium.RewardWrapper):
            def __init__(self, env, by):
                super().__init__(env)
                self.by = by
            def reward(self, reward):
                return reward * self.by

        class Wide(PPOCatalog):
            def __init__(self, observation_space, action_space, model_config_dict):
                hiddens = {"fcnet_hiddens": [model_config_dict["width"]]}
                super().__init__(observation_space, action_space, model_config_dict | hiddens)

        class Telling(PPOTorchLearner):
            def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
                self.metrics.log_value((module_id, "told"), config.learner_config_dict["tell"])
                self.metrics.log_value((module_id, "top_reward"), float(batch["rewards"].max()))
                return super().compute_loss_for_module(
                    module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
                )

        class Counting(RLlibCallback):
            def __init__(self, by):
                self.by = by
            def on_train_result(self, *, result, **_):
                result["counted"] = self.by

        def on_episode_end(*, metrics_logger, value, **_):
            metrics_logger.log_value("noted", value)

        class Telltale(ConnectorV2):
            def __init__(self, *given, name, **options):
                super().__init__(*given, **options)
                self.name = name
            def __call__(self, *, batch, metrics=None, **_):
                if metrics:
                    metrics.log_value(self.name, 1)
                return batch

        def flatten(env, spaces):
            return [FlattenObservations()]

        class Crashing(gymnasium.Wrapper):
            def step(self, action):
                return self.look_up()
            def look_up(self):
                return {}["goal"]
    """,
    "needy.py": "import gymnasium\nimport not_installed_anywhere\nclass Env: ...",
    "importer.py": "import broken\nclass Env: ...",
    "broken.py": "x = 1\ndef step(self)\n",
    "script.py": "import sys\nsys.exit(2)\nclass Env: ...",
}
ENV, CONFIG = "environment.env", "environment.env_config"
BASE = {
    "algorithm": "PPO",
    "env_runners.num_env_runners": 0,
    "training.train_batch_size_per_learner": 128,
    "training.minibatch_size": 64,
    "training.num_epochs": 2,
    "rl_module.model_config.fcnet_hiddens": [8],
}
V_TRACE = {
    "learners.num_learners": 0,
    "env_runners.rollout_fragment_length": 16,
    "reporting.min_time_s_per_iteration": 0,
}
SHARED = {"mapping": [{"agents": "*", "module": "player"}]}
TIC_TAC_TOE = SHARED | {ENV: "pettingzoo:classic/tictactoe-v3"}
BORROWED = {
    "SimpleCorridor": {ENV: "code:borrowed.Corridor", CONFIG: {"corridor_length": 2}},
    "StatelessCartPole, with an LSTM module": {
        ENV: "code:borrowed.Stateless",
        "code.module": {"name": "borrowed.Lstm", "args": {"dense_layers": [11]}},
    },
    "ActionMaskEnv, with its module": {
        ENV: "code:borrowed.Masked",
        "code.module": "borrowed.Masking",
    },
    "TicTacToe": SHARED | {ENV: "code:borrowed.TicTacToe"},
    "agents that are numbers, with a module each": {
        ENV: "code:borrowed.Poles",
        CONFIG: {"num_agents": 2},
        "observations.normalize": True,
        "mapping": [{"agents": "0", "module": "a"}, {"agents": "1", "module": "b"}],
        "multi_agent.policies_to_train": ["a"],
        "code.modules": {"a": {"model_config": {"fcnet_hiddens": [19]}}, "b": "borrowed.Random"},
    },
}
MASKED = {
    "in the observation": {ENV: "code:borrowed.Masked", "observations.normalize": True},
    "by a method": {ENV: "code:mine.OneDoor", "observations.frame_stack": 2},
    "beside an image": {
        ENV: "code:mine.OneDoor",
        CONFIG: {"side": 42},
        "training.train_batch_size_per_learner": 16,  # The default convolutions are slow.
        "training.minibatch_size": 8,
        "training.num_epochs": 1,
        "observations.normalize": True,
    },
    "with an LSTM": {ENV: "code:mine.OneDoor", "rl_module.model_config.use_lstm": True},
    "under APPO": V_TRACE | {"algorithm": "APPO", ENV: "code:mine.OneDoor"},
    "under IMPALA": V_TRACE | {"algorithm": "IMPALA", ENV: "code:mine.OneDoor"},
}
FAILING = {
    "a crash in step": {ENV: "CartPole-v1", "code.wrappers": ["mine.Crashing"]},
    "a missing import": {ENV: "code:needy.Env"},
    "a syntax error in an import": {ENV: "code:importer.Env"},
    "a script": {ENV: "code:script.Env"},
    "a class of another kind": {ENV: "CartPole-v1", "code.module": "mine.Wide"},
    "no mapping": {ENV: "code:borrowed.TicTacToe"},
    "a mask under DQN": {"algorithm": "DQN", ENV: "code:borrowed.Masked"},
}
CASES = {
    **BORROWED,
    **MASKED,
    **FAILING,
    "tic-tac-toe": TIC_TAC_TOE | {"env_runners.num_envs_per_env_runner": 4},
    "taxi": {ENV: "Taxi-v3", CONFIG: {"max_episode_steps": 20}},
    "everything": {
        ENV: "FrozenLake-v1",
        "code.wrappers": [{"name": "mine.Scaled", "args": {"by": 1}}],
        "code.catalog": {"name": "mine.Wide", "args": {"width": 17}},
        "code.learner": {"name": "mine.Telling", "args": {"tell": 5}},
        "code.callbacks": [
            {"name": "mine.Counting", "args": {"by": 6}},
            {"name": "mine.on_episode_end", "args": {"value": 7}},
        ],
        "code.connectors": ["mine.flatten"],
        "code.action_connectors": [{"name": "mine.Telltale", "args": {"name": "acted"}}],
        "code.learner_connectors": [{"name": "mine.Telltale", "args": {"name": "batched"}}],
    },
    "clipped": {
        ENV: "CartPole-v1",
        "environment.clip_rewards": 2,
        "code.wrappers": [{"name": "mine.Scaled", "args": {"by": 10}}],
        "code.learner": {"name": "mine.Telling", "args": {"tell": 0}},
    },
}


def train_all(folder, specs):
    request = {
        "specs": {k: check(v).valid_spec().to_data() for k, v in specs.items()},
        "datasets": {},
    }
    (folder / "request.json").write_text(json.dumps(request))
    code = write_files(folder / f"{FOLDER_PREFIX}0", FILES)
    arguments = (["-m", "tests.job.training"], folder / "request.json")
    return with_own_ray(*arguments, environment={"PYTHONPATH": str(code)})


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    specs = {name: spec_from(BASE | values) for name, values in CASES.items()}
    return train_all(tmp_path_factory.mktemp("own"), specs)


def trained(found):
    assert "error" not in found, found["error"]
    losses = [value for key, value in found["metrics"].items() if key.endswith("total_loss")]
    assert losses
    assert all(map(math.isfinite, losses))
    return found


def shapes(found, module="default_policy"):
    return list(found["layers"][module].values())


@pytest.mark.parametrize("name", BORROWED)
def test_rllibs_examples_train_once_subclassed(outcomes, name):
    assert trained(outcomes[name])["metrics"]["training_iteration"] == 1


def test_a_modules_arguments_and_its_own_model_config_reach_its_network(outcomes):
    assert [11, 256] in shapes(outcomes["StatelessCartPole, with an LSTM module"])
    several = outcomes["agents that are numbers, with a module each"]
    assert ([19, 4] in shapes(several, "a"), shapes(several, "b")) == (True, [])
    assert [(a["agent"], a["module"]) for a in several["episodes"][0]["agents"]] == [
        ("0", "a"),
        ("1", "b"),
    ]


@pytest.mark.parametrize("name", MASKED)
def test_no_illegal_action_is_taken(outcomes, name):
    """These environments raise an error at one."""
    metrics = trained(outcomes[name])["metrics"]
    if name != "in the observation":  # One legal action leaves the learner no entropy either.
        assert metrics["learners/default_policy/entropy"] == pytest.approx(0, abs=1e-4)


def test_stock_environments_masks_are_honoured(outcomes):
    games = trained(outcomes["tic-tac-toe"])["episodes"]
    assert len(games) > 10
    assert {game["total_return"] for game in games} == {0}  # An illegal move pays -1 and 0.
    assert [8, 18] in shapes(outcomes["tic-tac-toe"], "player")
    rides = trained(outcomes["taxi"])["episodes"]
    assert min(ride["total_return"] for ride in rides) == -20  # An illegal action costs 10.


def test_each_kind_of_name_is_used_with_its_arguments(outcomes):
    found = trained(outcomes["everything"])
    logged = {name.rpartition("/")[2]: value for name, value in found["metrics"].items()}
    wanted = {"told": 5, "counted": 6, "noted": 7, "acted": 1, "batched": 1}
    assert {name: logged.get(name) for name in wanted} == pytest.approx(wanted)
    assert [17, 16] in shapes(found)
    assert found["episodes"]


def test_clipped_rewards_reach_the_learner_and_true_ones_the_returns(outcomes):
    found = trained(outcomes["clipped"])
    assert found["metrics"]["learners/default_policy/top_reward"] == pytest.approx(2)
    assert {each["total_return"] / each["length"] for each in found["episodes"]} == {10}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a crash in step", "KeyError: 'goal' (mine.py, line 70, in look_up)"),
        ("a missing import", "No module named 'not_installed_anywhere' (needy.py, line 2)"),
        ("a syntax error in an import", "SyntaxError: expected ':' (broken.py, line 2)"),
        ("a script", "Importing script calls sys.exit."),
        ("a class of another kind", "mine.Wide is not a subclass of RLlib's RLModule."),
        ("no mapping", "which module plays each agent (player1, player2)"),
        ("a mask under DQN", "action mask, which DQN would ignore"),
    ],
)
def test_a_failure_names_its_cause(outcomes, name, cause):
    assert cause in outcomes[name]["ended"]["reason"]


def test_the_users_traceback_begins_where_their_code_does(outcomes):
    lines = outcomes["a crash in step"]["ended"]["own_traceback"].splitlines()
    assert (lines[1], lines[-1]) == ('  File "mine.py", line 68, in step', "KeyError: 'goal'")


@pytest.mark.full
def test_the_atari_and_mujoco_presets_train(tmp_path):
    pong = preset("ppo-pong", stop={"iterations": 1})
    invaders = preset("ppo-pong", stop={"iterations": 2})
    invaders["config"]["environment"]["env"] = "SpaceInvadersNoFrameskip-v4"
    invaders["config"]["env_runners"]["num_envs_per_env_runner"] = 1
    pendulum = preset("ppo-inverted-pendulum", stop={"iterations": 12})
    found = train_all(tmp_path, {"pong": pong, "invaders": invaders, "pendulum": pendulum})
    assert [16, 4, 8, 8] in shapes(trained(found["pong"]))
    # A life lasts some 170 steps, and each hit is worth 5 points or more.
    games = trained(found["invaders"])["episodes"]
    assert games
    assert all(game["length"] > 250 and game["total_return"] % 5 == 0 for game in games)
    assert trained(found["pendulum"])["metrics"]["return_mean"] > 40
