"""Carries out clients' calls, in order. It is used from one thread."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice
from typing import Any

import numpy as np

from trainer.algorithms import names_where
from trainer.algorithms.adapter import Adapter
from trainer.envs import masks
from trainer.envs.interfaces import AgentID, Space
from trainer.envs.reward_terms import candidates_in
from trainer.envs.spaces import element_of
from trainer.external import calls
from trainer.external.acting import Actor
from trainer.external.calls import Refusal
from trainer.external.collecting import Collector
from trainer.external.episodes import Episode, Episodes
from trainer.external.observation_samples import ObservationSamples
from trainer.report.numbers import numbers_in

_LARGEST_REWARD = float(np.finfo(np.float32).max)
_UNTRAINED_STEPS = 64
"""How many steps of an episode that is not trained on are held before they are discarded."""

Result = dict[str, Any]


@dataclass(slots=True)
class _Turn:
    """An observation that waits for the network, with others of the same request."""

    result: Result
    legal: np.ndarray | None = None
    logged_action: object = None
    is_last: bool = False


class RequestHandler:
    """Applies calls to their episodes. With no `collector`, nothing is trained on."""

    def __init__(
        self,
        actor: Actor,
        algorithm: Adapter,
        timeout_s: float,
        collector: Collector | None = None,
        on_end: Callable[[Episode, bool], None] = lambda *_: None,
    ) -> None:
        self.actor, self.collector, self.samples = actor, collector, ObservationSamples({})
        self.episodes = Episodes(timeout_s)
        self._algorithm, self._on_end = algorithm, on_end
        self._mask_in_observation = bool(actor.mask_size) and masks.is_in(
            actor.agent.observation_space
        )
        self._pending_turns: dict[Episode, _Turn] = {}
        self._handlers: dict[type, Callable[[Any, Episode], Result]] = {
            calls.GetAction: self._get_action,
            calls.LogAction: self._log_action,
            calls.LogReturns: self._log_returns,
            calls.EndEpisode: self._end_episode,
        }

    def answer(self, batch: Sequence[calls.Call | Refusal], reply: object = None) -> list[Result]:
        """Returns a result for each call. A refused call changes nothing.

        Each episode that is called on keeps `reply` alive, in case the request is sent again.
        """
        results = []
        for call in batch:
            if isinstance(call, Refusal):
                results.append(call.to_data())
                continue
            try:
                results.append(self._apply(call, reply))
            except Refusal as refusal:
                results.append(refusal.to_data())
        self._run_pending_turns()
        return results

    def _apply(self, call: Any, reply: object) -> Result:
        if isinstance(call, calls.StartEpisode):
            is_training = call.training_enabled and self.collector is not None
            agent_id = self._agent_id(call.agent)
            episode = self.episodes.start(call.episode_id, is_training=is_training)
            episode.agent_id, episode.reply = agent_id, reply
            return {"episode_id": episode.id}
        episode = self.episodes.find(call.episode_id)
        if episode in self._pending_turns:
            self._run_pending_turns()
            episode = self.episodes.find(call.episode_id)
        earlier, episode.reply = episode.reply, reply
        try:
            return self._handlers[type(call)](call, episode)
        except Refusal:
            episode.reply = earlier
            raise

    def _agent_id(self, name: str | int | None) -> AgentID:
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
        self.samples.add(episode, observation, legal)
        return self._add_observation(episode, observation, _Turn({}, legal))

    def _log_action(self, call: calls.LogAction, episode: Episode) -> Result:
        if episode.is_training and not self._algorithm.off_policy:
            off_policy = names_where(lambda adapter: adapter.off_policy)
            raise Refusal(
                f"{self._algorithm.name} learns only from actions that it chose; {off_policy} can "
                "learn from logged ones. Or start the episode with training_enabled=False."
            )
        agent = self.actor.agent
        observation = _element(agent.observation_space, call.observation, "observation")
        action = _element(agent.action_space, call.action, "action", bounded=True)
        episode.has_logged_actions = True
        self.samples.add(episode, observation, None)
        return self._add_observation(
            episode, observation, _Turn({}, logged_action=self.actor.encode_action(action))
        )

    def _log_returns(self, call: calls.LogReturns, episode: Episode) -> Result:
        if abs(episode.reward + call.reward) > _LARGEST_REWARD:
            raise Refusal("reward: A step's reward must be finite as a float32.")
        episode.reward += call.reward
        episode.total_return += call.reward
        if call.info:
            episode.info = numbers_in(call.info)
            if candidates := candidates_in(call.info):
                episode.ledger.add(episode.length, candidates, episode.total_return)
        return {}

    def _end_episode(self, call: calls.EndEpisode, episode: Episode) -> Result:
        if episode.chunk is None:
            self.episodes.close(episode)
            return {}
        observation = _element(self.actor.agent.observation_space, call.observation, "observation")
        ending = {"terminated": not call.truncated, "truncated": call.truncated}
        result = self._add_observation(episode, observation, _Turn({}, is_last=True), **ending)
        self.episodes.close(episode)
        self._on_end(episode, call.truncated)
        return result

    def _legal(self, observation: Any, mask: Any) -> np.ndarray | None:
        """Returns the mask of legal actions, from the call or its observation, or None."""
        size, space = self.actor.mask_size, self.actor.agent.action_space
        if mask is None and not self._mask_in_observation:
            return None
        if not self._algorithm.masks:
            raise Refusal(f"action_mask: {self._algorithm.name} cannot honour a mask.")
        if not size:
            raise Refusal(
                "action_mask: Masks are off in this run, or its actions are not discrete."
            )
        mask = observation[masks.KEY].ravel().tolist() if mask is None else mask
        if isinstance(mask, list) and all(isinstance(part, list) for part in mask):
            mask = [flag for part in mask for flag in part]
        if (
            not isinstance(mask, list)
            or len(mask) != size
            or any(flag not in (0, 1) for flag in mask)
        ):
            raise Refusal(f"action_mask must be a list of {size}, each 1 for legal or 0.")
        legal = np.array(mask, bool)
        if not all(part.any() for part in masks.parts_of(space, legal)):
            raise Refusal("action_mask allows no action.")
        return legal

    def _add_observation(
        self, episode: Episode, observation: object, turn: _Turn, **ending: bool
    ) -> Result:
        """Adds it to the episode, and returns the result that its turn will fill in later."""
        if (chunk := episode.chunk) is None:
            episode.chunk = self.actor.new_episode(episode.agent_id)
            episode.chunk.add_env_reset(observation)
        else:
            if not episode.is_training and len(chunk) >= _UNTRAINED_STEPS:
                chunk = episode.chunk = self.actor.continued(chunk)
            decision = episode.decision
            assert decision
            chunk.add_env_step(
                observation,
                decision.action,
                episode.reward,
                extra_model_outputs=decision.outputs,
                **ending,
            )
            episode.reward = 0.0
            episode.length += 1
            if episode.is_training and self.collector:
                self.collector.note_step(episode)
        self._pending_turns[episode] = turn
        return turn.result

    def _run_pending_turns(self) -> None:
        """Passes the waiting observations through the network, in as few batches as it can."""
        if not self._pending_turns:
            return
        turns, self._pending_turns = self._pending_turns, {}
        groups: dict[tuple[bool, bool], list[Episode]] = {}
        for episode, turn in turns.items():
            groups.setdefault((episode.is_training, turn.is_last), []).append(episode)
        for (is_training, is_last), episodes in groups.items():
            try:
                if not is_last:
                    self._decide(episodes, turns, is_training)
                elif is_training:
                    self.actor.observe([episode.chunk for episode in episodes], training=True)
            except Exception as error:  # The module or a connector is the user's, or has diverged.
                traceback.print_exception(error)
                self._fail_episodes(episodes, turns, f"{type(error).__name__}: {error}")
        if self.collector:
            self.collector.cut()

    def _decide(self, episodes: list[Episode], turns: dict[Episode, _Turn], training: bool) -> None:
        chunks = [episode.chunk for episode in episodes]
        legal = [turns[episode].legal for episode in episodes]
        decisions = self.actor.act(chunks, legal, training=training)
        for episode, decision in zip(episodes, decisions, strict=True):
            if decision is None:
                self._fail_episodes([episode], turns, "The network's output is not finite.")
                continue
            if (turn := turns[episode]).logged_action is None:
                turn.result["action"] = decision.for_client
            else:
                decision.action = turn.logged_action
            if training and self.collector:
                decision.outputs["weights_seq_no"] = self.collector.version
            episode.decision = decision

    def _fail_episodes(
        self, episodes: list[Episode], turns: dict[Episode, _Turn], cause: str
    ) -> None:
        message = f"The policy failed, and the episode is over. {cause}"
        for episode in episodes:
            turns[episode].result.update(
                Refusal(message[:500], HTTPStatus.INTERNAL_SERVER_ERROR).to_data()
            )
            if self.collector:
                self.collector.forget(episode)
            if not turns[episode].is_last:
                self.episodes.close(episode)


def _element(space: Space, value: object, name: str, *, bounded: bool = False) -> Any:
    try:
        return element_of(space, value, name, bounded=bounded)
    except ValueError as error:
        raise Refusal(str(error)) from None
