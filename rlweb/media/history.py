"""Lays a track's histograms over common bins, to be drawn over time."""

from collections import defaultdict
from typing import Any

import numpy as np

from rlweb.media.models import Track
from rlweb.media.selectors import items_in

MAX_COLUMNS = 150
BINS = 40

Stored = dict[str, Any]
"""The fields of a `Histogram`."""


def history_of(track: Track) -> dict[str, Any]:
    """Returns, for iterations spread evenly over the run, each bin's share and the percentiles."""
    items = items_in(track)
    logged = list(items.order_by("iteration").values_list("iteration", flat=True).distinct())
    places = np.linspace(0, len(logged) - 1, min(len(logged), MAX_COLUMNS)).round().astype(int)
    iterations = [logged[place] for place in places]
    columns: dict[int, list[Stored]] = defaultdict(list)
    for iteration, stored in items.filter(iteration__in=iterations).values_list(
        "iteration", "histogram"
    ):
        columns[iteration].append(stored)
    chosen = [columns[iteration] for iteration in iterations]
    with np.errstate(all="ignore"):
        edges = _common_edges([one["edges"] for column in chosen for one in column if one["edges"]])
        shares = [_shares(column, edges) for column in chosen] if edges.size else []
    by_rank = [dict(column[0]["percentiles"]) if column else {} for column in chosen]
    return {
        "iterations": iterations,
        "edges": edges.tolist(),
        "shares": shares,
        "percentiles": [
            {"rank": rank, "values": [found.get(rank) for found in by_rank]}
            for rank in sorted({rank for found in by_rank for rank in found})
        ],
    }


def _common_edges(each: list[list[float]]) -> np.ndarray:
    if not each:
        return np.empty(0)
    low, high = min(map(min, each)), max(map(max, each))
    if high - low <= 2 * BINS and all(map(_are_of_whole_numbers, each)):
        return np.arange(low, high + 0.5)
    margin = 0 if high > low else abs(low) / 100 or 0.5
    return np.linspace(low - margin, high + margin, BINS + 1)


def _are_of_whole_numbers(edges: list[float]) -> bool:
    return edges[0] % 1 == 0.5 and bool((np.diff(edges) == 1).all())


def _shares(column: list[Stored], edges: np.ndarray) -> list[float]:
    counts = np.zeros(len(edges) - 1)
    for one in column:
        if one["values"]:
            counts += np.histogram(one["values"], edges)[0]
        elif not (own := one["edges"]):
            continue
        elif own[0] == own[-1] or _are_of_whole_numbers(own):
            centres = np.add(own[:-1], own[1:]) / 2
            counts += np.histogram(centres, edges, weights=one["counts"])[0]
        else:  # A bin's count is spread evenly over its width.
            counts += np.diff(np.interp(edges, own, np.cumsum([0, *one["counts"]])))
    return np.nan_to_num(counts / counts.sum()).round(5).tolist()
