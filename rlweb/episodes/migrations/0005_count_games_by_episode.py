"""Gives the stored totals each matchup's episodes, and the sums that its interval needs."""

import math
from itertools import islice
from types import SimpleNamespace
from typing import Any

from django.db import migrations
from django.db.models import Count

from rlweb.episodes.services import judge_and_total
from trainer.spec.model import Spec

BATCH = 500


def _parts_of(episode: Any) -> list[SimpleNamespace]:
    infos: dict[int, dict[str, float]] = {}
    for number in episode.infos.all():
        infos.setdefault(number.part_id, {})[number.name] = number.value
    return [
        SimpleNamespace(
            agent=part.agent,
            module=part.module,
            steps=part.steps,
            total_return=math.nan if part.stored_return is None else part.stored_return,
            info=infos.get(part.pk, {}),
        )
        for part in episode.agents.all()
    ]


def _may_have_several_games(job: Any, game_model: Any) -> bool:
    """Tells whether teams met in the job, and some episode had more than two agents."""
    if not game_model.objects.filter(run=job.run_id, episode__job=job).exists():
        return False
    return job.episodes.annotate(size=Count("agents")).filter(size__gt=2).exists()


def _total_again(job: Any, game_model: Any, total_model: Any) -> None:
    job.totals.all().delete()
    game_model.objects.filter(run=job.run_id, episode__job=job).delete()
    referee = Spec(job.spec).referee
    episodes = job.episodes.order_by("number").prefetch_related("agents", "infos").iterator(BATCH)
    while some := list(islice(episodes, BATCH)):
        played = [(episode, _parts_of(episode)) for episode in some]
        judge_and_total(job, referee, played, (game_model, total_model))


def _with_one_game_per_episode(old: list[Any]) -> dict[str, Any]:
    episodes, ranges, seats, modules, games, *groups = old
    for *_, sums in games:
        count, wins = sum(sums), sums[0]
        sums += [count, count, wins, wins]
    keyed = {"seats": seats, "modules": modules, "games": games, "folds": []}
    return {"episodes": episodes, "ranges": ranges, "groups": groups, **keyed}


def upgrade(apps: Any, _: Any) -> None:
    game_model, total_model = (apps.get_model("episodes", name) for name in ("Game", "Total"))
    for job in apps.get_model("runs", "Job").objects.filter(kind="train"):
        first = job.totals.first()
        if first is None or isinstance(first.tally, dict):  # Migration 0003 has just written it.
            continue
        if _may_have_several_games(job, game_model):
            _total_again(job, game_model, total_model)
            continue
        for pk in list(job.totals.values_list("pk", flat=True)):
            total = total_model.objects.filter(pk=pk)
            total.update(tally=_with_one_game_per_episode(total.get().tally))


class Migration(migrations.Migration):
    dependencies = [("episodes", "0004_index_agents")]
    operations = [migrations.RunPython(upgrade, migrations.RunPython.noop)]
