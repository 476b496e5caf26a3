"""The episodes that clients have open, and a short memory of those that are over."""

from __future__ import annotations

import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING

from trainer.envs.reward_terms import TermLedger
from trainer.external.calls import Refusal

if TYPE_CHECKING:
    import numpy as np
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    from trainer.envs.interfaces import AgentID
    from trainer.external.acting import Decision

MAX_OPEN = 20_000
_MAX_CLOSED = 10_000


@dataclass(slots=True, eq=False)
class Episode:
    id: str
    is_training: bool
    called_at: float
    agent_id: AgentID = None
    """The agent whose observation filter it goes through."""
    chunk: SingleAgentEpisode | None = None
    """RLlib's record of its steps since the last cut. None until its first observation."""
    decision: Decision | None = None
    """The action that waits for its reward and the next observation."""
    reward: float = 0.0
    total_return: float = 0.0
    length: int = 0
    info: dict[str, float] = field(default_factory=dict)
    ledger: TermLedger = field(default_factory=TermLedger)
    has_logged_actions: bool = False
    reply: object = None
    """The reply to its latest request, kept alive in case that request is sent again."""
    samples: list[tuple[object, np.ndarray | None]] | None = None
    """Its raw observations and masks, if it is one of those that an export is checked on."""
    sample_round: int = 0
    """The round of `observation_samples` that `samples` belongs to."""
    learner_id: str = ""
    """The id under which the learner knows it. It changes after a chunk is dropped."""
    learner_step: int = -1
    """The step up to which the learner has it with no gap."""


class Episodes:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.expired = 0
        self._open: OrderedDict[str, Episode] = OrderedDict()
        self._closed: OrderedDict[str, tuple[bool, object]] = OrderedDict()
        """For each closed episode: whether it expired, and the reply to its last request."""

    def __len__(self) -> int:
        return len(self._open)

    def start(self, name: str | None, *, is_training: bool) -> Episode:
        if name in self._open:
            raise Refusal(f"The episode {name!r} is already open.", HTTPStatus.CONFLICT)
        if len(self._open) >= MAX_OPEN:
            full = f"{MAX_OPEN:,} episodes are open, which is the limit. End some first."
            raise Refusal(full, HTTPStatus.TOO_MANY_REQUESTS)
        episode = Episode(name or uuid.uuid4().hex, is_training, time.monotonic())
        self._closed.pop(episode.id, None)
        self._open[episode.id] = episode
        return episode

    def find(self, name: str) -> Episode:
        """Returns the open episode and notes that it was called on, or raises Refusal."""
        if episode := self._open.get(name):
            self._open.move_to_end(name)
            episode.called_at = time.monotonic()
            return episode
        if name not in self._closed:
            advice = "Call start_episode first. Episodes do not outlast a job."
            raise Refusal(f"The episode {name!r} is unknown. {advice}", HTTPStatus.NOT_FOUND)
        has_expired, _ = self._closed[name]
        ending = f"expired, after {self.timeout_s:g} s with no call" if has_expired else "ended"
        raise Refusal(f"The episode {name!r} has {ending}.", HTTPStatus.GONE)

    def close(self, episode: Episode, *, has_expired: bool = False) -> None:
        del self._open[episode.id]
        self._closed[episode.id] = (has_expired, None if has_expired else episode.reply)
        if len(self._closed) > _MAX_CLOSED:
            self._closed.popitem(last=False)

    def expire(self) -> None:
        """Closes each episode that has had no call for `timeout_s`."""
        before = time.monotonic() - self.timeout_s
        while self._open and (oldest := next(iter(self._open.values()))).called_at < before:
            self.close(oldest, has_expired=True)
            self.expired += 1
