"""What a run of each configuration took, beside what it ended with."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from rlweb.runs.models import Job
from rlweb.runs.selectors.quotas import needs_of
from rlweb.sweeps.leaderboard import Leaderboard
from rlweb.sweeps.models import Configuration

UNITS = {
    "wall_time": "seconds of training",
    "cpu_seconds": "CPU seconds reserved",
    "gpu_seconds": "GPU seconds reserved",
    "env_steps": "env steps",
}


@dataclass(frozen=True)
class Cost:
    """Means over those of a configuration's runs that have ended and did not fail."""

    configuration: Configuration
    last_score: float
    """Not the leaderboard's score, which is read at a common step and so leaves out the cost."""
    amounts: dict[str, float]
    """By the keys of `UNITS`."""


def costs_of(board: Leaderboard) -> list[Cost]:
    ended = {
        standing.configuration: pairs
        for standing in board.standings
        if (
            pairs := [
                (run, curve)
                for run, curve in zip(standing.runs, standing.curves, strict=True)
                if len(curve.y) and not (run.is_live or curve.has_failed)
            ]
        )
    }
    # The runs of a configuration all reserve the same.
    first_runs = [pairs[0][0].pk for pairs in ended.values()]
    jobs = Job.objects.filter(run__in=first_runs, kind=Job.Kind.TRAIN)
    needs = {
        job.run_id: needs_of(job.demand)
        for job in jobs.only("run", "bundles", "strategy", "outside")
    }
    costs = []
    for configuration, pairs in ended.items():
        seconds = fmean(run.wall_time for run, _ in pairs)
        reserved = needs[pairs[0][0].pk]
        amounts = {
            "wall_time": seconds,
            "cpu_seconds": seconds * reserved.get("CPU", 0),
            "gpu_seconds": seconds * reserved.get("GPU", 0),
            "env_steps": fmean(run.env_steps for run, _ in pairs),
        }
        costs.append(Cost(configuration, fmean(curve.y[-1] for _, curve in pairs), amounts))
    return costs


def front_of(costs: Sequence[Cost], unit: str, *, lower_is_better: bool) -> list[Cost]:
    """Returns those that score better than all cheaper ones, the cheapest first."""
    sign = -1 if lower_is_better else 1
    front: list[Cost] = []
    for cost in sorted(costs, key=lambda cost: (cost.amounts[unit], -sign * cost.last_score)):
        if not front or sign * cost.last_score > sign * front[-1].last_score:
            front.append(cost)
    return front
