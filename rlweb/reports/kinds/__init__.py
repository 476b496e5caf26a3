"""The kinds of block. Each has its options, and a function that makes its figure from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rest_framework import serializers

from rlweb.reports.document import Block, BlockError, Options
from rlweb.reports.figures import Figure, Reading
from rlweb.reports.kinds import of_one_run, of_several_runs
from rlweb.web.errors import InvalidInput
from rlweb.web.rest import messages_in
from trainer.spec.problems import lines, suggest

Query = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    options: type[serializers.Serializer[Any]]
    draw: Callable[[Reading, Query], Figure]
    pin: Callable[[Reading, Query], Options] | None = None
    """Gives the options that hold a block to what the page that it is added from now shows."""


KINDS = {
    "chart": Kind(of_one_run.ChartOptions, of_one_run.chart),
    "comparison": Kind(
        of_several_runs.ComparisonOptions,
        of_several_runs.comparison,
        of_several_runs.pinned_comparison,
    ),
    "verdict": Kind(
        of_several_runs.VerdictOptions, of_several_runs.verdict, of_several_runs.pinned_verdict
    ),
    "leaderboard": Kind(of_several_runs.LeaderboardOptions, of_several_runs.leaderboard),
    "matchups": Kind(of_one_run.MatchupOptions, of_one_run.matchups),
    "ratings": Kind(of_one_run.MatchupOptions, of_one_run.ratings),
    "replay": Kind(of_one_run.ReplayOptions, of_one_run.replay),
    "media": Kind(of_one_run.MediaOptions, of_one_run.media),
}


def draw(block: Block, reading: Reading) -> Figure:
    """Returns what the block shows this reader, which may be only why it cannot be shown."""
    try:
        kind = _kind_named(block.kind)
        return kind.draw(reading, _query_of(kind, block.options()))
    except BlockError as error:
        return replace(refused(block, str(error)), is_live=error.is_live)
    except InvalidInput as error:
        return refused(block, str(error))


def refused(block: Block, reason: str) -> Figure:
    return replace(
        Figure.of("refused", {"block_kind": block.kind[:40], "reason": reason}), error=reason
    )


def block_from_page(name: str, shown: Options, reading: Reading) -> Block:
    """Returns the block for a page's figure, given that page's query. Raises BlockError."""
    kind = _kind_named(name)
    fields = kind.options().get_fields()
    options = {name: list(filter(None, shown[name])) for name in fields if name in shown}
    query = _query_of(kind, options)
    try:
        pinned = kind.pin(reading, query) if kind.pin else {}
    except InvalidInput as error:
        raise BlockError(str(error)) from None
    chosen = {**options, **pinned}
    return Block.of(name, {name: chosen[name] for name in fields if name in chosen})


def _kind_named(name: str) -> Kind:
    if name not in KINDS:
        hint = suggest(name, KINDS) or f" The kinds are {', '.join(KINDS)}."
        raise BlockError(f"There is no such kind of block.{hint}")
    return KINDS[name]


def _query_of(kind: Kind, options: Options) -> Query:
    fields = kind.options().get_fields()
    given: Query = {}
    for name, written in options.items():
        if name not in fields:
            hint = suggest(name, fields) or f" It takes {', '.join(fields)}."
            raise BlockError(f"It has no option {name[:60]}.{hint}")
        values = list(filter(None, written))
        if isinstance(fields[name], serializers.ListField):
            given[name] = " ".join(values).replace(",", " ").split() if name == "run" else values
        elif len(values) > 1:
            raise BlockError(f"{name}: It takes one value, and was given several.")
        elif values:
            given[name] = values[0]
    query = kind.options(data=given)
    if not query.is_valid():
        errors = {name: messages_in(found)[:1] for name, found in query.errors.items()}
        raise BlockError(" ".join(lines(errors)).removeprefix("non_field_errors: "))
    return dict(query.validated_data)
