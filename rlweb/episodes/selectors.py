from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet, Sum

from rlweb.episodes.models import Episode, Pairing
from rlweb.runs.models import Run
from rlweb.runs.selectors import NOT_SUPERSEDED

MAX_DOTS = 1500
EXTREMES = 20


def episodes_of(run: Run) -> QuerySet[Episode]:
    return run.episodes.filter(NOT_SUPERSEDED)


@dataclass(frozen=True)
class Sample:
    rows: list[tuple[int, int, float | None, int, bool]]
    """Number, env steps, return, length and whether it was evaluation."""
    stride: int


def sample_of(run: Run) -> Sample:
    """Every n-th episode, and those with the highest and lowest returns. It reads no others.

    The stride is a power of two, so that dots stay where they are as the run grows.
    """
    stride = 1 << (max(run.episode_count - 1, 0) // MAX_DOTS).bit_length()
    rows = episodes_of(run).values_list(
        "number", "env_steps", "stored_return", "length", "evaluation"
    )
    kept = set(rows.filter(number__in=range(1, run.episode_count + 1, stride)))
    if stride > 1:
        for order in ("stored_return", "-stored_return"):
            kept.update(rows.filter(stored_return__isnull=False).order_by(order)[:EXTREMES])
    return Sample(sorted(kept, key=lambda row: row[0]), stride)


def pairings_of(run: Run) -> list[Any]:
    """How many episodes each module has played as each agent."""
    pairings = Pairing.objects.filter(NOT_SUPERSEDED, job__run=run).values("agent", "module")
    return list(pairings.annotate(count=Sum("episodes")).order_by("agent", "module"))
