"""Gives stored runs the settings that they trained with, and imported ones their dates."""

import struct
import time
from datetime import UTC, datetime
from typing import Any

from django.db import migrations

from rlweb.runs import indexing
from trainer.conversion.dumps import RAYS_OWN_CODE
from trainer.spec.batches import PER_LEARNER
from trainer.spec.paths import values_of
from trainer.spec.sweeping import VARIANT

IN_A_FULL_DUMP = {
    "training.gamma",
    "env_runners.num_env_runners",
    "env_runners.num_envs_per_env_runner",
}
"""These were stored even at their defaults, so a spec with all of them is from a full dump."""
INFERRED = (
    "Settings at their defaults were not stored with it, so those that it lacks are taken to be "
    "at today's. Import its folder again to read them."
)


def values_of_a_dump(run: Any, values: Any, trials: Any) -> dict[str, Any]:
    """What a full dump gave and the spec lacks was at today's default, unless a note has it."""
    given = values_of(run.spec)
    if not given.keys() >= IN_A_FULL_DUMP:
        return indexing.with_both_batch_sizes(given)
    noted = values.filter(run=run, path__startswith=f"{indexing.PARAMS}.")
    lost = {path.rpartition(".")[2] for path in noted.values_list("path", flat=True)}
    inferred = {
        path: default
        for path, default in indexing.defaults(run.algorithm).items()
        if path != PER_LEARNER
        and path.rpartition(".")[2] not in lost
        and not path.startswith(("checkpoints.", "code.", "learner_queue.", "observations."))
    }
    for trial in trials.filter(run=run, run__origin="imported"):
        trial.notes = [*trial.notes, INFERRED]
        trial.save(update_fields=["notes"])
    return indexing.with_both_batch_sizes(inferred | given)


def index(apps: Any, _: Any) -> None:
    values = apps.get_model("runs", "SettingValue").objects
    trials = apps.get_model("imports", "ImportedTrial").objects
    params = values.filter(path__startswith=f"{indexing.PARAMS}.")
    params.filter(text__regex=RAYS_OWN_CODE).update(is_compared=False)
    for run in apps.get_model("runs", "Run").objects.only("spec", "origin", "algorithm").iterator():
        if run.origin == "launched":
            found = indexing.launched_values(run.spec)
        else:
            found = values_of_a_dump(run, values, trials)
        own = values.filter(run=run).exclude(path__startswith=f"{indexing.PARAMS}.")
        own.exclude(path=VARIANT).delete()
        values.bulk_create(values.model(run=run, **row) for row in indexing.rows_of(found))


def date(apps: Any, _: Any) -> None:
    chunks = apps.get_model("metrics", "Chunk").objects.order_by(
        "block__job", "block__last_iteration"
    )
    runs = apps.get_model("runs", "Run").objects.filter(origin="imported")

    def first(pk: int, name: str) -> float:
        chunk = chunks.filter(metric__run=pk, metric__name=name).first()
        return struct.unpack_from("<d", chunk.values)[0] if chunk else 0

    for pk in list(runs.values_list("pk", flat=True)):
        began = first(pk, "timestamp") - first(pk, "time_this_iter_s")
        if 0 < began < time.time():
            runs.filter(pk=pk).update(created_at=datetime.fromtimestamp(began, UTC))


class Migration(migrations.Migration):
    dependencies = (
        ("imports", "0003_trials_that_begin_alike"),
        ("metrics", "0003_number_stored_blocks"),
        ("runs", "0012_compared_settings"),
    )
    operations = (
        migrations.RunPython(index, migrations.RunPython.noop),
        migrations.RunPython(date, migrations.RunPython.noop),
    )
