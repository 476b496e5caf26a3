"""Records each agent's return, and when it joined and left, straight from the environment.

RLlib's episodes leave out a reward paid on or before an agent's first observation, and forget an
agent soon after it has left.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trainer.envs.interfaces import AgentID, GymEnv, GymWrapper, ResetResult, StepResult
from trainer.envs.reward_terms import TermLedger, candidates_in


@dataclass
class AgentTotals:
    """The record of one episode, by agent. Times are env steps since the reset."""

    joined: dict[AgentID, int] = field(default_factory=dict)
    infos: dict[AgentID, Any] = field(default_factory=dict)
    """Each agent's latest info."""
    returns: defaultdict[AgentID, float] = field(default_factory=lambda: defaultdict(float))
    """Each agent's return so far."""
    left: dict[AgentID, int] = field(default_factory=dict)
    steps: int = 0
    ledgers: defaultdict[AgentID, TermLedger] = field(
        default_factory=lambda: defaultdict(TermLedger)
    )
    """The terms of each agent's reward, for those whose infos may have any."""

    def add_step(
        self,
        observations: Mapping[AgentID, object],
        rewards: Mapping[AgentID, float],
        terminated: Mapping[AgentID, bool],
        truncated: Mapping[AgentID, bool],
        infos: Mapping[AgentID, object],
    ) -> None:
        self.steps += 1
        self.infos.update(infos)
        for agent in observations:
            self.joined.setdefault(agent, self.steps)
        for agent, reward in rewards.items():
            if agent != "__all__":
                self.returns[agent] += float(reward)
        for flags in (terminated, truncated):
            for agent, is_done in flags.items():
                if is_done:
                    self.left.setdefault(agent, self.steps)
        for info in infos.values():
            if isinstance(info, dict) and info:
                self._note_terms(rewards, infos)
                break

    def _note_terms(
        self, rewards: Mapping[AgentID, float], infos: Mapping[AgentID, object]
    ) -> None:
        """Terms in the info that all agents share are those of each paid agent with none."""
        common = candidates_in(infos.get("__common__"))
        for agent in {**infos, **rewards} if common else infos:
            if agent not in ("__common__", "__all__") and (
                found := candidates_in(infos.get(agent)) or (agent in rewards and common)
            ):
                self.ledgers[agent].add(self.steps, found, self.returns.get(agent, 0.0))


class RecordAgentTotals(GymWrapper):
    """Keeps the `AgentTotals` of a multi-agent environment's current episode."""

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self.agent_totals = AgentTotals()

    def reset(self, **options: Any) -> ResetResult:
        return _note_reset(self, self.env.reset(**options))

    def step(self, action: object) -> StepResult:
        return _note_step(self, self.env.step(action))


def record_in_place(env: Any) -> None:
    """Does what the wrapper does, for a user's own chain of wrappers, which must stay as it is."""
    env.agent_totals = AgentTotals()
    env.reset, env.step = partial(_reset, env), partial(_step, env)


def _reset(env: Any, *args: Any, **options: Any) -> ResetResult:
    return _note_reset(env, type(env).reset(env, *args, **options))


def _step(env: Any, action: object) -> StepResult:
    return _note_step(env, type(env).step(env, action))


def _note_reset(holder: Any, first: ResetResult) -> ResetResult:
    holder.agent_totals = AgentTotals(dict.fromkeys(first[0], 0), dict(first[1]))
    return first


def _note_step(holder: Any, outcome: StepResult) -> StepResult:
    try:
        holder.agent_totals.add_step(*outcome)
    except (TypeError, AttributeError):
        if len(outcome) == 5 and all(isinstance(value, dict) for value in outcome):
            raise  # Otherwise its form is wrong, which the caller says more clearly.
    return outcome
