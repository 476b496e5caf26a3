"""A wrapper that starts from a chosen seed, limits an episode, and records agents' turns."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.interfaces import AgentID, GymEnv, GymWrapper, ResetResult, StepResult


class Turn(NamedTuple):
    observation: Any
    info: Any
    action: Any


class Camera(Protocol):
    """Records an episode for a replay."""

    def shoot(self, env: GymEnv, /) -> None: ...

    def note_step(
        self, actions: Mapping[AgentID, Any], rewards: Mapping[AgentID, float], /
    ) -> None: ...


class Tap(GymWrapper):
    """Truncates an episode at `most_steps`. With `takes_notes`, it records each agent's turns.

    `env` has RLlib's interface. The turns are raw: no connector has touched them.
    """

    def __init__(self, env: GymEnv, *, several: bool, most_steps: int, takes_notes: bool) -> None:
        super().__init__(env)
        self.several, self.most_steps, self.takes_notes = several, most_steps, takes_notes
        self.next_seed = 0
        self.turns: defaultdict[AgentID, list[Turn]] = defaultdict(list)
        """Each agent's turns since the last reset."""
        self.camera: Camera | None = None
        self._seen: dict[AgentID, tuple[object, dict[str, object]]] = {}
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        observations, infos = self.env.reset(seed=self.next_seed, options=options)
        self.turns, self._steps = defaultdict(list), 0
        self._note(observations, infos)
        if self.camera:
            self.camera.shoot(self.unwrapped if self.several else self.env)
        return observations, infos

    def step(self, action: object) -> StepResult:
        if self.takes_notes:
            for agent, agent_action in self._by_agent(action).items():
                self.turns[agent].append(Turn(*self._seen[agent], deepcopy(agent_action)))
        outcome: StepResult = self.env.step(action)
        observations, rewards, terminated, truncated, infos = outcome
        self._note(observations, infos)
        if self.camera:
            self.camera.note_step(self._by_agent(action), self._by_agent(rewards))
            self.camera.shoot(self.unwrapped if self.several else self.env)
        self._steps += 1
        if self._steps >= self.most_steps:
            truncated = dict.fromkeys([*observations, "__all__"], True) if self.several else True
        return observations, rewards, terminated, truncated, infos

    def _note(self, observations: object, infos: object) -> None:
        if not self.takes_notes:
            return
        for agent, observation in self._by_agent(observations).items():
            info = self._by_agent(infos).get(agent) or {}
            self._seen[agent] = deepcopy((observation, {"action_mask": info.get("action_mask")}))

    def _by_agent(self, values: Any) -> Mapping[AgentID, Any]:
        return values if self.several else {SINGLE_AGENT: values}
