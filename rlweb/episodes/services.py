from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rlweb.episodes import totals
from rlweb.episodes.models import AgentEpisode, Episode, Game, InfoValue, Total
from rlweb.episodes.tally import Tally
from rlweb.runs.models import Job, Run
from rlweb.web.returns import storable
from trainer.report.events import Episodes
from trainer.spec.blocks.matchups import Referee

FIGURES = ("id", "number", "env_steps", "length")


def record(run: Run, job: Job, events: Sequence[Episodes]) -> None:
    records = [(event.iteration, summary) for event in events for summary in event.episodes]
    if not records:
        return
    episodes = Episode.objects.bulk_create(
        Episode(
            run_id=run.pk,
            job_id=job.pk,
            number=number,
            iteration=iteration,
            env_steps=summary.env_steps,
            length=summary.length,
            stored_return=storable(summary.total_return),
            evaluation=summary.evaluation,
            truncated=summary.truncated,
        )
        for number, (iteration, summary) in enumerate(records, start=run.episode_count + 1)
    )
    played = [
        (episode, summary.agents) for episode, (_, summary) in zip(episodes, records, strict=True)
    ]
    reported = [(episode.pk, part) for episode, parts in played for part in parts]
    stored = AgentEpisode.objects.bulk_create(
        AgentEpisode(
            run_id=run.pk,
            episode_id=pk,
            agent=part.agent,
            module=part.module,
            stored_return=storable(part.total_return),
            steps=part.steps,
            joined=part.joined,
            left=part.left,
        )
        for pk, part in reported
    )
    InfoValue.objects.bulk_create(
        InfoValue(run_id=run.pk, episode_id=pk, part_id=row.pk, name=name, value=value)
        for row, (pk, part) in zip(stored, reported, strict=True)
        for name, value in part.info.items()
    )
    judge_and_total(job, job.parsed_spec.referee, played)
    run.episode_count += len(episodes)
    run.save(update_fields=["episode_count"])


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
        games = referee.games(parts)
        games += [game.turned() for game in games if game.module != game.opponent]
        figures = {name: getattr(episode, name) for name in FIGURES}
        if episode.stored_return is not None:
            figures["return"] = episode.stored_return
        tallies[episode.iteration, episode.evaluation].count(figures, parts, games)
        rows += [
            game_model(run_id=job.run_id, episode_id=episode.pk, **game._asdict())
            for game in dict.fromkeys(games)
        ]
    game_model.objects.bulk_create(rows)
    totals.add(job.pk, tallies, total_model)
