"""Adapts any environment to the form that RLlib's env runners take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from trainer.envs import registry
from trainer.envs.agents import spaces_in
from trainer.envs.interfaces import AgentID, GymEnv, RawEnv, ResetResult, SpacePair, StepResult
from trainer.envs.wrappers.agent_totals import RecordAgentTotals
from trainer.envs.wrappers.guards import CheckOutcomes, DecodeActions, SeedEverything

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv


class _WithAllAgents:
    """Declares every possible agent. RLlib's wrappers know only those of the first reset."""

    def __init__(self, game: ParallelEnv | AECEnv) -> None:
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
    def step(self, action_dict: dict[AgentID, Any]) -> StepResult:
        observations, rewards, terminated, truncated, infos = self.game.step(action_dict)
        return observations, rewards, *_ended(self.game, terminated, truncated), infos


class TurnBasedGame(_WithAllAgents, PettingZooEnv):
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        """Adds the first info, which RLlib's wrapper leaves out and which may hold a mask."""
        observations, _ = super().reset(seed=seed, options=options)
        return observations, {agent: self.game.infos[agent] for agent in observations}

    def step(self, action_dict: dict[AgentID, Any]) -> StepResult:
        observations, rewards, terminated, truncated, infos = super().step(action_dict)
        return observations, rewards, *_ended(self.game, terminated, truncated), infos


def _ended(
    game: ParallelEnv | AECEnv, terminated: dict[AgentID, bool], truncated: dict[AgentID, bool]
) -> tuple[dict[AgentID, bool], dict[AgentID, bool]]:
    """Returns `terminated` and `truncated`, each with the right value for `__all__`.

    RLlib's wrappers miss the end of a game in which some agents terminate and others are truncated.
    """
    terminated = {agent: bool(flag) for agent, flag in terminated.items() if agent != "__all__"}
    truncated = {agent: bool(flag) for agent, flag in truncated.items() if agent != "__all__"}
    is_over = not game.agents or all(
        terminated[agent] or truncated.get(agent) for agent in terminated
    )
    terminated["__all__"] = is_over and all(terminated.values())
    truncated["__all__"] = is_over and not terminated["__all__"]
    return terminated, truncated


def _declare_spaces(env: MultiAgentEnv, spaces: Mapping[AgentID, SpacePair]) -> None:
    """Fills in the agents and spaces that the environment leaves out. RLlib reads them all."""
    if not env.possible_agents:
        env.possible_agents = list(spaces)
    if env.observation_spaces is None:
        env.observation_spaces = {agent: pair[0] for agent, pair in spaces.items()}
    if env.action_spaces is None:
        env.action_spaces = {agent: pair[1] for agent, pair in spaces.items()}


def for_rllib(env: RawEnv) -> GymEnv:
    """Returns the environment with RLlib's interface. It still takes its own actions."""
    if registry.is_game(env, "ParallelEnv"):
        env = ParallelGame(env)
    elif registry.is_game(env, "AECEnv"):
        env = TurnBasedGame(env)
    if not isinstance(env.unwrapped, MultiAgentEnv):
        return CheckOutcomes(SeedEverything(env))
    _declare_spaces(env.unwrapped, spaces_in(env))
    return RecordAgentTotals(CheckOutcomes(SeedEverything(env)))


def make_for_rllib(env_id: str, env_config: Mapping[str, Any]) -> GymEnv:
    """Returns an installed environment with RLlib's interface, taking a module's actions."""
    return DecodeActions(for_rllib(registry.make(env_id, env_config)))
