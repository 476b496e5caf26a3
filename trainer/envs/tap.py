"""An environment that starts from a chosen seed, ends in time, and notes what its agents did."""

from collections import defaultdict
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium

from trainer.envs.agents import SINGLE_AGENT


class Turn(NamedTuple):
    observation: Any
    info: Any
    action: Any


class Tap(gymnasium.Wrapper[Any, Any, Any, Any]):
    """`env` is in RLlib's form. What is noted is raw: no connector has touched it."""

    def __init__(self, env: Any, *, several: bool, most_steps: int, takes_notes: bool) -> None:
        super().__init__(env)
        self.several, self.most_steps, self.takes_notes = several, most_steps, takes_notes
        self.next_seed = 0
        self.turns: defaultdict[Any, list[Turn]] = defaultdict(list)
        """By agent, since the last reset."""
        self.camera: Any = None
        self._seen: dict[Any, tuple[Any, Any]] = {}
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=self.next_seed, options=options)
        self.turns, self._steps = defaultdict(list), 0
        self._note(observations, infos)
        if self.camera:
            self.camera.shoot(self.unwrapped if self.several else self.env)
        return observations, infos

    def step(self, action: Any) -> Any:
        for agent, each in self._by_agent(action).items() if self.takes_notes else ():
            self.turns[agent].append(Turn(*self._seen[agent], deepcopy(each)))
        outcome: Any = self.env.step(action)
        observations, rewards, terminated, truncated, infos = outcome
        self._note(observations, infos)
        if self.camera:
            self.camera.note_step(self._by_agent(action), self._by_agent(rewards))
            self.camera.shoot(self.unwrapped if self.several else self.env)
        self._steps += 1
        if self._steps >= self.most_steps:
            truncated = dict.fromkeys([*observations, "__all__"], True) if self.several else True
        return observations, rewards, terminated, truncated, infos

    def _note(self, observations: Any, infos: Any) -> None:
        for agent, each in self._by_agent(observations).items() if self.takes_notes else ():
            info = self._by_agent(infos).get(agent) or {}
            self._seen[agent] = deepcopy((each, {"action_mask": info.get("action_mask")}))

    def _by_agent(self, values: Any) -> Any:
        return values if self.several else {SINGLE_AGENT: values}
