"""A checkpoint is played as it stood: at its stage, with each agent's filter, on any device."""

import json

import pytest

from tests.builders import spec, tiny
from tests.files import write_files
from tests.installation import preset, with_own_ray
from tests.job.test_resuming import whole
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

FILES = {
    "mine.py": """
        import dataclasses
        import gymnasium
        import numpy as np
        import torch
        from gymnasium.spaces import Box, Discrete
        from ray.rllib.callbacks.callbacks import RLlibCallback
        from ray.rllib.env.multi_agent_env import MultiAgentEnv

        @dataclasses.dataclass
        class Options:
            level: int = 0

        class Rules:
            bonus = 0

        class Stages(gymnasium.Env):
            observation_space, action_space = Box(0, 1, [1]), Discrete(2)
            def __init__(self, stage=0):
                self.stage, self.rules, self.episodes = stage, Rules(), 0
                self.map, self.options = np.zeros((40, 40)), Options()
            def reset(self, *, seed=None, options=None):
                self.episodes += 1
                return np.zeros(1, np.float32), {}
            def step(self, action):
                paid = float(self.stage + self.rules.bonus + self.map[0, 0] + self.options.level)
                return np.zeros(1, np.float32), paid, True, False, {}

        def tell(algorithm, change):
            algorithm.env_runner_group.foreach_env_runner(
                lambda runner: [change(env.unwrapped) for env in runner.env.unwrapped.envs]
                if runner.env else None
            )

        class WithState(RLlibCallback):
            stage = 0
            def on_train_result(self, *, algorithm, **kwargs):
                self.stage += 1
                self.on_checkpoint_loaded(algorithm=algorithm)
            def get_state(self):
                return torch.tensor(self.stage)
            def set_state(self, state):
                self.stage = int(state)
            def on_checkpoint_loaded(self, *, algorithm, **kwargs):
                stage = self.stage
                tell(algorithm, lambda env: setattr(env.rules, "bonus", stage))

        class AlsoTellsLearners(WithState):
            def on_checkpoint_loaded(self, *, algorithm, **kwargs):
                super().on_checkpoint_loaded(algorithm=algorithm)
                algorithm.learner_group.foreach_learner(lambda learner: None)

        def on_train_result(*, algorithm, **kwargs):
            stage = algorithm.iteration
            tell(algorithm, lambda env: setattr(env, "stage", stage))

        class SetsAMap(RLlibCallback):
            def on_train_result(self, *, algorithm, **kwargs):
                stage = algorithm.iteration
                tell(algorithm, lambda env: setattr(env, "map", np.full((40, 40), stage)))

        class SetsAField(RLlibCallback):
            def on_train_result(self, *, algorithm, **kwargs):
                stage = algorithm.iteration
                tell(algorithm, lambda env: setattr(env.options, "level", stage))

        class Rebuilds(RLlibCallback):
            def on_train_result(self, *, algorithm, **kwargs):
                def rebuild(runner, stage=algorithm.iteration):
                    runner.config.environment(env_config={"stage": stage})
                    runner.make_env()
                algorithm.env_runner_group.foreach_env_runner(rebuild, local_env_runner=False)

        class OnTheRunner(RLlibCallback):
            def on_episode_end(self, *, env, env_index, **kwargs):
                if (played := env.unwrapped.envs[env_index].unwrapped).episodes == 50:
                    played.stage = 2

        class Apart(MultiAgentEnv):
            def __init__(self, config=None):
                super().__init__()
                self.agents = self.possible_agents = ["low", "high"]
                self.observation_spaces = dict.fromkeys(self.agents, Box(-99, 99, [1]))
                self.action_spaces = dict.fromkeys(self.agents, Box(-1, 1, [1]))
                self.rng = np.random.default_rng(0)
            def seen(self):
                drawn = self.rng.normal([[-20], [20]]).astype(np.float32)
                return dict(zip(self.agents, drawn))
            def reset(self, *, seed=None, options=None):
                self.left = 80
                return self.seen(), {}
            def step(self, actions):
                self.left -= 1
                paid = dict.fromkeys(self.agents, 1.0)
                return self.seen(), paid, {"__all__": not self.left}, {"__all__": False}, {}

        class Traffic(MultiAgentEnv):
            def __init__(self, config=None):
                super().__init__()
                self.possible_agents = ["light", *(f"car_{n}" for n in range(1100))]
                self.observation_spaces = dict.fromkeys(self.possible_agents, Discrete(2))
                self.action_spaces = dict.fromkeys(self.possible_agents, Discrete(2))
                self.agents, self.made = ["light"], 0
            def reset(self, *, seed=None, options=None):
                self.made += 1
                self.agents, self.left = ["light", f"car_{self.made}"], 4
                return dict.fromkeys(self.agents, 0), {}
            def step(self, actions):
                self.left -= 1
                seen, paid = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 1.0)
                return seen, paid, {"__all__": not self.left}, {"__all__": False}, {}
    """
}
SHARED = {"code": {"package": "p"}, "mapping": [{"agents": "*", "module": "shared"}]}


