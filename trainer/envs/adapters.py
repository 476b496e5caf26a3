"""PettingZoo games as RLlib's MultiAgentEnv."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pettingzoo import ParallelEnv
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from trainer.envs import registry


class Game(MultiAgentEnv):
    """RLlib's wrapper for the game, with all of its agents and its own account of rewards.

    RLlib's wrappers know only the agents present at the first reset, and its episodes leave out a
    reward paid on or before an agent's first observation.
    """

    def __init__(self, game: Any) -> None:
        super().__init__()
        wrapper = ParallelPettingZooEnv if isinstance(game, ParallelEnv) else PettingZooEnv
        self.wrapped = wrapper(game)
        self.possible_agents = list(game.possible_agents)
        self.agents = list(game.possible_agents)
        self.observation_spaces = {agent: game.observation_space(agent) for agent in self.agents}
        self.action_spaces = {agent: game.action_space(agent) for agent in self.agents}
        self.paid: defaultdict[str, float] = defaultdict(float)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.paid.clear()
        return self.wrapped.reset(seed=seed, options=options)

    def step(self, action_dict: dict[Any, Any]) -> Any:
        outcome = self.wrapped.step(action_dict)
        for agent, reward in outcome[1].items():
            self.paid[agent] += float(reward)
        return outcome

    def close(self) -> None:
        self.wrapped.close()


def make_for_rllib(env_id: str, env_config: Mapping[str, Any]) -> Any:
    env = registry.make(env_id, dict(env_config))
    return Game(env) if registry.is_multi_agent(env_id) else env
