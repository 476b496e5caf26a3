from collections import defaultdict
from dataclasses import dataclass

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from rlweb.accounts.models import User
from rlweb.episodes.models import Episode
from rlweb.episodes.ratings import Rating, anchor_in, ratings_of
from rlweb.episodes.tally import Tally
from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import NOT_SUPERSEDED, runs_of

MAX_DOTS = 1500
EXTREMES = 20
STRETCHES = 100
"""The most points on a line over time."""
MOST_PLAYERS = 600


def episodes_of(run: Run) -> QuerySet[Episode]:
    return run.episodes.filter(NOT_SUPERSEDED)


@dataclass(frozen=True)
class Sample:
    rows: list[tuple[int, int, float | None, int, bool]]
    """Number, env steps, return, length and whether it was evaluation."""
    stride: int


def stride_for(episodes: int, max_dots: int) -> int:
    """Returns the least n for which every n-th episode makes at most `max_dots` dots.

    It is a power of two, so that dots stay where they are as the run grows.
    """
    return 1 << (max(episodes - 1, 0) // max_dots).bit_length()


def sample_of(run: Run) -> Sample:
    """Returns every n-th episode, and those with the extreme returns, reading no others."""
    stride = stride_for(run.episode_count, MAX_DOTS)
    rows = episodes_of(run).values_list(
        "number", "env_steps", "stored_return", "length", "evaluation"
    )
    kept = set(rows.filter(number__in=range(1, run.episode_count + 1, stride)))
    if stride > 1:
        for order in ("stored_return", "-stored_return"):
            kept.update(rows.filter(stored_return__isnull=False).order_by(order)[:EXTREMES])
    return Sample(sorted(kept, key=lambda row: row[0]), stride)


def episode_or_404(user: User, pk: int) -> Episode:
    found = Episode.objects.filter(run__in=runs_of(user)).select_related("run", "job")
    return get_object_or_404(found.prefetch_related("agents", "infos"), pk=pk)


@dataclass(frozen=True)
class AgentReturn:
    agent: str
    episodes: int
    mean: float | None


@dataclass(frozen=True)
class ModuleReturn:
    """Both figures are means over the episodes in which it played."""

    module: str
    episodes: int
    mean_over_agents: float | None
    sum_over_agents: float | None


@dataclass(frozen=True)
class Pairing:
    agent: str
    module: str
    episodes: int
    steps: int
    mean: float | None


@dataclass(frozen=True)
class Returns:
    """Mean returns by agent, by module and by pairing. Only finite returns count."""

    agents: list[AgentReturn]
    modules: list[ModuleReturn]
    pairings: list[Pairing]
    groups: list[str]
    """The names, such as `car_*`, that stand for many agents. Each agent's episode counts."""


def returns_in(tally: Tally) -> Returns:
    by_agent = defaultdict(list)
    by_module = defaultdict(list)
    for (agent, module), sums in sorted(tally.seats.items()):
        by_agent[agent].append(sums)
        by_module[module].append(sums)
    agents = [
        AgentReturn(agent, int(sum(row[0] for row in rows)), _mean(rows))
        for agent, rows in by_agent.items()
    ]
    modules = [
        ModuleReturn(module, int(sums[0]), _mean(by_module[module]), _mean([sums]))
        for (module,), sums in sorted(tally.modules.items())
    ]
    pairings = [
        Pairing(agent, module, int(sums[0]), int(sums[1]), _mean([sums]))
        for (agent, module), sums in sorted(tally.seats.items())
    ]
    return Returns(agents, modules, pairings, sorted(tally.groups))


def _mean(sums: list[list[float]]) -> float | None:
    """Returns the mean return of a tally's rows, each ending with a count and a sum."""
    count = sum(row[-2] for row in sums)
    return sum(row[-1] for row in sums) / count if count else None


def ratings_in(scope: Scope) -> tuple[list[Rating], str | None]:
    """Returns the modules' ratings over time, and the module that anchors them."""
    spec = scope.run.parsed_spec
    frozen = [module for module in spec.modules if module not in spec.trained]
    max_stretches = max(
        4, min(STRETCHES, MOST_PLAYERS // max(len(scope.run.modules) - len(frozen), 1))
    )
    span = scope.span_for(max_stretches)
    last = min(scope.last, scope.run.iteration)
    stretches = {
        max(min(start + span - 1, last), start): tally
        for start, tally in scope.in_stretches(max_stretches).items()
    }
    return ratings_of(stretches, frozen), anchor_in(stretches, frozen)
