"""The episodes that clients have open, and a short memory of those that are over."""

import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from trainer.external.calls import Refusal

MAX_OPEN = 20_000
_REMEMBERED = 10_000


@dataclass(slots=True, eq=False)
class Episode:
    id: str
    is_training: bool
    called_at: float
    agent_id: Any = None
    """Of the agent whose observation filter it goes through."""
    chunk: Any = None
    """RLlib's record of its steps since the last cut. None until its first observation."""
    decision: Any = None
    """The action that waits for its reward and the next observation."""
    reward: float = 0.0
    total_return: float = 0.0
    length: int = 0
    info: dict[str, float] = field(default_factory=dict)
    has_logged_actions: bool = False
    reply: Any = None
    """To its latest request, which may yet be sent again."""
    kept: list[Any] | None = None
    """Its raw observations, if it is one of those that an export is checked on."""
    kept_in: int = 0
    learner_id: str = ""
    handed_on: int = -1
    """The step up to which the learner has it with no gap."""


class Episodes:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.expired = 0
        self._open: OrderedDict[str, Episode] = OrderedDict()
        self._over: OrderedDict[str, tuple[bool, Any]] = OrderedDict()
        """Whether each expired, and the reply to its last request."""

    def __len__(self) -> int:
        return len(self._open)

    def start(self, name: str | None, *, is_training: bool) -> Episode:
        if name in self._open:
            raise Refusal(f"The episode {name!r} is already open.", HTTPStatus.CONFLICT)
        if len(self._open) >= MAX_OPEN:
            full = f"{MAX_OPEN:,} episodes are open, which is the limit. End some first."
            raise Refusal(full, HTTPStatus.TOO_MANY_REQUESTS)
        episode = Episode(name or uuid.uuid4().hex, is_training, time.monotonic())
        self._over.pop(episode.id, None)
        self._open[episode.id] = episode
        return episode

    def find(self, name: str) -> Episode:
        if episode := self._open.get(name):
            self._open.move_to_end(name)
            episode.called_at = time.monotonic()
            return episode
        if name not in self._over:
            advice = "Call start_episode first. Episodes do not outlast a job."
            raise Refusal(f"The episode {name!r} is unknown. {advice}", HTTPStatus.NOT_FOUND)
        silence = f"expired, after {self.timeout_s:g} s with no call"
        fate = silence if self._over[name][0] else "ended"
        raise Refusal(f"The episode {name!r} has {fate}.", HTTPStatus.GONE)

    def close(self, episode: Episode, *, has_expired: bool = False) -> None:
        del self._open[episode.id]
        self._over[episode.id] = (has_expired, None if has_expired else episode.reply)
        if len(self._over) > _REMEMBERED:
            self._over.popitem(last=False)

    def expire(self) -> None:
        before = time.monotonic() - self.timeout_s
        while self._open and (oldest := next(iter(self._open.values()))).called_at < before:
            self.close(oldest, has_expired=True)
            self.expired += 1
