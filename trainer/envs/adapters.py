"""Any environment in the form that RLlib's env runners take."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from trainer.envs import registry
from trainer.envs.ledger import Ledger


class _WithAllAgents:
    """RLlib's wrappers know only the agents present at the first reset."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)  # type: ignore[call-arg]
        self.possible_agents = list(game.possible_agents)
        self.agents = list(game.possible_agents)
        self.observation_spaces = {agent: game.observation_space(agent) for agent in self.agents}
        self.action_spaces = {agent: game.action_space(agent) for agent in self.agents}
        self.observation_space = self.action_space = None
        self.game = game

    def render(self) -> Any:
        return self.game.render()


class ParallelGame(_WithAllAgents, ParallelPettingZooEnv):
    def step(self, action_dict: dict[Any, Any]) -> Any:
        observations, rewards, terminated, truncated, infos = self.game.step(action_dict)
        return observations, rewards, *_ended(self.game, terminated, truncated), infos


class TurnBasedGame(_WithAllAgents, PettingZooEnv):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """RLlib's leaves out the first info, which may hold an action mask."""
        observations, _ = super().reset(seed=seed, options=options)
        return observations, {agent: self.game.infos[agent] for agent in observations}

    def step(self, action_dict: dict[Any, Any]) -> Any:
        observations, rewards, terminated, truncated, infos = super().step(action_dict)
        return observations, rewards, *_ended(self.game, terminated, truncated), infos


def _ended(game: Any, *flags: Mapping[Any, Any]) -> tuple[dict[Any, bool], dict[Any, bool]]:
    """RLlib's wrappers miss the end of a game in which some terminate and others are truncated."""
    terminated, truncated = ({a: bool(v) for a, v in f.items() if a != "__all__"} for f in flags)
    is_over = not game.agents or all(done or truncated.get(a) for a, done in terminated.items())
    whole = is_over and all(terminated.values())
    return terminated | {"__all__": whole}, truncated | {"__all__": is_over and not whole}


def for_rllib(env: Any) -> Any:
    if registry.is_game(env, "ParallelEnv", "AECEnv"):
        env = ParallelGame(env) if registry.is_game(env, "ParallelEnv") else TurnBasedGame(env)
    return Ledger(env) if isinstance(env.unwrapped, MultiAgentEnv) else env


def make_for_rllib(env_id: str, env_config: Mapping[str, Any]) -> Any:
    return for_rllib(registry.make(env_id, env_config))
