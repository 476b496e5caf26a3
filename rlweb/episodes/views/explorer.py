"""The explorer, an episode's page, and the matchups."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from rest_framework.exceptions import ValidationError

from rlweb.accounts.authentication import user_of
from rlweb.episodes import charts, counting, selectors
from rlweb.episodes.filters import OUTCOMES, EpisodeQuery, ScopeQuery, scope_of
from rlweb.episodes.models import AgentEpisode, Episode
from rlweb.episodes.search import Search
from rlweb.episodes.tally import INFO
from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.errors import page_status
from rlweb.web.parameters import takes
from rlweb.web.queries import whole_number
from trainer.spec.blocks.matchups import MAX_TEAMS, SCORE, Game

PAGE = 25
_MAX_MATRIX_ROWS = 40


def _read(kind: type[ScopeQuery], request: HttpRequest) -> tuple[dict[str, Any], Any]:
    try:
        return kind.given(request.GET), {}
    except ValidationError as error:
        return {}, error.detail


def _page(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    status = page_status(request, context["errors"])
    run = context["run"]
    shared = {"modules": run.modules, "superseded": counting.superseded_in(run)}
    return render(request, template, context | shared, status=status)


def _in_order(names: set[str], modules: Sequence[str]) -> list[str]:
    return [module for module in modules if module in names] + sorted(names - set(modules))


@takes(EpisodeQuery, "after", "y", "lines")
@require_GET
def explorer(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    typed = request.GET
    query, errors = _read(EpisodeQuery, request)
    everything = Scope(run, superseded=query.get("superseded", False))
    sort = query.get("sort", "-number")
    whole = everything.tally()
    after = run.episodes.filter(pk=whole_number(request, "after") or 0).first()
    search = Search(run, query)
    found = [] if errors else search.page(sort, PAGE + 1, after)
    episodes = found[:PAGE]
    prefetch_related_objects(episodes, "agents")
    if everything.superseded:
        prefetch_related_objects(episodes, "job")
    scope = scope_of(run, query)
    infos = sorted(name.removeprefix(INFO) for name in whole.ranges if name.startswith(INFO))
    figures = {"agent_return": "Agent's return"} if run.modules else {}
    figures |= {"return": "Episode's return" if run.modules else "Return", "length": "Length"}
    figures |= {INFO + name: f"Info: {name}" for name in infos}
    filters = {name: text for name, text in typed.items() if name in query and text}
    # While the run is live, a module that has not played yet may do so before the page is left.
    played = {module for (module,) in whole.modules}
    if run.is_live:
        played.update(run.modules)
    modules = _in_order(played, run.modules)
    context = {
        "run": run,
        "errors": errors,
        "query": query,
        "episodes": episodes,
        "count": counting.count_if_cheap(search) if after or len(found) > PAGE else len(found),
        "after": after,
        "has_more": len(found) > PAGE,
        "sort": sort,
        "columns": [
            {
                "label": label,
                "order": {name: "ascending", f"-{name}": "descending"}.get(sort),
                "next": name if sort == f"-{name}" else f"-{name}",
            }
            for name, label in {"number": "Episode", "length": "Length", "return": "Return"}.items()
        ],
        "filters": urlencode(filters),
        "is_filtered": bool(filters.keys() - {"sort", "superseded"}),
        "figures": figures,
        "choices": {
            "agent": _with_typed(
                sorted({agent for agent, _ in whole.seats} - whole.groups), typed.get("agent")
            ),
            "module": _with_typed(modules, typed.get("module")),
            "opponent": _with_typed(modules if whole.games else [], typed.get("opponent")),
            "outcome": list(OUTCOMES) if whole.games else [],
            "info": _with_typed(infos, typed.get("info")),
        },
        "has_episodes": bool(whole.episodes),
        "has_groups": bool(whole.groups),
        "returns": selectors.returns_in(whole if scope == everything else scope.tally()),
    }
    return _page(request, "episodes/explorer.html", context)


def _with_typed(names: list[str], typed: str | None) -> list[str]:
    """Returns a menu's choices, with the name in the query added if it is not among them."""
    return [*names, typed] if typed and typed not in names else names


