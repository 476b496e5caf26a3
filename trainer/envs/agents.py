"""An environment's agents, each with its spaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import gymnasium

from trainer.envs import masks, spaces
from trainer.envs.interfaces import AgentID, RawEnv, ResetResult, Space, SpacePair
from trainer.user_code import CodeError

if TYPE_CHECKING:
    from pettingzoo import AECEnv

SINGLE_AGENT = "default_agent"


@dataclass(frozen=True, eq=False)
class Agent:
    id: Any  # An AgentID. It keys Dict spaces, whose keys Gymnasium declares to be text.
    observation_space: Space
    action_space: Space
    has_mask: bool = False

    @property
    def name(self) -> str:
        return str(self.id)

    @property
    def spaces(self) -> SpacePair:
        return self.observation_space, self.action_space

    def is_like(self, other: Agent) -> bool:
        """Returns whether the two have the same observation space and the same action space."""
        return self.spaces == other.spaces

    def to_data(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observation_space": spaces.to_data(self.observation_space),
            "action_space": spaces.to_data(self.action_space),
            "has_mask": self.has_mask,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Agent:
        observation_space = spaces.from_data(data["observation_space"])
        action_space = spaces.from_data(data["action_space"])
        return cls(data["name"], observation_space, action_space, data["has_mask"])


def are_several(agents: Sequence[Agent]) -> bool:
    """Returns whether the agents are of a multi-agent environment, even one with one agent."""
    return [agent.name for agent in agents] != [SINGLE_AGENT]


def agents_in(env: RawEnv) -> tuple[Agent, ...]:
    """Returns the environment's agents. It resets the environment, to see if that gives masks."""
    first = reset(env, seed=0)
    spaces_by_agent = spaces_in(env)
    first_info = first[1] if first else cast("AECEnv", env).infos
    infos = [first_info] if SINGLE_AGENT in spaces_by_agent else first_info.values()
    mask_in_info = any(isinstance(info, Mapping) and masks.KEY in info for info in infos)
    agents = []
    for agent_id, (observation_space, action_space) in spaces_by_agent.items():
        can_be_masked = bool(masks.size_for(action_space))
        has_mask = can_be_masked and (mask_in_info or masks.is_in(observation_space))
        agents.append(Agent(agent_id, observation_space, action_space, has_mask))
    return tuple(agents)


def spaces_in(env: RawEnv) -> dict[AgentID, SpacePair]:
    """Returns the observation space and the action space of each agent."""
    by_agent: dict[AgentID, tuple[Any, Any]]
    unwrapped: Any = getattr(env, "unwrapped", env)
    if not isinstance(env, gymnasium.Env):
        by_agent = {
            agent: (env.observation_space(agent), env.action_space(agent))
            for agent in _possible_in(env)
        }
    elif hasattr(unwrapped, "get_action_space"):
        agent_ids = _possible_in(unwrapped)
        by_agent = {
            agent: (unwrapped.get_observation_space(agent), unwrapped.get_action_space(agent))
            for agent in agent_ids
        }
    else:
        pair = (getattr(env, "observation_space", None), getattr(env, "action_space", None))
        by_agent = {SINGLE_AGENT: pair}
    if not all(isinstance(space, gymnasium.Space) for pair in by_agent.values() for space in pair):
        raise CodeError("The environment needs an observation and an action space of Gymnasium's.")
    return by_agent


def reset(env: RawEnv, seed: int | None) -> ResetResult | None:
    """Returns the first observation and info, or None for a turn-based PettingZoo game.

    Raises CodeError if `reset` is written for the old Gym API.
    """
    try:
        first = env.reset(seed=seed, options=None)
    except TypeError as error:
        if not any(f"keyword argument '{name}'" in str(error) for name in ("seed", "options")):
            raise
        signature = "reset(self, *, seed=None, options=None)"
        raise CodeError(f"reset is written for the old Gym API. Make it {signature}.") from None
    if hasattr(env, "agent_iter"):
        return None
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], Mapping)):
        raise CodeError("reset must return (observation, info). The old Gym API left out the info.")
    return first


def _possible_in(env: Any) -> list[AgentID]:
    """Returns `possible_agents`, or else the agents that are present or have a space."""
    if getattr(env, "possible_agents", None):
        return list(env.possible_agents)
    first = reset(env, seed=0)
    present = dict.fromkeys([*getattr(env, "agents", ()), *(first[0] if first else ())])
    for name in ("observation_spaces", "observation_space"):
        by_agent = getattr(env, name, None)
        if isinstance(by_agent, Mapping) and by_agent.keys() >= present.keys():
            return list(by_agent)
    if not present:
        raise CodeError("The environment must list its agents, in possible_agents or in agents.")
    return list(present)
