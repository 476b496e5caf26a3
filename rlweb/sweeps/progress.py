"""How far a sweep is. A client polls this, since it costs far less than the leaderboard."""

from collections import Counter
from dataclasses import dataclass

from rlweb.runs.models import LIVE, ON_CLUSTER
from rlweb.runs.selectors.runs import progress_of
from rlweb.sweeps import selectors
from rlweb.sweeps.models import Sweep


@dataclass(frozen=True)
class SweepProgress:
    state: str
    runs: Counter[str]
    percent_done: float


def sweep_progress(sweep: Sweep) -> SweepProgress:
    runs, state = selectors.runs_in(sweep), sweep.state
    counts = Counter(runs.values_list("state", flat=True))
    if state == "finished":
        return SweepProgress(state, counts, 100.0)
    planned = max(counts.total() + runs_to_come(sweep), 1)
    ended = sum(count for its_state, count in counts.items() if its_state not in LIVE)
    training = map(progress_of, runs.filter(state__in=ON_CLUSTER))
    under_way = sum(progress.percent for progress in training if progress)
    return SweepProgress(state, counts, min((100 * ended + under_way) / planned, 100.0))


def runs_to_come(sweep: Sweep) -> int:
    """Returns how many runs are yet to be made."""
    drawn = list(sweep.configurations.values_list("seeds", "launched"))
    is_drawing = sweep.is_live and not sweep.is_stopped
    if sweep.tune:
        made = sum(launched or 1 for _, launched in drawn)
        return max(sweep.tune_settings.trials - made, 0) if is_drawing else 0
    undrawn = sweep.plan.configurations - len(drawn) if is_drawing else 0
    return undrawn * sweep.plan.seeds + sum(seeds - launched for seeds, launched in drawn)
