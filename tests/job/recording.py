"""Records a data set as its job does, and reads one with no Ray Data."""

import io
from contextlib import contextmanager
from unittest import mock

import pyarrow.parquet
import torch
from ray.rllib.offline.offline_prelearner import OfflinePreLearner

from tests.job.continuing import content_of, delivered
from tests.settings_in_use.observing import in_one_process
from trainer.job.actors.data_set_recorder import DataSetRecorder
from trainer.report.calls import Assignment
from trainer.spec.building.datasets import DataSet


def recorded(spec, checkpoint, episodes=2, **options):
    """Returns the job's event, and its file's content."""
    options = {"name": "", "module": "default_policy", "seed": 0, "explore": True} | options
    given = {"seed": 0, "bundles": [], "strategy": "PACK", "datasets": {}}
    recorder = DataSetRecorder()
    recorder.setup(
        Assignment(kind="dataset", spec=spec, options=options | {"episodes": episodes}, **given)
    )
    recorder.load(delivered(recorder, checkpoint))
    all(map(recorder.record, range(options["seed"], options["seed"] + episodes)))
    sent = list(recorder.finish())
    return sent[-1], content_of(sent)


def rows_in(content):
    """In the order in which they were played."""
    rows = pyarrow.parquet.read_table(io.BytesIO(content)).to_pylist()
    return sorted(rows, key=lambda row: (row["episode"], row["t"]))


def as_data_set(event, path):
    told = event.model_dump(include={"observations", "actions", "packed"})
    return DataSet(str(path), dict.fromkeys(event.columns), told)


class _Rows:
    """Gives RLlib's own pre-learner a file's rows, and the learner the resulting batches."""

    def __init__(self, config):
        self.config, self.iter_batches_kwargs, self.batches = config, {}, []

    def sample(self, num_samples, **_):
        if not self.batches:
            prelearner = OfflinePreLearner(
                config=self.config, spaces=self.spaces["__env__"], module_spec=self.module_spec
            )
            for rows in pyarrow.parquet.ParquetFile(self.config.input_).iter_batches(num_samples):
                columns = {name: rows[name].to_numpy(False) for name in rows.column_names}
                batch = prelearner(columns)
                self.batches.append({name: torch.tensor(batch[name]) for name in batch})
        return [self]

    def iter_torch_batches(self, **_):
        return self.batches


@contextmanager
def without_ray_data():
    with in_one_process(), mock.patch("ray.rllib.offline.offline_data.OfflineData", _Rows):
        yield
