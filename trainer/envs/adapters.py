"""Any environment in the form that RLlib's env runners take."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from trainer.envs import registry
from trainer.envs.agents import spaces_in
from trainer.envs.guards import CheckOutcomes, DecodeActions, SeedEverything
from trainer.envs.ledger import Ledger


class _WithAllAgents:
    """RLlib's wrappers know only the agents present at the first reset."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)  # type: ignore[call-arg]
        spaces = spaces_in(game)
        self.possible_agents, self.agents = list(spaces), list(spaces)
        self.observation_spaces = {agent: pair[0] for agent, pair in spaces.items()}
        self.action_spaces = {agent: pair[1] for agent, pair in spaces.items()}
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


def _declare(env: Any, spaces: Mapping[Any, tuple[Any, Any]]) -> None:
    """Fills in what a MultiAgentEnv leaves unsaid, since RLlib's vector of them reads it all."""
    if not env.possible_agents:
        env.possible_agents = list(spaces)
    if env.observation_spaces is None:
        env.observation_spaces = {agent: pair[0] for agent, pair in spaces.items()}
    if env.action_spaces is None:
        env.action_spaces = {agent: pair[1] for agent, pair in spaces.items()}


def for_rllib(env: Any) -> Any:
    """Returns the environment with RLlib's interface. It still takes its own actions."""
    if registry.is_game(env, "ParallelEnv", "AECEnv"):
        env = ParallelGame(env) if registry.is_game(env, "ParallelEnv") else TurnBasedGame(env)
    if not isinstance(env.unwrapped, MultiAgentEnv):
        return CheckOutcomes(SeedEverything(env))
    _declare(env.unwrapped, spaces_in(env))
    return Ledger(CheckOutcomes(SeedEverything(env)))


def make_for_rllib(env_id: str, env_config: Mapping[str, Any]) -> Any:
    return DecodeActions(for_rllib(registry.make(env_id, env_config)))