@takes(EpisodeQuery, "y", "lines")
@require_GET
def explorer_charts(request: HttpRequest, pk: int) -> JsonResponse:
    run = run_or_404(request, pk)
    query, errors = _read(EpisodeQuery, request)
    if errors:
        return JsonResponse({"errors": errors}, status=HTTPStatus.BAD_REQUEST)
    found = charts.dots_of(Search(run, query), request.GET.get("y", "return"))
    if run.modules:
        found |= charts.over_time(scope_of(run, query).in_stretches(selectors.STRETCHES))
    return JsonResponse(found | {"modules": run.modules, "pool": run.pool})


@takes(EpisodeQuery, "cursor")
@require_GET
def explorer_count(request: HttpRequest, pk: int) -> JsonResponse:
    """Counts the matches apart from the page, since that may have to read every episode."""
    run = run_or_404(request, pk)
    query, errors = _read(EpisodeQuery, request)
    if errors:
        return JsonResponse({"errors": errors}, status=HTTPStatus.BAD_REQUEST)
    count, cursor = counting.count_by_scanning(run, query, request.GET.get("cursor", ""))
    return JsonResponse({"count": count, "cursor": cursor})


def _games_in(episode: Episode) -> list[tuple[Game, int]]:
    """Returns each result and how often it came. Of two different modules, the winner is first."""
    games: Counter[Game] = Counter()
    for game in episode.job.parsed_spec.referee.games(episode.agents.all()):
        is_turned = game.outcome < 0 or (game.outcome == 0 and game.module > game.opponent)
        games[game.turned() if is_turned and game.module != game.opponent else game] += 1
    return list(games.items())


def _bar_of(part: AgentEpisode, length: int) -> tuple[float, float] | None:
    """Returns when an agent joined and how long it stayed, as percentages of the episode."""
    if part.joined is None or part.left is None:
        return None
    return 100 * part.joined / length, 100 * (part.left - part.joined) / length


@require_GET
def episode_page(request: HttpRequest, pk: int) -> HttpResponse:
    episode = selectors.episode_or_404(user_of(request), pk)
    run = episode.run
    length = max(episode.length, 1)
    parts: list[dict[str, Any]] = [
        {"part": part, "bar": _bar_of(part, length)} for part in episode.agents.all()
    ]
    beside = selectors.episodes_of(run).filter(number__in=[episode.number - 1, episode.number + 1])
    context = {
        "run": run,
        "episode": episode,
        "modules": run.modules,
        "parts": sorted(parts, key=lambda row: row["bar"][0] if row["bar"] else math.inf),
        "games": _games_in(episode),
        "beside": {
            ("next" if other.number > episode.number else "previous"): other for other in beside
        },
    }
    return render(request, "episodes/episode.html", context)


@takes(ScopeQuery)
@require_GET
def matchups(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    query, errors = _read(ScopeQuery, request)
    context = matchups_context(run, query, request.GET) | {"errors": errors}
    return _page(request, "episodes/matchups.html", context)


def matchups_context(run: Run, query: dict[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what the matrix shows, on its page and in a report."""
    tally = scope_of(run, query).tally()
    spec = run.parsed_spec
    cells = {(matchup.module, matchup.opponent): matchup for matchup in tally.matchups}
    names = _in_order({module for module, _ in cells}, run.modules)
    referee = spec.referee
    teams: dict[Any, list[str]] = {}
    for agent in sorted({agent for agent, _ in tally.seats}):
        if team := referee.team_of(agent):
            teams.setdefault(team, []).append(agent)
    return {
        "run": run,
        "modules": run.modules,
        "query": query,
        "names": names[:_MAX_MATRIX_ROWS],
        "left_out": len(names[_MAX_MATRIX_ROWS:]),
        "rows": [
            (a, [cells.get((a, b)) for b in names[:_MAX_MATRIX_ROWS]])
            for a in names[:_MAX_MATRIX_ROWS]
        ],
        "filters": urlencode({name: text for name, text in typed.items() if name in query}),
        "teams": [(name, agents) for (_, name), agents in sorted(teams.items())],
        "most_teams": MAX_TEAMS,
        "score": spec.get(SCORE),
        "self_play": spec.self_play,
        "marks": {"modules": run.modules, "pool": run.pool},
        "has_episodes": bool(tally.episodes),
    }
