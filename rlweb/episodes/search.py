"""Finds a page of episodes without reading the rest, whatever the filters.

With no statistics, a database would often pick an index that makes it read or sort them all. So:
the totals say between which ids the matches lie; a filter that few episodes pass is looked up in
its own index; and otherwise the index of the sort order is walked until the page is full.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import Exists, F, IntegerField, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Cast

from rlweb.episodes.filters import OUTCOMES, SORTS, Query, bounds, scope_of
from rlweb.episodes.models import AgentEpisode, Episode, Game, InfoValue
from rlweb.episodes.tally import INFO, Tally
from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run

FEW = 3000
_SORTED_WHOLE = 30_000
"""Up to this many in a stretch are read and sorted, rather than sought in another index."""
_STRETCHES = 24
_COLUMNS = {
    "iteration": "iteration",
    "env_steps": "env_steps",
    "return": "stored_return",
    "length": "length",
}
_FLAGS = ("evaluation", "truncated")


def _between(query: Query, name: str, column: str) -> dict[str, Any]:
    ends = {f"{name}_min": f"{column}__gte", f"{name}_max": f"{column}__lte"}
    return {lookup: query[key] for key, lookup in ends.items() if key in query}


def _chosen(query: Query, *names: str, through: str = "") -> dict[str, Any]:
    return {through + name: query[name] for name in names if name in query}


class Search:
    def __init__(self, run: Run, query: Query) -> None:
        self.run = run
        self.query = query
        self.seat = _chosen(query, "agent", "module")
        self.seat |= _between(query, "agent_return", "stored_return")
        self.game = _chosen(query, "opponent")
        if "outcome" in query:
            self.game["outcome"] = OUTCOMES[query["outcome"]]
        if self.game:
            self.game |= _chosen(query, "module")
        self.info = {"name": query["info"]} if "info" in query else {}
        self.info |= _between(query, "info", "value")
        last = run.episode_count
        if query.get("superseded"):
            last = run.episodes.aggregate(last=Max("number", default=0))["last"]
        self.numbers = range(1, last + 1)
        """The episode numbers outside which there is no match."""
        self._ids: tuple[float, float] | None = None
        self._candidate_ids = self._few_candidates()
        if self._candidate_ids is None and query.keys() - {"sort", "superseded", "truncated"}:
            self._narrow()

    def _few_candidates(self) -> list[int] | None:
        """Returns the ids that pass one of the filters if they are few, and otherwise None."""
        query = self.query
        module = {} if self.game else _chosen(query, "module")
        own = [_between(query, name, _COLUMNS[name]) for name in ("return", "length")]
        own += [{f"{flag}__in": [query[flag]]} for flag in _FLAGS if flag in query]
        indexed: list[tuple[Any, dict[str, Any]]] = [(Episode, conditions) for conditions in own]
        indexed += [(AgentEpisode, _chosen(query, "agent")), (AgentEpisode, module)]
        indexed.append((InfoValue, self.info))
        if {"module", "opponent"} <= self.game.keys():
            indexed.append((Game, self.game))
        for model, conditions in indexed:
            if not conditions:
                continue
            rows = model.objects.filter(run=self.run, **conditions).order_by()
            if rows[: FEW + 1].count() <= FEW:
                return list(rows.values_list("id" if model is Episode else "episode", flat=True))
        return None

    def _narrow(self) -> None:
        scope = scope_of(self.run, self.query)
        first, last = (self._edge(scope, end) for end in (0, -1))
        if first is None or last is None:
            self._candidate_ids = []
        elif not scope.superseded:  # Else ids do not rise with iterations.
            (low, _), (_, high) = first.ranges["id"], last.ranges["id"]
            self._ids = (low, high)
            self.numbers = range(int(first.ranges["number"][0]), int(last.ranges["number"][1]) + 1)

    def _edge(self, scope: Scope, end: int) -> Tally | None:
        """Returns the first (`end` 0) or last (`end` -1) short stretch that may hold a match."""
        span = scope.span_for(_STRETCHES)
        stretches = scope.in_stretches(_STRETCHES)
        found = [(start, tally) for start, tally in stretches.items() if self._may_be_in(tally)]
        if not found:
            return None
        start, tally = found[end]
        inside = replace(
            scope, first=max(start, scope.first), last=min(start + span - 1, scope.last)
        )
        if tally.episodes <= FEW or inside.span_for(_STRETCHES) >= span:
            return tally
        return self._edge(inside, end) or tally

    def _may_be_in(self, tally: Tally) -> bool:
        query = self.query
        game = self.game
        ranges = {
            name: name for name in ("env_steps", "return", "length") if _between(query, name, "")
        }
        ranges |= {"info": INFO + query["info"]} if self.info else {}
        wanted = tally.name_of(query["agent"]) if "agent" in query else None
        has_seat = any(
            wanted in (None, agent) and query.get("module", module) == module
            for agent, module in tally.seats
        )
        has_game = any(
            (game.get("module", module), game.get("opponent", opponent)) == (module, opponent)
            and ("outcome" not in game or counts[1 - game["outcome"]])
            for (module, opponent), counts in tally.games.items()
        )
        in_range = all(tally.may_hold(key, *bounds(query, name)) for name, key in ranges.items())
        return in_range and (has_seat or not self.seat) and (has_game or not game)

    @property
    def is_short(self) -> bool:
        return self._candidate_ids is not None

    def matches(self, *, by_id: bool = True) -> QuerySet[Episode]:
        """Returns the matching episodes.

        With `by_id`, the database may seek by a range of ids, and by no other filter.
        """
        query = self.query
        found = Episode.objects.all()
        found = (
            found.filter(run=self.run)
            if self._candidate_ids is None
            else found.filter(id__in=self._candidate_ids)
        )
        # An expression is in no index, which keeps the database to the one that was meant.
        if self._ids:
            found = found.alias(at=F("id") if by_id else F("id") + 0).filter(at__range=self._ids)
        for name, column in _COLUMNS.items():
            if conditions := _between(query, name, f"{name}_of"):
                is_sought = not by_id and query.get("sort", "").lstrip("-") == name
                found = found.alias(**{f"{name}_of": F(column) if is_sought else F(column) + 0})
                found = found.filter(**conditions)
        for flag in (flag for flag in _FLAGS if flag in query):
            found = found.alias(**{f"is_{flag}": Cast(flag, IntegerField())})
            found = found.filter(**{f"is_{flag}": int(query[flag])})
        of_agent = {f"part__{name}": value for name, value in self.seat.items()}
        related: list[tuple[Any, dict[str, Any]]] = [
            (Game, self.game),
            (InfoValue, self.info | of_agent) if self.info else (AgentEpisode, self.seat),
        ]
        for model, conditions in related:
            if conditions:
                rows = model.objects.filter(episode=OuterRef("pk"), **conditions)
                found = found.filter(Exists(rows))
        for job in () if query.get("superseded") else self.run.training_jobs:
            if job.superseded_after is not None:
                found = found.exclude(job=job.pk, iteration__gt=job.superseded_after)
        return found

    def page(self, sort: str, size: int, after: Episode | None = None) -> list[Episode]:
        """Returns up to `size` matches that follow `after` in this order.

        A return of NaN sorts last, in either direction.
        """
        column = SORTS[sort.lstrip("-")]
        sign = "-" if sort.startswith("-") else ""
        past = "lt" if sign else "gt"
        later = Q(**{f"id__{past}": after.pk}) if after else Q()
        if column == "id":
            return list(self.matches().filter(later).order_by(f"{sign}id")[:size])
        is_small = self._ids is not None and len(self.numbers) <= _SORTED_WHOLE
        found = self.matches(by_id=is_small).alias(key=F(column) + 0 if is_small else F(column))
        page: list[Episode] = []
        value = getattr(after, column, None)
        if after is None or value is not None:
            beyond = Q(**{f"key__{past}e": value}) & (Q(**{f"key__{past}": value}) | later)
            ranked = found.filter(beyond if after else Q(key__isnull=False))
            page = list(ranked.order_by(f"{sign}key", f"{sign}id")[:size])
            later = Q()
        if len(page) < size and column == "stored_return":
            page += found.filter(later, key__isnull=True).order_by(f"{sign}id")[: size - len(page)]
        return page

    def pages(self, sort: str, size: int) -> Iterator[list[Episode]]:
        page = self.page(sort, size)
        while page:
            yield page
            page = self.page(sort, size, page[-1])
