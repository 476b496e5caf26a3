"""Plays an environment with random legal actions, and checks it against its own spaces."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from trainer.envs import masks
from trainer.envs.agents import SINGLE_AGENT, Agent, are_several, reset
from trainer.envs.interfaces import AgentID, GymEnv, Space
from trainer.user_code import CodeError

_FOUR_VALUES = (
    "step returns four values, as in the old Gym API. "
    "Return (observation, reward, terminated, truncated, info)."
)


@dataclass
class RandomPlay:
    """Plays an environment at random, and raises CodeError at the first fault.

    `env` comes from `for_rllib`, which checks shapes. With `strict`, values are checked too.
    """

    env: GymEnv
    agents: Sequence[Agent]
    strict: bool = True
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    """The time spent inside the environment's `step`."""
    warnings: list[str] = field(default_factory=list)
    returns: list[dict[AgentID, float]] = field(default_factory=list)
    """Each agent's return in each finished episode."""

    def play(
        self,
        max_steps: int,
        max_seconds: float,
        is_enough: Callable[[int, float], bool] = lambda episodes, seconds: False,
    ) -> None:
        """Takes at least one step, and stops at whichever limit comes first.

        `is_enough` is asked at the end of each episode.
        """
        by_id = {agent.id: agent for agent in self.agents}
        for number, agent in enumerate(self.agents):
            agent.action_space.seed(number)
        began, to_act = time.monotonic(), None
        while not self.steps or (self.steps < max_steps and time.monotonic() - began < max_seconds):
            if to_act is None:
                returns: dict[AgentID, float] = defaultdict(float)
                to_act, infos = self._reset()
                self._check_observations(to_act, by_id, "After reset")
            actions = {
                agent: _act(by_id[agent], to_act[agent], infos.get(agent)) for agent in to_act
            }
            observations, rewards, terminated, truncated, infos = self._step(actions)
            self._check_observations(observations, by_id, f"At step {self.steps:,}")
            if self.strict:
                self._check_rewards(rewards)
            for agent, reward in rewards.items():
                returns[agent] += reward
            if are_several(self.agents) and "__all__" not in terminated:
                raise CodeError("With several agents, step's terminated must have the key __all__.")
            done = {
                agent for flags in (terminated, truncated) for agent, flag in flags.items() if flag
            }
            to_act = {agent: observations[agent] for agent in observations if agent not in done}
            if done & {"__all__", SINGLE_AGENT}:
                to_act, self.episodes = None, self.episodes + 1
                self.returns.append(dict(returns))
                if is_enough(self.episodes, time.monotonic() - began):
                    return

    def _by_agent(self, values: Sequence[Any]) -> list[Any]:
        """Returns each value of a reset or a step as a dict by agent, even for one agent."""
        if not are_several(self.agents):
            return [{SINGLE_AGENT: value} for value in values]
        if not all(isinstance(value, Mapping) for value in values):
            raise CodeError("With several agents, reset and step return dicts by agent.")
        return list(values)

    def _reset(self) -> list[Any]:
        first = reset(self.env, seed=None if self.episodes else 0)
        assert first  # Only an unwrapped PettingZoo game gives None.
        return self._by_agent(first)

    def _step(self, actions: dict[AgentID, Any]) -> list[Any]:
        began = time.perf_counter()
        try:
            outcome = self.env.step(actions.get(SINGLE_AGENT, actions))
        except ValueError as error:
            if "expected 5, got 4" in str(error):  # A wrapper has met it first.
                raise CodeError(_FOUR_VALUES) from error
            raise
        self.seconds += time.perf_counter() - began
        self.steps += 1
        count = len(outcome) if isinstance(outcome, tuple | list) else 0
        if count != 5:
            wrong_form = f"step must return five values, and gives a {type(outcome).__name__}."
            raise CodeError(_FOUR_VALUES if count == 4 else wrong_form)
        return self._by_agent(outcome)

    def _check_observations(
        self, observations: Mapping[AgentID, object], by_id: dict[AgentID, Agent], when: str
    ) -> None:
        for agent, observation in observations.items():
            if agent not in by_id:
                raise CodeError(f"{when}, {agent!r} is observed, and is not in possible_agents.")
            subject = "the observation" if agent == SINGLE_AGENT else f"the observation of {agent}"
            space = by_id[agent].observation_space
            if self.strict and (fault := next(self._faults(observation, space, ""), None)):
                raise CodeError(f"{when}, {subject} is outside its space: {fault}.")

    def _faults(self, value: object, space: Space, path: str) -> Iterator[str]:
        """Yields a phrase for each part of the value that lies outside the space."""
        where = path or "it"
        if isinstance(space, Dict) and isinstance(value, Mapping) and set(value) == set(space):
            for name, part in space.items():
                yield from self._faults(value[name], part, f"{path}[{name!r}]")
        elif isinstance(space, Tuple) and isinstance(value, tuple) and len(value) == len(space):
            for index, part in enumerate(space):
                yield from self._faults(value[index], part, f"{path}[{index}]")
        elif isinstance(space, Box) and (array := np.asarray(value)).dtype.kind in "biuf":
            yield from self._faults_in_box(array, space, path)
        elif isinstance(space, Box) or not space.contains(value):
            yield f"{where} is {repr(value)[:200]}, which is not in {space}"

    def _faults_in_box(self, array: np.ndarray, space: Box, path: str) -> Iterator[str]:
        if space.dtype and not np.can_cast(array.dtype, space.dtype):
            warning = f"An observation is {array.dtype}, and its space {space.dtype}."
            if warning not in self.warnings:
                self.warnings.append(warning)
        if space.dtype and space.dtype.kind == "f":
            array = array.astype(space.dtype)
        is_inside = (space.low <= array) & (array <= space.high)
        for index in map(tuple, np.argwhere(~is_inside)):
            bounds = f"{space.low[index]:g} to {space.high[index]:g}"
            where = f"{path}{[int(i) for i in index]}"
            yield f"{where} is {array[index]:g}, and its bounds are {bounds}"

    def _check_rewards(self, rewards: Mapping[AgentID, float]) -> None:
        for agent, reward in rewards.items():
            if not math.isfinite(reward):
                subject = "the reward" if agent == SINGLE_AGENT else f"the reward of {agent}"
                raise CodeError(
                    f"At step {self.steps:,}, {subject} is {reward}, not a finite number."
                )


def _act(agent: Agent, observation: object, info: object) -> Any:
    """Returns a random action that the agent's mask allows."""
    space = agent.action_space
    if not agent.has_mask:
        return space.sample()
    return masks.sample(space, masks.read(observation, info, masks.size_for(space)))
