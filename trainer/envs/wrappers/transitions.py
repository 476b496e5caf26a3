"""Turns an episode's steps into each agent's transitions, as the environment saw them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from trainer.envs.interfaces import AgentID

_ALL = "__all__"


@dataclass
class Transition:
    """From one turn of an agent to its next, with all that it was paid in between."""

    observation: Any
    action: Any
    reward: float = 0.0
    next_observation: Any = None
    terminated: bool = False
    truncated: bool = False


class Transitions:
    """Collects one episode. Every argument is by agent, and may hold RLlib's key `__all__`."""

    def __init__(self) -> None:
        self._latest: dict[AgentID, Any] = {}
        self._by_agent: dict[AgentID, list[Transition]] = {}

    def observe(self, observations: Mapping[AgentID, Any]) -> None:
        for agent, observation in observations.items():
            self._latest[agent] = deepcopy(observation)  # An environment may reuse its array.
            if steps := self._by_agent.get(agent):
                steps[-1].next_observation = self._latest[agent]

    def act(self, actions: Mapping[AgentID, Any]) -> None:
        for agent, action in actions.items():
            step = Transition(self._latest[agent], deepcopy(action))
            self._by_agent.setdefault(agent, []).append(step)

    def settle(
        self,
        rewards: Mapping[AgentID, float],
        terminated: Mapping[AgentID, bool],
        truncated: Mapping[AgentID, bool],
    ) -> None:
        for agent, steps in self._by_agent.items():
            step = steps[-1]
            step.reward += float(rewards.get(agent, 0))
            if not (step.terminated or step.truncated):
                is_cut = bool(truncated.get(agent))
                step.terminated = bool(
                    terminated.get(agent) or (terminated.get(_ALL) and not is_cut)
                )
                step.truncated = not step.terminated and bool(is_cut or truncated.get(_ALL))

    def by_agent(self) -> dict[AgentID, list[Transition]]:
        """Returns the transitions of an episode that has ended.

        An agent may get no observation after its last action. If it was terminated, no value is
        taken from that, so the one before stands in. If it was cut off, that step is left out.
        """
        for steps in self._by_agent.values():
            if steps and steps[-1].next_observation is None:
                if steps[-1].terminated:
                    steps[-1].next_observation = steps[-1].observation
                else:
                    del steps[-1]
                    if steps:
                        steps[-1].truncated = True
        return {agent: steps for agent, steps in self._by_agent.items() if steps}
