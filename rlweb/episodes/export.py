"""Episodes with a row for each agent."""

from collections import defaultdict
from typing import Any

from rlweb.episodes.filters import Query
from rlweb.episodes.models import AgentEpisode, Episode, InfoValue
from rlweb.episodes.search import Search
from rlweb.episodes.tally import INFO
from rlweb.runs.models import Run
from rlweb.web.tables import Table

MAX_INFO_COLUMNS = 2000
_BATCH = 2000
_OF_EPISODE = {
    **dict.fromkeys(("number", "iteration", "env_steps", "length"), int),
    **dict.fromkeys(("evaluation", "truncated"), bool),
}
_OF_AGENT = {"agent": str, "module": str, "steps": int, "joined": int, "left": int}


def table_of(run: Run, query: Query) -> Table:
    """Returns the episodes that match the query, each with a row for all of its agents."""
    names = InfoValue.objects.filter(run=run).order_by("name").values_list("name", flat=True)
    columns: dict[str, type] = {"episode": int, **_OF_EPISODE, "episode_return": float}
    if query.get("superseded"):
        columns["superseded"] = bool
    columns |= {"agent": str, "module": str, "return": float, **_OF_AGENT}
    columns |= {INFO + name: float for name in names.distinct()[:MAX_INFO_COLUMNS]}
    pages = Search(run, query).pages(query.get("sort", "number"), _BATCH)
    return Table(columns, (_rows(run, page) for page in pages))


def _rows(run: Run, episodes: list[Episode]) -> list[dict[str, Any]]:
    ids = [episode.pk for episode in episodes]
    jobs = {job.pk: job for job in run.jobs.all()}
    infos: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for part, name, value in InfoValue.objects.filter(episode__in=ids).values_list(
        "part", "name", "value"
    ):
        infos[part][INFO + name] = value
    parts = defaultdict(list)
    for agent in AgentEpisode.objects.filter(episode__in=ids):
        known = {name: value for name in _OF_AGENT if (value := getattr(agent, name)) is not None}
        parts[agent.episode_id].append(known | {"return": agent.total_return} | infos[agent.pk])
    rows = []
    for episode in episodes:
        shared = {name: getattr(episode, name) for name in _OF_EPISODE}
        shared |= {"episode": episode.pk, "episode_return": episode.total_return}
        job = jobs.get(episode.job_id) or episode.job
        shared["superseded"] = job.is_superseded_at(episode.iteration)
        rows += [shared | part for part in parts[episode.pk]]
    return rows
