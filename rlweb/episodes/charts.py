"""Computes the data of the episode explorer's charts."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from django.db.models import F

from rlweb.episodes import selectors
from rlweb.episodes.models import AgentEpisode, Episode, InfoValue
from rlweb.episodes.search import Search
from rlweb.episodes.tally import INFO, Tally

DOTS = 3000
_EXTREMES = 20
_COLUMNS = 24
_ROWS = 24
_MAX_LINES = 24
_MAX_PAIRINGS = 48


def dots_of(search: Search, figure: str) -> dict[str, Any]:
    """Returns a dot for every n-th matching episode, with the extremes and the dots' density.

    `figure` is return, length, agent_return or info/NAME.
    """
    ids, stride = _sample(search)
    evenly = _dots(search, figure, ids)
    extremes = []
    if stride > 1 and figure in ("return", "length"):
        pages = (search.page(sign + figure, _EXTREMES) for sign in ("", "-"))
        extremes = _dots(
            search, figure, list({episode.pk for page in pages for episode in page} - set(ids))
        )
    # Pooled with its opponents', a module's returns would say little: in a duel, nothing.
    spec = search.run.parsed_spec
    chosen = search.query.keys() & {"agent", "module"}
    subjects = [] if chosen or figure != "agent_return" else spec.trained
    if subjects == spec.modules:
        subjects = subjects[:1] if len(subjects) > 1 else []
    return {
        "dots": evenly + extremes,
        "stride": stride,
        "subjects": subjects,
        "density": _density([dot for dot in evenly if not subjects or dot[4] in subjects]),
    }


def _sample(search: Search) -> tuple[list[int], int]:
    """Returns the ids of every n-th matching episode, and that stride."""
    numbers = search.numbers
    ids = search.matches(by_id=False).values_list("id", flat=True)
    stride = 1 if search.is_short else selectors.stride_for(len(numbers), DOTS)
    if stride == 1:
        return list(search.matches().values_list("id", flat=True)), 1
    sampled_numbers = range(numbers.start - numbers.start % stride, numbers.stop, stride)
    if len(found := list(ids.filter(number__in=sampled_numbers))) > DOTS / 8:
        return found, stride
    # Few match, so all of them must be looked at.
    stride = selectors.stride_for(2 * (len(found) + 2) * stride, DOTS)
    thinned = search.matches().alias(rest=F("number") % stride).filter(rest=0)
    return list(thinned.values_list("id", flat=True)[: 4 * DOTS]), stride


def _dots(search: Search, figure: str, ids: list[int]) -> list[Any]:
    """Returns rows of an episode's id, number and env steps, the figure, and its colour key."""
    episode_columns = ("episode", "episode__number", "episode__env_steps")
    rows: Any
    if figure == "agent_return":
        rows = AgentEpisode.objects.filter(episode__in=ids, **search.seat)
        rows = rows.values_list(*episode_columns, "stored_return", "module")
    elif figure.startswith(INFO):
        seat = {f"part__{name}": value for name, value in search.seat.items()}
        conditions = {"name": figure.removeprefix(INFO)} | seat
        if search.info.get("name") == conditions["name"]:
            conditions |= search.info
        rows = InfoValue.objects.filter(episode__in=ids, **conditions)
        rows = rows.values_list(*episode_columns, "value", "part__module")
    else:
        column = "length" if figure == "length" else "stored_return"
        rows = Episode.objects.filter(id__in=ids)
        rows = rows.values_list("id", "number", "env_steps", column, "evaluation")
    found = [row for row in rows.order_by() if row[3] is not None and abs(row[3]) < 1e300]
    max_dots = 2 * DOTS  # With many agents, a sample of them that favours none.
    if len(found) > max_dots:
        found = [
            found[i] for i in np.random.default_rng(0).choice(len(found), max_dots, replace=False)
        ]
    return found


def _density(dots: list[Any]) -> dict[str, Any] | None:
    """Returns each column's median, and the share of its dots that lie at each level."""
    if not dots:
        return None
    x, y = np.array([dot[2:4] for dot in dots], float).T
    columns = min(_COLUMNS, math.ceil(len(dots) / 20), len(np.unique(x)))
    x_edges = _edges(x, columns)
    y_edges = _edges(y, _ROWS)
    if (y == y.round()).all() and np.ptp(y) < _ROWS and abs(y[0]) < 1e15:
        y_edges = np.arange(y.min() - 0.5, y.max() + 1)
    counts = np.histogram2d(x, y, (x_edges, y_edges))[0]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    column = np.digitize(x, x_edges[1:-1])
    return {
        "x": x_edges.tolist(),
        "y": y_edges.tolist(),
        "shares": [[share or None for share in row] for row in shares.T.round(4).tolist()],
        "medians": [
            float(np.median(y[column == i])) if counts[i].any() else None for i in range(columns)
        ],
    }


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    margin = max(np.abs(values).max() * 1e-9, 0 if np.ptp(values) else 0.5)
    return np.linspace(values.min() - margin, values.max() + margin, bins + 1)


def over_time(stretches: dict[int, Tally]) -> dict[str, Any]:
    """Returns the agents' and modules' mean returns over time, and which module played whom.

    Each line has a value for each stretch: None where that agent or module did not play.
    """
    lines: defaultdict[str, defaultdict[str, list[Any]]] = defaultdict(
        lambda: defaultdict(lambda: [None] * len(stretches))
    )
    played: Counter[tuple[str, ...]] = Counter()
    whole = Tally.of(stretches.values())
    charted = set(sorted({agent for agent, _ in whole.seats})[:_MAX_LINES])
    for index, tally in enumerate(stretches.values()):
        tally.group(whole.groups)
        returns = selectors.returns_in(tally)
        for agent in returns.agents:
            if agent.agent in charted:
                lines["agent"][agent.agent][index] = agent.mean
        for module in returns.modules[:_MAX_LINES]:
            lines["module_mean"][module.module][index] = module.mean_over_agents
            lines["module_sum"][module.module][index] = module.sum_over_agents
        played.update({seat: int(sums[0]) for seat, sums in tally.seats.items()})
    return {
        "x": [tally.ranges["env_steps"][1] for tally in stretches.values()],
        "begins": min(
            (tally.ranges["env_steps"][0] - 1 for tally in stretches.values()), default=0
        ),
        "lines": {kind: list(by_name.items()) for kind, by_name in lines.items()},
        "pairings": [
            _pairing(agent, module, stretches)
            for agent, module in sorted(seat for seat, _ in played.most_common(_MAX_PAIRINGS))
        ],
        "pairings_left_out": max(len(played) - _MAX_PAIRINGS, 0),
    }


def _pairing(agent: str, module: str, stretches: dict[int, Tally]) -> dict[str, Any]:
    counts = [tally.seats.get((agent, module), [0])[0] for tally in stretches.values()]
    shares = [
        count / _chances_of(agent, tally) if count else None
        for count, tally in zip(counts, stretches.values(), strict=True)
    ]
    return {"agent": agent, "module": module, "episodes": counts, "shares": shares}


def _chances_of(agent: str, tally: Tally) -> float:
    """Returns how often it could have been played. A group has many agents in one episode."""
    if agent not in tally.groups:
        return tally.episodes
    return sum(sums[0] for (name, _), sums in tally.seats.items() if name == agent)
