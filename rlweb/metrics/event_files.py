"""Writes a run as TensorBoard's event file, within a zip that unpacks to a folder for the run."""

import zipfile
from collections.abc import Iterator
from typing import Any

from django.utils.text import slugify

from rlweb.metrics.export import table_of
from rlweb.runs.models import Run
from rlweb.web.zips import Pipe
from trainer.spec.fields.field_overrides import SEED

FORMAT = "tensorboard"
NO_SUPERSEDED = "An event file cannot mark superseded points. Choose another format."
_AXES = ("env_steps", "wall_time")
"""These are an event's step and its time, and no scalars."""


def _name_of(run: Run) -> str:
    return slugify(f"run {run.pk} {run.name}")


def zip_of(run: Run) -> Iterator[bytes]:
    from tensorboard.summary.writer.record_writer import RecordWriter

    pipe = Pipe()
    path = f"{_name_of(run)}/events.out.tfevents.{int(run.created_at.timestamp())}.rlweb"
    with (
        zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(path, "w", force_zip64=True) as file,
    ):
        writer = RecordWriter(file)
        for event in _events_of(run):
            writer.write(event.SerializeToString())
            if ready := pipe.take():
                yield ready
    yield pipe.take()


def _events_of(run: Run) -> Iterator[Any]:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb

    began = run.created_at.timestamp()
    yield Event(wall_time=began, file_version="brain.Event:2")
    yield Event(wall_time=began, summary=hparams_pb(_settings_of(run), _name_of(run), began))
    for rows in table_of(run).batches:
        for row in rows:
            event = Event(wall_time=began + row["wall_time"], step=row["env_steps"])
            for name, value in row.items():
                if name not in _AXES:
                    event.summary.value.add(tag=name, simple_value=value)
            yield event


def _settings_of(run: Run) -> dict[str, float | str]:
    rows = run.setting_values.filter(is_compared=True).values_list("path", "number", "text")
    settings = {path: text if number is None else number for path, number, text in rows}
    settings.pop(SEED, None)
    seed = run.seed if run.has_seed else run.parsed_spec.get(SEED)
    own = {"algorithm": run.algorithm, "env": run.env}
    return settings | own | ({"seed": seed} if isinstance(seed, int) else {})
