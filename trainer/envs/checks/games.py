"""Lets random play step a PettingZoo game in a process that has not imported RLlib."""

from typing import Any

from trainer.envs import registry
from trainer.envs.interfaces import AgentID, RawEnv


def playable(env: RawEnv) -> Any:
    """Returns the environment with the `reset` and `step` of RLlib's multi-agent interface."""
    if registry.is_game(env, "AECEnv"):
        return _InTurns(env)
    return _AtOnce(env) if registry.is_game(env, "ParallelEnv") else env


class _AtOnce:
    def __init__(self, game: Any) -> None:
        self._game, self.reset = game, game.reset

    def step(self, actions: dict[AgentID, Any]) -> tuple[Any, ...]:
        observations, rewards, terminated, truncated, infos = self._game.step(actions)
        ended = {**terminated, "__all__": not self._game.agents}
        return observations, rewards, ended, truncated, infos


class _InTurns:
    def __init__(self, game: Any) -> None:
        self._game = game

    def reset(self, **options: Any) -> tuple[Any, ...]:
        self._game.reset(**options)
        return self._next_observation(), self._game.infos

    def step(self, actions: dict[AgentID, Any]) -> tuple[Any, ...]:
        game = self._game
        game.step(actions[game.agent_selection])
        rewards = dict(game.rewards)
        while game.agents and any(game.last(observe=False)[2:4]):
            game.step(None)  # An agent that has ended takes this step to leave.
        return self._next_observation(), rewards, {"__all__": not game.agents}, {}, game.infos

    def _next_observation(self) -> dict[AgentID, Any]:
        agent = self._game.agent_selection
        return {agent: self._game.observe(agent)} if self._game.agents else {}
