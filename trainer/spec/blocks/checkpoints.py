"""A spec's `checkpoints`: when they are saved, which are kept, and how often a job is retried."""

from dataclasses import dataclass

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Choice, Nullable, Number, Text

MAX_REPLAYS = 10


@dataclass(frozen=True)
class Checkpointing:
    every_seconds: float = 300
    every_iterations: int | None = None
    keep_best: int = 2
    best_metric: str | None = None
    better: str = "higher"
    retries: int = 3
    replays: int = 0

    def is_due(self, iteration: int, seconds_since_last: float) -> bool:
        by_count = self.every_iterations and iteration % self.every_iterations == 0
        return bool(by_count) or seconds_since_last >= self.every_seconds


SETTINGS = by_path(
    Setting(
        "checkpoints.every_seconds",
        Number(0, above=True),
        Checkpointing.every_seconds,
        "Save one at least this often. One is also saved when the run finishes or is stopped.",
        first=True,
    ),
    Setting(
        "checkpoints.every_iterations",
        Nullable(Number(1, whole=True)),
        Checkpointing.every_iterations,
        "Also save one at each multiple of this.",
        first=True,
    ),
    Setting(
        "checkpoints.keep_best",
        Number(0, 100_000, whole=True),
        Checkpointing.keep_best,
        "Keep this many of the best, besides the latest and any in use.",
        first=True,
    ),
    Setting(
        "checkpoints.best_metric",
        Nullable(Text(500)),
        Checkpointing.best_metric,
        "Any logged metric. Its latest value ranks a checkpoint. By default the mean return, "
        "or in a zero-sum game the win rate against a fixed opponent.",
    ),
    Setting(
        "checkpoints.better",
        Choice(("higher", "lower")),
        Checkpointing.better,
        "Which way that metric is better.",
    ),
    Setting(
        "checkpoints.retries",
        Number(0, 1000, whole=True),
        Checkpointing.retries,
        "How many times a job that dies is started again from its last checkpoint. "
        "An error in the config or in your code is never retried.",
        first=True,
    ),
    Setting(
        "checkpoints.replays",
        Number(0, MAX_REPLAYS, whole=True),
        Checkpointing.replays,
        "Record this many episodes from each checkpoint, to watch on the run's Replays page.",
        first=True,
    ),
)
