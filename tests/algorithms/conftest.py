import json

import pytest

from tests.algorithms.learning import learnt
from tests.installation import preset
from tests.job.recording import as_data_set, recorded, without_ray_data
from tests.settings_in_use.cases import small
from tests.settings_in_use.observing import in_one_process, observe
from trainer.spec.validation.checking import check


def _data_set(folder, spec, checkpoint, episodes):
    event, content = recorded(spec, checkpoint, episodes)
    (path := folder / "pendulum.parquet").write_bytes(content)
    return {"pendulum": as_data_set(event, path)}


@pytest.fixture(scope="package")
def few_steps(tmp_path_factory):
    """The data set `pendulum`, as 48 steps of a policy that has learnt nothing."""
    spec = check(small("PPO")).valid_spec().to_data()
    with in_one_process():
        checkpoint = observe(spec, iterations=1).checkpoint
        return _data_set(tmp_path_factory.mktemp("few"), spec, checkpoint, 8)


@pytest.fixture(scope="package")
def skilled_steps(tmp_path_factory):
    """The data set `pendulum`, as the offline presets say to record it."""
    spec = check(preset("sac-pendulum", seed=0)).valid_spec().to_data()
    with in_one_process():
        return _data_set(tmp_path_factory.mktemp("skilled"), spec, learnt(spec)[1], 50)


@pytest.fixture(scope="package")
def train(few_steps):
    """Trains a spec with no Ray, from the checkpoint of another if given. Each is trained once."""
    outcomes = {}

    def trained(data, parent=None):
        key = json.dumps([data, parent], sort_keys=True)
        if key not in outcomes:
            checkpoint = parent and trained(parent).checkpoint
            spec = check(data, few_steps).valid_spec().to_data()
            with without_ray_data():
                outcomes[key] = observe(spec, checkpoint, datasets=few_steps)
        return outcomes[key]

    return trained
