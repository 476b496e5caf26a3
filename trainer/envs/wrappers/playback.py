"""A wrapper that starts from a chosen seed, limits an episode, and records agents' turns."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.interfaces import AgentID, GymEnv, GymWrapper, ResetResult, StepResult
from trainer.envs.wrappers.transitions import Transitions


class Turn(NamedTuple):
    observation: Any
    info: dict[str, object]
    action: Any


class StepRecorder(Protocol):
    """Records an episode for a replay."""

    def record_frame(self, env: GymEnv, /) -> None: ...

    def record_step(
        self,
        actions: Mapping[AgentID, Any],
        rewards: Mapping[AgentID, float],
        infos: Mapping[AgentID, Any],
        /,
    ) -> None: ...


class Playback(GymWrapper):
    """Truncates an episode at `max_steps`. With `records_turns`, it records each agent's turns.

    `env` has RLlib's interface. The turns are raw: no connector has touched them.
    """

    def __init__(self, env: GymEnv, *, several: bool, max_steps: int, records_turns: bool) -> None:
        super().__init__(env)
        self.several, self.max_steps, self.records_turns = several, max_steps, records_turns
        self.next_seed = 0
        self.turns: defaultdict[AgentID, list[Turn]] = defaultdict(list)
        """Each agent's turns since the last reset."""
        self.recorder: StepRecorder | None = None
        self.transitions: Transitions | None = None
        self._latest_observations: dict[AgentID, tuple[object, dict[str, object]]] = {}
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        observations, infos = self.env.reset(seed=self.next_seed, options=options)
        self.turns, self._steps = defaultdict(list), 0
        self._keep_observations(observations, infos)
        if self.transitions:
            self.transitions.observe(self._by_agent(observations))
        if self.recorder:
            self.recorder.record_frame(self.unwrapped if self.several else self.env)
        return observations, infos

    def step(self, action: object) -> StepResult:
        if self.records_turns:
            for agent, agent_action in self._by_agent(action).items():
                observation, info = self._latest_observations[agent]
                self.turns[agent].append(Turn(observation, info, deepcopy(agent_action)))
        if self.transitions:
            self.transitions.act(self._by_agent(action))
        outcome: StepResult = self.env.step(action)
        observations, rewards, terminated, truncated, infos = outcome
        self._keep_observations(observations, infos)
        if self.recorder:
            self.recorder.record_step(*map(self._by_agent, (action, rewards, infos)))
            self.recorder.record_frame(self.unwrapped if self.several else self.env)
        self._steps += 1
        if self._steps >= self.max_steps:
            truncated = dict.fromkeys([*observations, "__all__"], True) if self.several else True
        if self.transitions:
            self.transitions.observe(self._by_agent(observations))
            self.transitions.settle(*map(self._by_agent, (rewards, terminated, truncated)))
        return observations, rewards, terminated, truncated, infos

    def _keep_observations(self, observations: object, infos: object) -> None:
        if not self.records_turns:
            return
        for agent, observation in self._by_agent(observations).items():
            info = self._by_agent(infos).get(agent) or {}
            only_mask = {"action_mask": info.get("action_mask")}
            self._latest_observations[agent] = deepcopy((observation, only_mask))

    def _by_agent(self, values: Any) -> Mapping[AgentID, Any]:
        return values if self.several else {SINGLE_AGENT: values}
