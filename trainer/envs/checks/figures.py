"""Keeps what random play shows about an environment: its rewards, and its observations' sizes."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple
from pydantic import BaseModel, ConfigDict

from trainer.envs.checks.random_play import RandomPlay
from trainer.envs.interfaces import AgentID, Space

_MAX_AGENTS = 16
_MAX_REWARDS = 20_000
"""The limit for all agents together. The editor reads them at each keystroke."""
_MAX_OBSERVATIONS = 64


class Observed(NamedTuple):
    observation: Any
    info: Mapping[str, Any]


class _Figures(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Largest(_Figures):
    """The number in an agent's observations that is typically furthest from 0."""

    place: str
    """Where it is in an observation, such as `['arm'][3]`."""
    typical: float
    """Its root mean square, over a sample of the observations."""


class AgentFigures(_Figures):
    agent: str
    ended: list[list[float]]
    """For each episode that has ended, the reward for each of the agent's steps."""
    unfinished: list[float]
    largest: Largest | None
    """It is None if no part of the observations is a Box."""


@dataclass
class RecordedPlay(RandomPlay):
    """Random play that keeps the rewards, and an even sample of each agent's observations."""

    seen: dict[AgentID, list[Observed]] = field(default_factory=lambda: defaultdict(list))
    _rewards: list[dict[AgentID, list[float]]] = field(default_factory=list)
    _counts: dict[AgentID, int] = field(default_factory=lambda: defaultdict(int))
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def figures(self) -> list[AgentFigures]:
        agents = [agent for agent in self.agents if agent.id in self.seen][:_MAX_AGENTS]
        found = []
        for agent in agents:
            room, kept = _MAX_REWARDS // len(agents), []
            for episode in self._rewards:
                kept.append(np.nan_to_num(episode.get(agent.id, []), posinf=0, neginf=0).tolist())
                if (room := room - len(kept[-1])) <= 0:
                    break
            found.append(
                AgentFigures(
                    agent=agent.name,
                    ended=[rewards for rewards in kept[: self.episodes] if rewards],
                    unfinished=kept[-1] if len(kept) > self.episodes else [],
                    largest=_largest(agent.observation_space, self.seen[agent.id]),
                )
            )
        return found

    def _reset(self) -> list[Any]:
        observations, infos = first = super()._reset()
        self._rewards.append(defaultdict(list))
        self._keep(observations, infos)
        return first

    def _step(self, actions: dict[AgentID, Any]) -> list[Any]:
        observations, rewards, *_, infos = outcome = super()._step(actions)
        episode = self._rewards[-1]
        for agent in actions:
            episode[agent].append(0.0)
        for agent, reward in rewards.items():
            if episode.get(agent):  # With turns, a reward may come after the agent's own step.
                episode[agent][-1] += float(reward)
        self._keep(observations, infos)
        return outcome

    def _keep(self, observations: Mapping[AgentID, object], infos: Mapping[AgentID, Any]) -> None:
        """Gives each observation so far the same chance to be in the sample."""
        for agent, observation in observations.items():
            self._counts[agent] += 1
            sample = self.seen[agent]
            is_full = len(sample) == _MAX_OBSERVATIONS
            place = int(self._rng.random() * self._counts[agent]) if is_full else len(sample)
            if place < _MAX_OBSERVATIONS:
                info = infos.get(agent)
                kept = dict(info) if isinstance(info, Mapping) else {}
                sample[place : place + 1] = [Observed(copy.deepcopy(observation), kept)]


def _largest(space: Space, seen: list[Observed]) -> Largest | None:
    found = []
    for path, values in _boxes_in(space, [one.observation for one in seen], ""):
        with np.errstate(over="ignore"):
            typical = np.sqrt(np.square(values).mean(axis=0))
        if typical.size and np.isfinite(typical).all():
            index = np.unravel_index(typical.argmax(), typical.shape)
            place = path + (str([int(i) for i in index]) if index else "")
            found.append(Largest(place=place, typical=typical[index]))
    return max(found, key=lambda largest: largest.typical, default=None)


def _boxes_in(space: Space, values: list[Any], path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each Box's path, and its values with a row for each observation."""
    if isinstance(space, Dict | Tuple):
        for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _boxes_in(part, [value[key] for value in values], f"{path}[{key!r}]")
    elif isinstance(space, Box):
        yield path, np.array([np.reshape(value, space.shape) for value in values], float)
