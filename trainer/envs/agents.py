"""An environment's agents, each with its spaces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from trainer.envs import spaces

SINGLE_AGENT = "default_agent"


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]

    def is_like(self, other: "Agent") -> bool:
        sees_alike = self.observation_space == other.observation_space
        return sees_alike and self.action_space == other.action_space

    def to_data(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observation_space": spaces.to_data(self.observation_space),
            "action_space": spaces.to_data(self.action_space),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Agent":
        sees, does = (spaces.from_data(data[key]) for key in ("observation_space", "action_space"))
        return cls(data["name"], sees, does)


def agents_in(env: Any) -> tuple[Agent, ...]:
    """Of a Gymnasium environment or a PettingZoo game."""
    if not hasattr(env, "possible_agents"):
        return (Agent(SINGLE_AGENT, env.observation_space, env.action_space),)
    return tuple(
        Agent(str(name), env.observation_space(name), env.action_space(name))
        for name in env.possible_agents
    )
