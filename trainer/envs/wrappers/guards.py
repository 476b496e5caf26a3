"""Wrappers that check what passes between RLlib and an environment against its spaces."""

import multiprocessing
import random
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box

from trainer import seeds
from trainer.envs import actions
from trainer.envs.agents import SINGLE_AGENT, spaces_in
from trainer.envs.interfaces import AgentID, GymEnv, GymWrapper, ResetResult, Space, StepResult
from trainer.envs.spaces import SpaceError, as_batched, shape_fault


class _ByAgent(GymWrapper):
    """A wrapper that knows each agent's spaces. `env` has RLlib's interface."""

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self._spaces = spaces_in(env)
        self._several = SINGLE_AGENT not in self._spaces
        first, *others = self._spaces.values()
        self._shared = first if all(pair == first for pair in others) else (None, None)

    def _spaces_of(self, agent: AgentID) -> tuple[Space | None, Space | None]:
        """Returns the agent's spaces. An unlisted agent has the others', if all are alike."""
        return self._spaces.get(agent, self._shared)


class DecodeActions(_ByAgent):
    """Takes a module's actions, and gives the environment elements of its action space."""

    def step(self, action: Any) -> StepResult:
        if not self._several:
            return self.env.step(self._decoded(SINGLE_AGENT, action))
        return self.env.step(
            {agent: self._decoded(agent, agent_action) for agent, agent_action in action.items()}
        )

    def _decoded(self, agent: AgentID, action: object) -> Any:
        space = self._spaces_of(agent)[1]
        return action if space is None else actions.decode(space, action)


class CheckOutcomes(_ByAgent):
    """Raises SpaceError for an observation of the wrong shape, and makes each reward a float.

    Otherwise either would fail inside NumPy or torch, with no word of the environment.
    """

    def reset(self, **options: Any) -> ResetResult:
        first = self.env.reset(**options)
        self._steps = 0
        if not isinstance(first, tuple) or len(first) != 2:
            return first  # The caller names the wrong form.
        return self._observations(first[0]), first[1]

    def step(self, action: object) -> StepResult:
        outcome: Any = self.env.step(action)
        self._steps += 1
        if not isinstance(outcome, tuple | list) or len(outcome) != 5:
            return cast("StepResult", outcome)  # The caller names the wrong form.
        observations, rewards, terminated, truncated, infos = outcome
        observations = self._observations(observations)
        if not self._several:
            rewards = self._reward_as_float(SINGLE_AGENT, rewards)
            terminated, truncated = bool(terminated), bool(truncated)
        elif isinstance(rewards, Mapping):
            rewards = {
                agent: self._reward_as_float(agent, reward) for agent, reward in rewards.items()
            }
        return observations, rewards, terminated, truncated, infos

    def _observations(self, observations: object) -> Any:
        """Checks the observations, and turns those of several agents into arrays.

        RLlib batches one agent's observations itself, and passes those of several on as they come.
        """
        if not self._several:
            return self._checked(SINGLE_AGENT, observations)
        if not isinstance(observations, Mapping):
            return observations
        return {
            agent: self._checked(agent, observation) for agent, observation in observations.items()
        }

    def _checked(self, agent: AgentID, observation: Any) -> Any:
        space: Any = self._spaces_of(agent)[0]
        is_array = type(observation) is np.ndarray and observation.ndim and type(space) is Box
        if is_array and observation.shape == space.shape and observation.dtype == space.dtype:
            return observation
        if fault := shape_fault(space, observation, may_reshape=self._several):
            subject = self._subject("observation", agent)
            raise SpaceError(f"{subject} is outside its space: {fault}.")
        return as_batched(space, observation) if self._several else observation

    def _reward_as_float(self, agent: AgentID, reward: object) -> float:
        if isinstance(reward, float):
            return float(reward)
        try:
            return float(np.asarray(reward).item())
        except (TypeError, ValueError):
            subject = self._subject("reward", agent)
            raise SpaceError(f"{subject} is {reward!r:.200}, not one number.") from None

    def _subject(self, noun: str, agent: AgentID) -> str:
        when = f"At step {self._steps:,} of an episode" if self._steps else "After reset"
        return f"{when}, the {noun} of {agent}" if self._several else f"{when}, the {noun}"


class SeedEverything(_ByAgent):
    """Passes a seed on to generators that an environment may draw from without seeding them."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        if seed is not None:
            distinct = {id(space): space for pair in self._spaces.values() for space in pair}
            for number, space in enumerate(distinct.values()):
                space.seed(seeds.derive(seed, "space", number))
            if multiprocessing.parent_process():  # Each fork of an async vector has the same state.
                random.seed(seeds.derive(seed, "process"))
                np.random.seed(seeds.derive(seed, "process"))
        return self.env.reset(seed=seed, options=options)
