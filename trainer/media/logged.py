"""What was logged, on its way to be encoded. A job's driver can unpickle all of it."""

from dataclasses import dataclass
from typing import Any

from trainer.report.events import Histogram, MediaType


class Unstorable(Exception):
    """Its message is a sentence that tells the user why, and what to do."""


@dataclass(frozen=True)
class Pixels:
    """An image, or with a further first axis a video. The channels come last."""

    array: Any

    @property
    def is_video(self) -> bool:
        return self.array.ndim == 4


@dataclass(frozen=True)
class Encoded:
    data: bytes
    content_type: MediaType


@dataclass(frozen=True)
class Refusal:
    reason: str


Content = Histogram | Pixels | Encoded | Refusal


@dataclass(frozen=True)
class Logged:
    """The new items of one iteration, each with its name."""

    iteration: int
    env_steps: int
    items: list[tuple[str, Content]]
