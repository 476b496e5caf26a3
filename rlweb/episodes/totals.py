"""Tallies by iteration, and again for each 4, 16, 64 and more iterations.

Any range of iterations is then a few dozen rows, however long the run.
"""

import json
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from django.db.models import Q

from rlweb.episodes.models import Total
from rlweb.episodes.tally import Tally
from rlweb.runs.models import Run
from rlweb.web import plain_sql

SPANS = tuple(4**level for level in range(10))
_ENDLESS = 2**62
_FIELDS = ("job", "span", "start", "evaluation", "tally")
_REPLACE = "ON CONFLICT (job_id, span, start, evaluation) DO UPDATE SET tally = excluded.tally"


def add(job_id: int, tallies: Mapping[tuple[int, bool], Tally], model: Any = Total) -> None:
    """Adds tallies to a job's stored totals.

    They are keyed by iteration and by whether they are of evaluation. `model` is for a migration.
    """
    first = min(iteration for iteration, _ in tallies)
    since = [value for span in SPANS for value in (job_id, span, first - first % span)]
    where = " OR ".join(["(job_id = %s AND span = %s AND start >= %s)"] * len(SPANS))
    stored = {row[:-1]: row[-1] for row in plain_sql.select(model, _FIELDS, where, since)}
    sums: dict[tuple[int, int, int, bool], Tally] = {}
    for (iteration, evaluation), tally in tallies.items():
        for span in SPANS:
            key = (job_id, span, iteration - iteration % span, evaluation)
            if key not in sums:
                sums[key] = Tally.from_data(json.loads(stored[key])) if key in stored else Tally()
            sums[key].merge(tally)
    rows = [(*key, json.dumps(tally.to_data())) for key, tally in sums.items()]
    plain_sql.insert(model, _FIELDS, rows, _REPLACE)


@dataclass(frozen=True)
class Scope:
    """Some of a run's iterations, both ends included."""

    run: Run
    first: int = 0
    last: int = _ENDLESS - 1
    evaluation: bool | None = None
    superseded: bool = False

    def tally(self) -> Tally:
        return Tally.of(tally for _, tally in self._read(SPANS[-1]))

    def in_stretches(self, most: int) -> dict[int, Tally]:
        """Returns a tally for each of about `most` stretches of iterations, keyed by their first.

        They are in order, and those with no episode are left out.
        """
        span = self.span_for(most)
        found: defaultdict[int, Tally] = defaultdict(Tally)
        for start, tally in self._read(span):
            found[start - start % span].merge(tally)
        return dict(sorted(found.items()))

    def span_for(self, most: int) -> int:
        """Returns the narrowest span of which `most` cover the scope."""
        begun = self.run.forked_from.iteration if self.run.forked_from else 0
        length = min(self.last, self.run.iteration) - max(self.first, begun)
        return next((span for span in SPANS if length < span * most), SPANS[-1])

    def _read(self, widest: int) -> Iterator[tuple[int, Tally]]:
        totals = Total.objects.all()
        if self.evaluation is not None:
            totals = totals.filter(evaluation=self.evaluation)
        for job in self.run.training_jobs:
            cut = None if self.superseded else job.superseded_after
            end = min(self.last, _ENDLESS - 1 if cut is None else cut) + 1
            if stretches := [
                Q(job=job.pk, span=span, start__gte=start, start__lt=stop)
                for span, start, stop in cover(self.first, end, widest)
            ]:
                rows = totals.filter(reduce(operator.or_, stretches)).values_list("start", "tally")
                yield from ((start, Tally.from_data(data)) for start, data in rows)


def cover(start: int, stop: int, span: int) -> Iterator[tuple[int, int, int]]:
    """Splits a range of iterations into the widest whole spans, as (span, start, stop)."""
    begin, end = -(-start // span) * span, stop - stop % span
    if begin < end:
        yield span, begin, end
    if span > 1 and start < stop:
        for edge in [(start, begin), (end, stop)] if begin < end else [(start, stop)]:
            yield from cover(*edge, span // 4)
