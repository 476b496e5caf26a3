"""What is recorded of a config that the user's own code built, and which code is taken."""

import copy
import math

import gymnasium as gym
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rlweb.packages.folders import project_folder_of
from tests.files import write_files
from trainer.algorithms import ALGORITHMS
from trainer.job.episodes import EpisodeRecorder
from trainer.job.results import Results, finished_in
from trainer.spec.model import Spec


class PaidOnArrival(MultiAgentEnv):
    """`late` is paid 5 with its first observation, which RLlib's episode leaves out."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["early", "late"]
        self.observation_spaces = dict.fromkeys(self.agents, gym.spaces.Box(0, 1, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"early": self.observation_spaces["early"].sample()}, {}

    def step(self, actions):
        self.steps += 1
        seen = {agent: space.sample() for agent, space in self.observation_spaces.items()}
        paid = {"early": 1.0, "late": 5.0 if self.steps == 1 else 2.0}
        return seen, paid, {"__all__": self.steps == 3}, {"__all__": False}, {}


def test_agents_returns_are_the_environments_own_and_a_copy_of_it_steps_by_itself():
    config = PPOConfig().environment(PaidOnArrival).callbacks(EpisodeRecorder)
    config.multi_agent(policies=["one"], policy_mapping_fn=lambda *_, **__: "one")
    runner = MultiAgentEnvRunner(config=config)
    runner.sample(num_episodes=2)
    episodes = finished_in({"env_runners": runner.metrics.compile()})
    returns = [[part.total_return for part in episode.parts] for episode in episodes]
    assert returns == [[3, 9], [3, 9]]

    env = runner.env.envs[0]
    env.reset()
    copy.deepcopy(env).step({"early": 0})
    assert (env.unwrapped.steps, env.agent_totals.steps) == (0, 0)


@pytest.mark.parametrize(
    ("script", "folder"),
    [("lab/train.py", ""), ("scratch/train.py", "scratch"), ("env/lib/train.py", "env/lib")],
)
def test_the_code_is_the_work_tree_unless_that_would_leave_the_script_out(tmp_path, script, folder):
    files = {".git/HEAD": "", ".gitignore": "scratch/\n", "env/pyvenv.cfg": "", script: ""}
    write_files(tmp_path, files)
    assert project_folder_of(tmp_path / script) == tmp_path / folder


def test_with_no_recorded_episode_a_scripts_mean_return_is_rllibs_own():
    def last_event(mean, spec=None):
        result = {"training_iteration": 1, "env_runners": {"episode_return_mean": mean}}
        return Results(100, None, ALGORITHMS["PPO"], spec=spec).events(result)[-1]

    assert (last_event(21.5).metrics["return_mean"], last_event(21.5).filling) == (21.5, {})
    assert "return_mean" not in last_event(math.nan).metrics
    assert "return_mean" not in last_event(21.5, Spec({"algorithm": "PPO"})).metrics
