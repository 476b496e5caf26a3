"""Copies a trial's checkpoints into the store, untrusted."""

import tempfile
from pathlib import Path

from django.conf import settings

from rlweb.artifacts.store import store
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.services import files
from rlweb.web.rest import finite
from trainer.conversion.trials import Trial
from trainer.report import foreign

MOST = 10


def copy_latest(run: Run, trial: Trial, known: list[str]) -> None:
    """Copies the latest checkpoints of the new API stack, but for the folders in `known`."""
    folders = [(name, trial.folder / name) for name in trial.checkpoints]
    loadable = [(name, folder) for name, folder in folders if foreign.is_new_api_stack(folder)]
    new = {
        foreign.iteration_of(folder): folder
        for name, folder in loadable[-MOST:]
        if name not in known
    }
    if not new:
        return
    results = {result.iteration: result for result in trial.iterations() if result.iteration in new}
    for number, result in sorted(results.items()):
        jobs = run.jobs.filter(kind=Job.Kind.TRAIN).order_by("pk")
        job = next(job for job in jobs if not job.is_superseded_at(number))
        key = files.key_of(job, f"checkpoint-{number:06d}.zip")
        if job.checkpoints.filter(iteration=number).exists():
            continue  # A file that has been trusted must not change.
        size = _pack_and_store(new[number], key)
        mean = finite(result.metrics.get("return_mean"))
        Checkpoint.objects.create(
            job=job,
            iteration=number,
            env_steps=result.env_steps,
            return_mean=mean,
            progress=result.model_dump(exclude={"kind", "metrics"}) | {"return_mean": mean},
            path=key,
            size=size,
            is_trusted=False,
        )


def _pack_and_store(folder: foreign.Entry, key: str) -> int:
    """Returns the size of the zip. It is made in the data folder, since /tmp may be in memory."""
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as drafts:
        archive = foreign.pack(folder, Path(drafts, "checkpoint.zip"))
        with archive.open("rb") as file:
            store().put(key, file)
        return archive.stat().st_size
