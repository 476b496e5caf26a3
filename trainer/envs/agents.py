"""An environment's agents, each with its spaces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from trainer.envs import masks, spaces
from trainer.user_code import CodeError

SINGLE_AGENT = "default_agent"


@dataclass(frozen=True, eq=False)
class Agent:
    id: Any
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    has_mask: bool = False

    @property
    def name(self) -> str:
        return str(self.id)

    @property
    def spaces(self) -> tuple[Any, Any]:
        return self.observation_space, self.action_space

    def is_like(self, other: "Agent") -> bool:
        sees_alike = self.observation_space == other.observation_space
        return sees_alike and self.action_space == other.action_space

    def to_data(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observation_space": spaces.to_data(self.observation_space),
            "action_space": spaces.to_data(self.action_space),
            "has_mask": self.has_mask,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Agent":
        sees, does = (spaces.from_data(data[key]) for key in ("observation_space", "action_space"))
        return cls(data["name"], sees, does, data["has_mask"])


def are_several(agents: "tuple[Agent, ...] | list[Agent]") -> bool:
    """Whether they are those of a multi-agent environment, even one with a single agent."""
    return [agent.name for agent in agents] != [SINGLE_AGENT]


def agents_in(env: Any) -> tuple[Agent, ...]:
    """Of an environment of Gymnasium, PettingZoo or RLlib. It is reset, to see if it has masks."""
    first = reset(env, seed=0)
    found = spaces_in(env)
    infos = [first[1]] if SINGLE_AGENT in found else (first[1] if first else env.infos).values()
    in_info = any(isinstance(info, Mapping) and masks.KEY in info for info in infos)
    return tuple(
        Agent(agent, sees, does, bool(masks.size_for(does)) and (in_info or masks.is_in(sees)))
        for agent, (sees, does) in found.items()
    )


def spaces_in(env: Any) -> dict[Any, tuple[Any, Any]]:
    """Returns the observation space and the action space of each agent."""
    core = getattr(env, "unwrapped", env)
    if not isinstance(env, gymnasium.Env):
        found = {a: (env.observation_space(a), env.action_space(a)) for a in _possible_in(env)}
    elif hasattr(core, "get_action_space"):
        ids = _possible_in(core)
        found = {a: (core.get_observation_space(a), core.get_action_space(a)) for a in ids}
    else:
        pair = (getattr(env, "observation_space", None), getattr(env, "action_space", None))
        found = {SINGLE_AGENT: pair}
    if not all(isinstance(space, gymnasium.Space) for pair in found.values() for space in pair):
        raise CodeError("The environment needs an observation and an action space of Gymnasium's.")
    return found


def reset(env: Any, seed: int | None) -> Any:
    """The observation and info; None for a turn-based PettingZoo game, which returns neither."""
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


def _possible_in(env: Any) -> list[Any]:
    """Without `possible_agents`, they are those in `agents` and those that have a space."""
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
