"""The keys of a spec, with one declaration for each block of settings.

A row here gives a block its paths, its checking, its form in the editor and its defaults in a diff.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainer.spec import observations
from trainer.spec.blocks import (
    checkpoints,
    code,
    diagnosis,
    external,
    fast_path,
    learner_queue,
    matchups,
    rewards,
    self_play,
    source_settings,
    stopping,
    sweep_options,
)
from trainer.spec.fields.catalog import Setting

if TYPE_CHECKING:
    from trainer.spec.model import Spec


@dataclass(frozen=True)
class Block:
    key: str
    title: str
    """The heading of its form in the editor."""
    settings: Mapping[str, Setting]
    """By path. Each path begins with the key."""
    has_defaults: Callable[[Spec], object] = lambda spec: True
    """Whether its defaults are in force in a spec, and so count in a diff or a search."""


def _never(spec: Spec) -> bool:
    return False


_PARTS: tuple[str | Block, ...] = (
    "name",
    "algorithm",
    Block("source", "Config from your code", source_settings.SETTINGS, _never),
    Block("code", "Your code", code.SETTINGS, _never),
    "config",
    Block("external", "External simulators", external.SETTINGS, _never),
    Block("observations", "Observations", observations.SETTINGS),
    Block("rewards", "Rewards", rewards.SETTINGS),
    Block(
        "learner_queue", "Learner queue", learner_queue.SETTINGS, lambda spec: spec.is_asynchronous
    ),
    "modules",
    "mapping",
    Block("matchups", "Matchups", matchups.SETTINGS, lambda spec: spec.rules),
    Block("self_play", "Self-play", self_play.SETTINGS, lambda spec: spec.self_play),
    fast_path.FAST_PATH,
    Block("diagnosis", "Diagnosis", diagnosis.SETTINGS),
    Block("stop", "Stop conditions", stopping.SETTINGS, _never),
    Block("checkpoints", "Checkpoints", checkpoints.SETTINGS),
)
"""In the order in which a spec is written. A bare key has a shape and a reader of its own."""

KEYS = tuple(part if isinstance(part, str) else part.key for part in _PARTS)
RUN_BLOCKS = tuple(part for part in _PARTS if isinstance(part, Block))
BLOCKS = (*RUN_BLOCKS, Block("sweep", "Sweep", sweep_options.SETTINGS, _never))
"""With the one that a sweep's spec has and its runs' specs lack."""
BLOCK_SETTINGS = {path: setting for block in BLOCKS for path, setting in block.settings.items()}
