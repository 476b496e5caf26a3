"""Works out the games and totals of the episodes that are already stored."""

import math
from itertools import islice
from types import SimpleNamespace
from typing import Any

from django.db import migrations

from rlweb.episodes.services import judge_and_total
from trainer.spec.model import Spec


def _part(stored: Any) -> SimpleNamespace:
    paid = math.nan if stored.stored_return is None else stored.stored_return
    named = {name: getattr(stored, name) for name in ("agent", "module", "steps")}
    return SimpleNamespace(**named, total_return=paid, info={})


def total(apps: Any, _: Any) -> None:
    models = (apps.get_model("episodes", "Game"), apps.get_model("episodes", "Total"))
    for job in apps.get_model("runs", "Job").objects.filter(kind="train"):
        episodes = job.episodes.order_by("number").prefetch_related("agents").iterator(2000)
        while some := list(islice(episodes, 2000)):
            played = [(each, list(map(_part, each.agents.all()))) for each in some]
            judge_and_total(job, Spec(job.spec).referee, played, models)


class Migration(migrations.Migration):
    dependencies = [("episodes", "0002_who_played_whom")]
    operations = [migrations.RunPython(total, migrations.RunPython.noop)]
