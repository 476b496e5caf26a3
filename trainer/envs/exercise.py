"""Plays an environment with random legal actions, and holds it to its own spaces."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from trainer.envs import masks
from trainer.envs.agents import SINGLE_AGENT, Agent, are_several, reset
from trainer.user_code import CodeError

_FOUR_VALUES = (
    "step returns four values, as in the old Gym API. "
    "Return (observation, reward, terminated, truncated, info)."
)


@dataclass
class Exercise:
    """`env` comes from `for_rllib`, which checks shapes. With `strict`, values are checked too."""

    env: Any
    agents: Sequence[Agent]
    strict: bool = True
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    """Spent inside the environment's `step`."""
    warnings: list[str] = field(default_factory=list)

    def play(self, most_steps: int, most_seconds: float) -> None:
        by_id = {agent.id: agent for agent in self.agents}
        for number, agent in enumerate(self.agents):
            agent.action_space.seed(number)
        deadline, waiting = time.monotonic() + most_seconds, None
        while not self.steps or (self.steps < most_steps and time.monotonic() < deadline):
            if waiting is None:
                waiting, infos = self._by_agent(reset(self.env, None if self.episodes else 0))
                self._hold_to_spaces(waiting, by_id, "After reset")
            actions = {a: _act(by_id[a], seen, infos.get(a)) for a, seen in waiting.items()}
            seen, rewards, terminated, truncated, infos = self._step(actions)
            self._hold_to_spaces(seen, by_id, f"At step {self.steps:,}")
            self._hold_finite(rewards)
            if are_several(list(self.agents)) and "__all__" not in terminated:
                raise CodeError("With several agents, step's terminated must have the key __all__.")
            done = {a for flags in (terminated, truncated) for a, flag in flags.items() if flag}
            waiting = {agent: each for agent, each in seen.items() if agent not in done}
            if done & {"__all__", SINGLE_AGENT}:
                waiting, self.episodes = None, self.episodes + 1

    def _by_agent(self, values: Sequence[Any]) -> list[Any]:
        if not are_several(list(self.agents)):
            return [{SINGLE_AGENT: each} for each in values]
        if not all(isinstance(each, Mapping) for each in values):
            raise CodeError("With several agents, reset and step return dicts by agent.")
        return list(values)

    def _step(self, actions: dict[Any, Any]) -> list[Any]:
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
            other = f"step must return five values, and gives a {type(outcome).__name__}."
            raise CodeError(_FOUR_VALUES if count == 4 else other)
        return self._by_agent(outcome)

    def _hold_to_spaces(self, seen: Mapping[Any, Any], by_id: dict[Any, Agent], when: str) -> None:
        for agent, observation in seen.items():
            if agent not in by_id:
                raise CodeError(f"{when}, {agent!r} is observed, and is not in possible_agents.")
            whose = "the observation" if agent == SINGLE_AGENT else f"the observation of {agent}"
            space = by_id[agent].observation_space
            for fault in self._faults(observation, space, "") if self.strict else ():
                raise CodeError(f"{when}, {whose} is outside its space: {fault}.")

    def _faults(self, value: Any, space: Any, path: str) -> Iterator[str]:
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
            self.warnings += [warning] * (warning not in self.warnings)
        if space.dtype and space.dtype.kind == "f":
            array = array.astype(space.dtype)
        for at in map(tuple, np.argwhere(~((space.low <= array) & (array <= space.high)))):
            bounds = f"{space.low[at]:g} to {space.high[at]:g}"
            yield f"{path}{[int(i) for i in at]} is {array[at]:g}, and its bounds are {bounds}"

    def _hold_finite(self, rewards: Mapping[Any, Any]) -> None:
        for agent, reward in rewards.items() if self.strict else ():
            if not math.isfinite(reward):
                whose = "the reward" if agent == SINGLE_AGENT else f"the reward of {agent}"
                raise CodeError(
                    f"At step {self.steps:,}, {whose} is {reward}, not a finite number."
                )


def _act(agent: Agent, observation: Any, info: Any) -> Any:
    actions = agent.action_space
    if not agent.has_mask:
        return actions.sample()
    return masks.sample(actions, masks.read(observation, info, masks.size_for(actions)))
