"""The exact number of episodes that a search finds."""

import re
import zlib

from rlweb.episodes.filters import Query, ScopeQuery, scope_of
from rlweb.episodes.search import Search
from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run


def count_if_cheap(search: Search) -> int | None:
    """Returns the count if the matches are few or the totals have it, and otherwise None."""
    if search.is_short:
        return search.matches().count()
    query = search.query
    filters = query.keys() - {*ScopeQuery().fields, "sort"}
    if filters not in (set(), {"module"}, {"module", "opponent"}):
        return None
    tally = scope_of(search.run, query).tally()
    if not filters:
        return tally.episodes
    if filters == {"module"}:
        return int(tally.modules.get((query["module"],), [0])[0])
    pair = (query["module"], query["opponent"])
    return sum(cell.episodes for cell in tally.matchups if (cell.module, cell.opponent) == pair)


def count_by_scanning(run: Run, query: Query, cursor: str = "") -> tuple[int, str]:
    """Returns the count, and a cursor with which the next call reads only the newer episodes.

    A cursor is of no use once the filters change, or once a resume supersedes episodes.
    """
    filters = sorted((name, value) for name, value in query.items() if name != "sort")
    cuts = [job.superseded_after for job in run.training_jobs]
    digest = zlib.crc32(repr((run.pk, filters, cuts)).encode())
    earlier = re.fullmatch(rf"{digest}-([0-9]{{1,18}})-([0-9]{{1,18}})", cursor)
    count, after = map(int, earlier.groups()) if earlier else (0, 0)
    # This comes before the search, whose bounds would miss an episode stored in between.
    last = run.episodes.order_by("-id").values_list("id", flat=True).first() or 0
    count += Search(run, query).matches().filter(id__gt=after, id__lte=last).count()
    return count, f"{digest}-{count}-{last}"


def superseded_in(run: Run) -> int:
    """Returns how many episodes came after a checkpoint that the run then went back to."""
    if all(job.superseded_after is None for job in run.training_jobs):
        return 0
    return Scope(run, superseded=True).tally().episodes - Scope(run).tally().episodes