def curriculum(callback, **sections):
    code = {"package": "p", "callbacks": [f"mine.{callback}"]}
    return {"spec": tiny("code:mine.Stages", top={"code": code}, **sections), "use": "stages"}


def self_play():
    game = preset("ppo-tic-tac-toe")
    top = {key: game[key] for key in ("modules", "mapping", "self_play")}
    top["self_play"] |= {"threshold": 0, "games": 10, "max_snapshots": 1}
    return {"spec": tiny(game["config"]["environment"]["env"], top=top), "use": "games"}


OWN_STAGE = {"evaluation_config": {"env_config": {"stage": 7}}}
STAGES = {
    "keeps its state": (curriculum("WithState"), 2),
    "also tells the learners": (curriculum("AlsoTellsLearners"), 2),
    "keeps no state": (curriculum("on_train_result"), 2),
    "replaces a large array": (curriculum("SetsAMap"), 2),
    "sets a field of a dataclass": (curriculum("SetsAField"), 2),
    "runs on the env runner": (curriculum("OnTheRunner"), 2),
    "rebuilds a remote runner's env": (
        curriculum("Rebuilds", env_runners={"num_env_runners": 1}),
        2,
    ),
    "is overruled by evaluation_config": (curriculum("WithState", evaluation=OWN_STAGE), 7),
}
CASES = {name: case for name, (case, _) in STAGES.items()} | {
    "gpu": curriculum("WithState")
    | {
        "on_a_gpu": True,
        "played_as": curriculum(
            "WithState",
            learners={"num_gpus_per_learner": 1},
            env_runners={"num_env_runners": 1, "num_gpus_per_env_runner": 1},
        )["spec"],
    },
    "self-play": self_play(),
    "served": {
        "spec": tiny("code:mine.Apart", top=SHARED | {"observations": {"normalize": True}}),
        "use": "served",
    },
    "PPO in traffic": {"spec": tiny("code:mine.Traffic", top=SHARED)},
    "DQN in traffic": {
        "spec": spec(
            "DQN",
            "code:mine.Traffic",
            top=SHARED | {"stop": {"iterations": 2}},
            reporting={"min_sample_timesteps_per_iteration": 40, "min_time_s_per_iteration": 0},
            training={
                "num_steps_sampled_before_learning_starts": 20,
                "replay_buffer_config": {"type": "MultiAgentEpisodeReplayBuffer"},
            },
            rl_module={"model_config": {"fcnet_hiddens": [8]}},
        )
    },
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    (request := folder / "cases.json").write_text(json.dumps(CASES))
    code = {"PYTHONPATH": str(write_files(folder / f"{FOLDER_PREFIX}0", FILES))}
    return with_own_ray(["-m", "tests.job.playing"], request, environment=code)


@pytest.mark.parametrize("name", STAGES)
def test_an_evaluation_a_replay_and_an_export_play_the_stage_of_a_curriculum_that(outcomes, name):
    assert whole(outcomes[name])["used"] == [STAGES[name][1]] * 3


def test_a_checkpoint_with_tensors_of_a_gpu_is_played_with_none(outcomes):
    assert whole(outcomes["gpu"])["used"] == [2, 2, 2]


def test_copies_of_a_greedy_game_are_told(outcomes):
    played = whole(outcomes["self-play"])["used"]
    assert len({event["game"] for event in played["greedy"]}) == 2  # One from each seat.
    assert {event["game"] for event in played["random"]} == {""}


def test_a_served_module_gives_each_agent_the_actions_of_its_own_filter(outcomes):
    found = whole(outcomes["served"])["used"]
    for agent in ("low", "high"):
        assert len(found[agent]) == 80
        assert found[agent] == pytest.approx(found["taken"][agent], abs=1e-5)
    assert "its own observation filter. Name one of low, high." in found["unnamed"]
    assert found["agents"] == ["low", "high"]
    assert found["refusal"] == "agent: This module does not play middle. It plays low, high. (400)"


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_agent_ids_that_are_new_in_each_episode_share_their_metrics(outcomes, algorithm):
    last = whole(outcomes[f"{algorithm} in traffic"])["metrics"]
    assert {name.rpartition("/")[2] for name in last if "/car_" in name} == {"car_*"}
    assert last["env_runners/agent_episode_returns_mean/car_*"] == 4
    steps = "env_runners/num_agent_steps_sampled_lifetime"
    assert last[f"{steps}/car_*"] == last[f"{steps}/light"] > 0
