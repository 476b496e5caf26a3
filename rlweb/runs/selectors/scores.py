"""The figure that heads a run and ranks its checkpoints, and whether it can be relied on yet.

It is the mean return. In a zero-sum game, where that says nothing, it is the win rate against the
fixed opponents. A run and each of its checkpoints have the same figures, those of `PROGRESS`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rlweb.runs.models import Checkpoint, Run
from rlweb.web.templatetags.figures import figure, percent
from trainer.spec.opponents import WIN_RATE, fixed_opponents

RETURN = "return_mean"
FIELDS = {RETURN: "return_mean", WIN_RATE: "win_rate"}
"""For each metric that can head a run, the field that has its latest value."""


class Window(NamedTuple):
    """The episodes that a mean is over, while they are fewer than it is meant to be."""

    episodes: int
    size: int
    iteration: int
    """The latest at which it was not full."""


def short_window(run: Run, metric: str | None) -> Window | None:
    """Returns None if the metric's window is full, or if it has none."""
    return _still_short(run.filling.get(metric), run.iteration)


def _short_window_at(checkpoint: Checkpoint, metric: str | None) -> Window | None:
    return _still_short(checkpoint.progress.get("filling", {}).get(metric), checkpoint.iteration)


def _still_short(stored: list[int] | None, iteration: int) -> Window | None:
    return Window(*stored) if stored and Window(*stored).iteration == iteration else None


def last_short_iteration(run: Run, metric: str) -> int:
    """Returns the last iteration at which the metric's window was not full, or 0."""
    return Window(*run.filling[metric]).iteration if metric in run.filling else 0


def for_stopping(checkpoint: Checkpoint) -> dict[str, float]:
    """Returns those of its metrics that a stop condition may go by."""
    figures = checkpoint.progress
    fields = FIELDS | {name: name for name in ("iteration", "env_steps", "wall_time")}
    return {
        metric: figures[field]
        for metric, field in fields.items()
        if figures.get(field) is not None and not _short_window_at(checkpoint, metric)
    }


def headline_metric(run: Run) -> str | None:
    """Returns None for a zero-sum game in which no fixed opponent has been played."""
    if not run.is_zero_sum:
        return RETURN
    return None if run.win_rate is None else WIN_RATE


def ranking_metric(run: Run) -> str | None:
    return run.parsed_spec.checkpoints.best_metric or headline_metric(run)


@dataclass(frozen=True)
class Score:
    """A metric's value in a run or at one of its checkpoints."""

    run: Run
    metric: str | None
    value: float | None
    window: Window | None = None

    @property
    def is_win_rate(self) -> bool:
        return self.metric == WIN_RATE

    @property
    def label(self) -> str:
        if self.is_win_rate:
            opponents = ", ".join(fixed_opponents(self.run.parsed_spec)) or "fixed opponents"
            return f"Win rate against {opponents}"
        return {RETURN: "Mean return", None: "Win rate"}.get(self.metric, self.metric or "")

    @property
    def text(self) -> str:
        is_share = self.is_win_rate and self.value is not None
        return percent(self.value or 0) if is_share else figure(self.value)

    @property
    def caveat(self) -> str:
        """Says how full the window is, unless it is full."""
        if self.window is None:
            return ""
        return f"{self.window.episodes:,} of {self.window.size:,} episodes"

    def __str__(self) -> str:
        return f"{self.label[0].lower()}{self.label[1:]} {self.text}"


def headline_of(run: Run) -> Score:
    metric = headline_metric(run)
    value = getattr(run, FIELDS[metric]) if metric else None
    return Score(run, metric, value, short_window(run, metric))


def best_of(run: Run) -> Score:
    metric = headline_metric(run)
    return Score(run, metric, run.best_win_rate if run.is_zero_sum else run.best_return)


def headline_at(checkpoint: Checkpoint) -> Score:
    return score_at(checkpoint, checkpoint.run, headline_metric(checkpoint.run))


def score_at(checkpoint: Checkpoint, run: Run, metric: str | None) -> Score:
    """Returns a metric's value at a checkpoint.

    The metric is one that can head the run, or else its spec's `checkpoints.best_metric`.
    """
    value = checkpoint.progress.get(FIELDS.get(metric, "score")) if metric else None
    return Score(run, metric, value, _short_window_at(checkpoint, metric))
