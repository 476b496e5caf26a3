"""A spec's `sweep`: how configurations are drawn, ranked and stopped early."""

from dataclasses import dataclass

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Boolean, Choice, Nullable, Number, Text

MAX_RUNS, MAX_CONFIGURATIONS = 1000, 200


@dataclass(frozen=True)
class Options:
    search: str = "auto"
    samples: int = 10
    metric: str | None = None
    better: str = "higher"
    early_stopping: bool = False
    confirm: int = 0
    max_concurrent: int | None = None


SETTINGS = by_path(
    Setting(
        "sweep.search",
        Choice(("auto", "grid", "random", "tpe")),
        Options.search,
        "With auto: a grid, or random search if any value is a range. "
        "tpe samples near what has done well.",
    ),
    Setting(
        "sweep.samples",
        Number(1, MAX_CONFIGURATIONS, whole=True),
        Options.samples,
        "How many configurations random and tpe try.",
    ),
    Setting(
        "sweep.metric",
        Nullable(Text(500)),
        Options.metric,
        "Any logged metric. Runs that stop at a goal on it are ranked by the steps to it, and "
        "others by its value at a common step. By default the goal's metric, or the mean "
        "return, or in a zero-sum game the win rate against a fixed opponent.",
    ),
    Setting(
        "sweep.better",
        Choice(("higher", "lower")),
        Options.better,
        "Which way the metric is better.",
    ),
    Setting(
        "sweep.early_stopping",
        Boolean(),
        Options.early_stopping,
        "At a ninth and at a third of stop.env_steps or stop.iterations, stop a configuration "
        "that is not in the best third so far.",
    ),
    Setting(
        "sweep.confirm",
        Number(0, 100, whole=True),
        Options.confirm,
        "At the end, run the best two configurations on this many fresh seeds each, and compare "
        "them on those alone. It takes at least 4 to tell them apart.",
    ),
    Setting(
        "sweep.max_concurrent",
        Nullable(Number(1, MAX_RUNS, whole=True)),
        Options.max_concurrent,
        "The most runs queued or running at once. By default all, or for tpe 2.",
    ),
)
