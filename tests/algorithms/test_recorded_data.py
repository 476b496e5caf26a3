"""Each offline algorithm reads a recorded data set through Ray Data, and carries on from it."""

import io
import math

import pyarrow.parquet
import pytest

from tests.algorithms.offline import on_ray, small
from tests.job.recording import as_data_set
from tests.job.test_recording import record
from trainer.spec.validation.checking import check

pytestmark = [pytest.mark.full, pytest.mark.ray]

ONE_ITERATION = {
    "offline_data.map_batches_kwargs.concurrency": 1,
    "offline_data.map_batches_kwargs.num_cpus": 0,
    "offline_data.materialize_mapped_data": True,
    "stop.iterations": 1,
}


def test_each_trains_and_one_resumes(few_steps, train, tmp_path):
    cards = {"environment.env": "Blackjack-v1"}
    event, content = record(cards | {"environment.env_config": None}, episodes=40)
    # Three whole batches. Ray Data keeps no order, so a short last one might come among the first.
    rows = pyarrow.parquet.read_table(io.BytesIO(content))[:48]
    pyarrow.parquet.write_table(rows, path := tmp_path / "cards.parquet")
    datasets = few_steps | {"cards": as_data_set(event, path)}
    specs = [
        small("CQL", ONE_ITERATION),
        small("IQL", ONE_ITERATION),
        small("MARWIL", ONE_ITERATION),
        small("BC", ONE_ITERATION, cards, {"offline_data.input_": "cards"}),
    ]
    (tmp_path / "0.zip").write_bytes(train(small("CQL")).checkpoint)
    checked = [check(spec, datasets).valid_spec().to_data() for spec in specs]
    outcomes = on_ray(checked, datasets, tmp_path)
    for found in outcomes:
        assert math.isfinite(found["learners/default_policy/total_loss"])
        assert found["at_last"]["weights"] != found["at_first"]["weights"]
    assert [found["env_steps"] for found in outcomes] == [3 * 48, 48, 48, 48]
