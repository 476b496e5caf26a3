"""Carries out clients' calls, in order. It is used from one thread."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice
from typing import Any

import numpy as np

from trainer.envs import masks
from trainer.envs.spaces import element_of
from trainer.external import calls
from trainer.external.acting import Actor
from trainer.external.calls import Refusal
from trainer.external.collecting import Collector
from trainer.external.episodes import Episode, Episodes
from trainer.external.observation_samples import Keeper
from trainer.report.numbers import numbers_in
from trainer.spec.algorithms import ALGORITHMS, Algorithm

_LARGEST_REWARD = float(np.finfo(np.float32).max)
_UNTRAINED_STEPS = 64
"""Of an episode that is not trained on, held before they are let go."""

Result = dict[str, Any]


@dataclass(slots=True)
class _Turn:
    """An observation that waits for the network, with others of the same request."""

    result: Result
    legal: Any = None
    logged: Any = None
    is_last: bool = False


class RequestHandler:
    """With no `collector`, nothing is trained on."""

    def __init__(
        self,
        actor: Actor,
        algorithm: Algorithm,
        timeout_s: float,
        collector: Collector | None = None,
        on_end: Callable[[Episode, bool], None] = lambda *_: None,
    ) -> None:
        self.actor, self.collector, self.keeper = actor, collector, Keeper({})
        self.episodes = Episodes(timeout_s)
        self._algorithm, self._on_end = algorithm, on_end
        self._mask_is_inside = bool(actor.mask_size) and masks.is_in(actor.agent.observation_space)
        self._turns: dict[Episode, _Turn] = {}
        self._handlers: dict[type, Callable[[Any, Episode], Result]] = {
            calls.GetAction: self._get_action,
            calls.LogAction: self._log_action,
            calls.LogReturns: self._log_returns,
            calls.EndEpisode: self._end_episode,
        }

    def answer(self, asked: Sequence[Any], reply: Any = None) -> list[Result]:
        """A refused call changes nothing. Each episode that is called on holds on to `reply`."""
        results = []
        for call in asked:
            try:
                results.append(
                    call.to_data() if isinstance(call, Refusal) else self._do(call, reply)
                )
            except Refusal as refusal:
                results.append(refusal.to_data())
        self._settle()
        return results

    def _do(self, call: Any, reply: Any) -> Result:
        if isinstance(call, calls.StartEpisode):
            is_training = call.training_enabled and self.collector is not None
            agent_id = self._agent_id(call.agent)
            episode = self.episodes.start(call.episode_id, is_training=is_training)
            episode.agent_id, episode.reply = agent_id, reply
            return {"episode_id": episode.id}
        episode = self.episodes.find(call.episode_id)
        if episode in self._turns:
            self._settle()
            episode = self.episodes.find(call.episode_id)
        earlier, episode.reply = episode.reply, reply
        try:
            return self._handlers[type(call)](call, episode)
        except Refusal:
            episode.reply = earlier
            raise

    def _agent_id(self, name: str | int | None) -> Any:
        ids = self.actor.agent_ids
        if name is None and not self.actor.has_several_filters:
            return self.actor.agent.id
        if name is not None and str(name) in ids:
            return ids[str(name)]
        known = ", ".join(islice(ids, 10)) + (" and others" if len(ids) > 10 else "")
        if name is None:
            raise Refusal(f"agent: Each agent has its own observation filter. Name one of {known}.")
        raise Refusal(f"agent: This module does not play {name}. It plays {known}.")

    def _get_action(self, call: calls.GetAction, episode: Episode) -> Result:
        observation = _element(self.actor.agent.observation_space, call.observation, "observation")
        legal = self._legal(observation, call.action_mask)
        self.keeper.see(episode, observation, legal)
        return self._add(episode, observation, _Turn({}, legal))

    def _log_action(self, call: calls.LogAction, episode: Episode) -> Result:
        if episode.is_training and not self._algorithm.off_policy:
            able = " and ".join(name for name, each in ALGORITHMS.items() if each.off_policy)
            raise Refusal(
                f"{self._algorithm.name} learns only from actions that it chose; {able} can learn "
                "from logged ones. Or start the episode with training_enabled=False."
            )
        agent = self.actor.agent
        observation = _element(agent.observation_space, call.observation, "observation")
        action = _element(agent.action_space, call.action, "action", bounded=True)
        episode.has_logged_actions = True
        self.keeper.see(episode, observation, None)
        return self._add(episode, observation, _Turn({}, logged=self.actor.as_learnt(action)))

    def _log_returns(self, call: calls.LogReturns, episode: Episode) -> Result:
        if abs(episode.reward + call.reward) > _LARGEST_REWARD:
            raise Refusal("reward: A step's reward must be finite as a float32.")
        episode.reward += call.reward
        episode.total_return += call.reward
        if call.info:
            episode.info = numbers_in(call.info)
        return {}

    def _end_episode(self, call: calls.EndEpisode, episode: Episode) -> Result:
        if episode.chunk is None:
            self.episodes.close(episode)
            return {}
        observation = _element(self.actor.agent.observation_space, call.observation, "observation")
        ending = {"terminated": not call.truncated, "truncated": call.truncated}
        result = self._add(episode, observation, _Turn({}, is_last=True), **ending)
        self.episodes.close(episode)
        self._on_end(episode, call.truncated)
        return result

    def _legal(self, observation: Any, mask: Any) -> np.ndarray | None:
        size, space = self.actor.mask_size, self.actor.agent.action_space
        if mask is None and not self._mask_is_inside:
            return None
        if not self._algorithm.masks:
            raise Refusal(f"action_mask: {self._algorithm.name} cannot honour a mask.")
        if not size:
            raise Refusal(
                "action_mask: Masks are off in this run, or its actions are not discrete."
            )
        mask = observation[masks.KEY].ravel().tolist() if mask is None else mask
        if isinstance(mask, list) and all(isinstance(part, list) for part in mask):
            mask = [each for part in mask for each in part]
        if not isinstance(mask, list) or len(mask) != size or any(x not in (0, 1) for x in mask):
            raise Refusal(f"action_mask must be a list of {size}, each 1 for legal or 0.")
        legal = np.array(mask, bool)
        if not all(part.any() for part in masks.parts_of(space, legal)):
            raise Refusal("action_mask allows no action.")
        return legal

    def _add(self, episode: Episode, observation: Any, turn: _Turn, **ending: bool) -> Result:
        if (chunk := episode.chunk) is None:
            episode.chunk = self.actor.new_episode(episode.agent_id)
            episode.chunk.add_env_reset(observation)
        else:
            if not episode.is_training and len(chunk) >= _UNTRAINED_STEPS:
                chunk = episode.chunk = self.actor.continued(chunk)
            decided = episode.decision
            chunk.add_env_step(
                observation,
                decided.action,
                episode.reward,
                extra_model_outputs=decided.outputs,
                **ending,
            )
            episode.reward = 0.0
            episode.length += 1
            if episode.is_training and self.collector:
                self.collector.note_step(episode)
        self._turns[episode] = turn
        return turn.result

    def _settle(self) -> None:
        if not self._turns:
            return
        turns, self._turns = self._turns, {}
        groups: dict[tuple[bool, bool], list[Episode]] = {}
        for episode, turn in turns.items():
            groups.setdefault((episode.is_training, turn.is_last), []).append(episode)
        for (is_training, is_last), episodes in groups.items():
            try:
                if not is_last:
                    self._decide(episodes, turns, is_training)
                elif is_training:
                    self.actor.observe([each.chunk for each in episodes], training=True)
            except Exception as error:  # The module or a connector is the user's, or has diverged.
                traceback.print_exception(error)
                self._give_up(episodes, turns, f"{type(error).__name__}: {error}")
        if self.collector:
            self.collector.cut()

    def _decide(self, episodes: list[Episode], turns: dict[Episode, _Turn], training: bool) -> None:
        chunks, legal = [each.chunk for each in episodes], [turns[each].legal for each in episodes]
        decisions = self.actor.act(chunks, legal, training=training)
        for episode, decision in zip(episodes, decisions, strict=True):
            if decision is None:
                self._give_up([episode], turns, "The network's output is not finite.")
                continue
            if (turn := turns[episode]).logged is None:
                turn.result["action"] = decision.for_client
            else:
                decision.action = turn.logged
            if training and self.collector:
                decision.outputs["weights_seq_no"] = self.collector.version
            episode.decision = decision

    def _give_up(self, episodes: list[Episode], turns: dict[Episode, _Turn], cause: str) -> None:
        message = f"The policy failed, and the episode is over. {cause}"
        for episode in episodes:
            turns[episode].result.update(
                Refusal(message[:500], HTTPStatus.INTERNAL_SERVER_ERROR).to_data()
            )
            if self.collector:
                self.collector.forget(episode)
            if not turns[episode].is_last:
                self.episodes.close(episode)


def _element(space: Any, value: Any, name: str, *, bounded: bool = False) -> Any:
    try:
        return element_of(space, value, name, bounded=bounded)
    except ValueError as error:
        raise Refusal(str(error)) from None
