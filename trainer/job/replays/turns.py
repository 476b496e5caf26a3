"""Describes each agent's turns of a played episode, as the JSON that a replay's trace holds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ray.rllib.algorithms.marwil import MARWILConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.typing import EpisodeType

from trainer.envs.agents import Agent
from trainer.job.replays import distributions
from trainer.job.replays.critics import Critics, Estimates, agents_in
from trainer.spec.model import Spec

MAX_AGENTS = 50
MAX_PARTS = 64
MAX_COLUMNS = 32
"""Of more discrete actions than this, a turn keeps the `TOP` best and the one that was taken."""
TOP = 8
MAX_NUMBERS = 2_000_000
"""Past this many numbers in a trace, further agents are left out."""
_MASKED_Q = -1e8
"""A module marks an illegal action with a Q value below this."""

Json = dict[str, Any]


class Turns:
    """Each method that describes something gives either numbers or a sentence on why not."""

    def __init__(
        self,
        spec: Spec,
        agents: Sequence[Agent],
        runner: EnvRunner,
        modules: Mapping[str, RLModule],
        critics: Critics,
    ) -> None:
        self._spec, self._config, self._modules = spec, runner.config, modules
        self._spaces = {agent.name: agent.action_space for agent in agents}
        self._critics = critics

    def is_trained(self, module: str) -> bool:
        listed = self._config.policies_to_train
        if callable(listed):
            return bool(listed(module, None))
        return self._spec.module(module).kind == "trained" and (listed is None or module in listed)

    def describe(
        self, episode: EpisodeType, steps: Mapping[str, Sequence[int]], *, explore: bool
    ) -> dict[str, Json]:
        """Returns a description for each agent. `steps` has the env step of each of its actions.

        It may change the episode, as a learner does.
        """
        agents = {agent: own for agent, own in agents_in(episode).items() if len(own)}
        shown = sorted(agents)[:MAX_AGENTS]
        described, were_paid, were_cut = {}, {}, {}
        for agent in shown:
            own = agents[agent]
            # An action of step n is chosen in the frame before it.
            frames = [step - 1 for step in steps.get(agent, ())][: len(own)]
            described[agent] = {"frames": frames, **self._policy(agent, own, explore=explore)}
            were_paid[agent] = np.array(own.get_rewards(), float)
            were_cut[agent] = not own.is_terminated
        estimates, numbers = self._critics.estimate(episode), 0
        for agent in shown:
            module, found = agents[agent].module_id or DEFAULT_MODULE_ID, estimates[agent]
            turns = described[agent]
            if reason := self._why_no_estimate(module) or (isinstance(found, str) and found):
                turns["no_estimate"] = reason
            elif isinstance(found, Estimates):
                turns["estimate"] = self._estimate(module, found, were_paid[agent], were_cut[agent])
                if found.q_values is not None:
                    turns["q_values"] = self._q_values(agent, agents[agent], found.q_values)
            turns["is_trained"] = self.is_trained(module)
            numbers += _size(turns)
            if numbers > MAX_NUMBERS and agent != shown[0]:
                reason = "It is left out, since the replay would be too large."
                described[agent] = {"frames": [], "no_estimate": reason, "no_policy": reason}
        return described

    def _policy(self, agent: str, own: SingleAgentEpisode, *, explore: bool) -> Json:
        name = own.module_id or DEFAULT_MODULE_ID
        module, declared = self._modules[name], self._spec.module(name)
        if not declared.has_network:
            at_random = "It draws at random, and every legal action is as likely as any other."
            fixed = "It always takes the same action."
            return {"no_policy": at_random if declared.action is None else fixed}
        space = self._spaces.get(agent, module.action_space)
        try:
            parts = distributions.parts_of(
                module, own, space, explore=explore, is_scaled=self._config.normalize_actions
            )
        except Exception as error:  # The user's own distribution may raise anything.
            return {"no_policy": f"Its distribution of actions cannot be read: {error}"[:400]}
        if parts is None:
            return {"no_policy": "Its module gives actions, and no distribution over them."}
        return {"policy": [_part(part) for part in parts[:MAX_PARTS]], "parts": len(parts)}

    def _why_no_estimate(self, module: str) -> str:
        if not self._spec.module(module).has_network:
            return "It has no network, and so estimates nothing."
        config = self._config.get_config_for_module(module)
        if isinstance(config, MARWILConfig) and not config.beta and not hasattr(config, "twin_q"):
            return "It only imitates the recorded actions, and trains no critic."
        if isinstance(config, PPOConfig) and not config.use_critic:
            return "With use_critic off, it trains no critic."
        if getattr(config, "vf_loss_coeff", None) == 0:
            return "With a vf_loss_coeff of 0, it trains no critic."
        return ""

    def _estimate(self, module: str, found: Estimates, paid: np.ndarray, was_cut: bool) -> Json:
        # RLlib's advantages, which PPO and MARWIL use, ignore a module's own gamma.
        config = self._config
        if found.kind == "q" or not isinstance(config, PPOConfig | MARWILConfig):
            config = config.get_config_for_module(module)
        estimate = {
            "kind": found.kind,
            "gamma": float(config.gamma),
            "values": rounded(found.values),
            "returns": rounded(_discounted(found.rewards, config.gamma, 0.0)),
            "notes": self._caveats(module, found, paid),
        }
        if was_cut:
            estimate["completed"] = rounded(_discounted(found.rewards, config.gamma, found.after))
        return estimate

    def _caveats(self, module: str, found: Estimates, paid: np.ndarray) -> list[str]:
        config, notes = self._config, []
        if not np.allclose(found.rewards, paid, rtol=1e-5, atol=1e-8, equal_nan=True):
            notes.append("The return is of the rewards that the learner gets, clipped or scaled.")
            if self._spec.has_source or self._spec.code.named("learner_connectors"):
                notes.append("Any running statistics in your connectors began afresh here.")
        if self._has_own_learner:
            notes.append("Whatever your Learner itself does to rewards is not in the return.")
        if hasattr(config, "min_q_weight"):
            notes.append("CQL trains its Q values to lie below the return.")
        elif found.kind == "q" and hasattr(config, "target_entropy"):
            notes.append("Its Q values also count the entropy bonus, which the return does not.")
        if not self.is_trained(module):
            notes.append("Its module is frozen, so its critic has not learnt from this run's play.")
        return notes

    @property
    def _has_own_learner(self) -> bool:
        if self._spec.has_source:
            return not self._config.learner_class.__module__.startswith("ray.")
        return bool(self._spec.code.one("learner"))

    def _q_values(self, agent: str, own: SingleAgentEpisode, q_values: np.ndarray) -> Json:
        taken = np.array(own.get_actions(slice(0, len(q_values)))).astype(int).ravel()
        first = int(getattr(self._spaces.get(agent), "start", 0))
        return _columns("", first, taken, np.where(q_values > _MASKED_Q, q_values, -np.inf))


def _discounted(rewards: np.ndarray, gamma: float, after: float) -> np.ndarray:
    returns = np.empty(len(rewards))
    for turn in reversed(range(len(rewards))):
        after = returns[turn] = rewards[turn] + gamma * after
    return returns


def _part(part: distributions.DiscretePart | distributions.ContinuousPart) -> Json:
    if isinstance(part, distributions.DiscretePart):
        return _columns(part.name, part.first, part.taken, part.probabilities)
    arrays = ("taken", "mean", "spread", "low", "high")
    return {"name": part.name} | {key: rounded(getattr(part, key)) for key in arrays}


def _columns(name: str, first: int, taken: np.ndarray, values: np.ndarray) -> Json:
    """Describes a number for each discrete action at each turn."""
    described: Json = {
        "name": name,
        "first": first,
        "count": values.shape[1],
        "taken": (taken + first).tolist(),
    }
    if values.shape[1] > MAX_COLUMNS:
        top = np.argsort(-values, axis=1, kind="stable")[:, :TOP]
        is_missing = (top != taken[:, None]).all(axis=1)
        top[is_missing, -1] = taken[is_missing]
        described["actions"], values = (top + first).tolist(), np.take_along_axis(values, top, 1)
    return described | {"values": rounded(values)}


def rounded(values: Any) -> Any:
    """Returns an array as lists of numbers with six digits. One that is not finite is None."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, list):
        return [rounded(value) for value in values]
    return float(f"{values:.6g}") if math.isfinite(values) else None


def _size(data: object) -> int:
    if isinstance(data, dict):
        return sum(map(_size, data.values()))
    if isinstance(data, list) and data:
        return sum(map(_size, data)) if isinstance(data[0], dict) else len(data) * _size(data[0])
    return 1
