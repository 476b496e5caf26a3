from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rlweb.episodes import totals
from rlweb.episodes.models import AgentEpisode, Episode, Game, InfoValue, Total
from rlweb.episodes.tally import Tally
from rlweb.runs.models import Job, Run
from rlweb.web import plain_sql
from rlweb.web.returns import storable
from trainer.report.events import AgentRecord, Episodes
from trainer.spec.blocks.matchups import Referee
from trainer.spec.model import Spec

FIGURES = ("id", "number", "env_steps", "length")
_AGENT = ("run", "episode", "agent", "module", "stored_return", "steps", "joined", "left")
_INFO = ("run", "episode", "part", "name", "value")


class _Stored(NamedTuple):
    """An Episode's row. Making a model's instance would cost more than storing it."""

    id: int
    run: int
    job: int
    number: int
    iteration: int
    env_steps: int
    length: int
    stored_return: float | None
    evaluation: bool
    truncated: bool


def record(run: Run, job: Job, events: Sequence[Episodes]) -> None:
    records = [(event.iteration, summary) for event in events for summary in event.episodes]
    if not records:
        return
    run_id, job_id = run.pk, job.pk
    rows = [
        (
            *(run_id, job_id, number, iteration, summary.env_steps, summary.length),
            *(storable(summary.total_return), summary.evaluation, summary.truncated),
        )
        for number, (iteration, summary) in enumerate(records, start=run.episode_count + 1)
    ]
    ids = plain_sql.insert(Episode, _Stored._fields[1:], rows)
    played = [
        (_Stored(pk, *row), summary.agents)
        for pk, row, (_, summary) in zip(ids, rows, records, strict=True)
    ]
    _record_agents(run_id, [(episode.id, part) for episode, parts in played for part in parts])
    judge_and_total(job, Spec(job.spec).referee, played)
    run.episode_count += len(rows)
    plain_sql.update(run, ("episode_count",))


def _record_agents(run_id: int, parts: Sequence[tuple[int, AgentRecord]]) -> None:
    """Stores agents' parts, each of which comes with the id of its episode."""
    rows = [
        (
            *(run_id, episode_id, part.agent, part.module),
            *(storable(part.total_return), part.steps, part.joined, part.left),
        )
        for episode_id, part in parts
    ]
    ids = plain_sql.insert(AgentEpisode, _AGENT, rows)
    infos = [
        (run_id, episode_id, part_id, name, value)
        for part_id, (episode_id, part) in zip(ids, parts, strict=True)
        for name, value in part.info.items()
    ]
    plain_sql.insert(InfoValue, _INFO, infos)


def judge_and_total(
    job: Any,
    referee: Referee,
    played: Iterable[tuple[Any, Sequence[Any]]],
    models: tuple[Any, Any] = (Game, Total),
) -> None:
    """Stores the games in a job's stored episodes, and adds the episodes to its totals.

    `played` has each episode with its agents. `models` is for a migration.
    """
    game_model, total_model = models
    tallies: defaultdict[tuple[int, bool], Tally] = defaultdict(Tally)
    rows = []
    for episode, parts in played:
        games = referee.games(parts) if len(parts) > 1 else []
        games += [game.turned() for game in games if game.module != game.opponent]
        figures = {name: getattr(episode, name) for name in FIGURES}
        if episode.stored_return is not None:
            figures["return"] = episode.stored_return
        tallies[episode.iteration, episode.evaluation].count(figures, parts, games)
        rows += [(job.run_id, episode.id, *game) for game in dict.fromkeys(games)]
    plain_sql.insert(game_model, ("run", "episode", "module", "opponent", "outcome"), rows)
    totals.add(job.pk, tallies, total_model)
