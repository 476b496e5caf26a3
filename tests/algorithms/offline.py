"""What the tests of CQL and of IQL share."""

import json
from dataclasses import asdict

from tests.installation import preset, with_own_ray
from tests.job.continuing import loaded
from tests.job.playing import ONE_EPISODE, assigned
from trainer.spec.building.datasets import UPDATES
from trainer.spec.fields.catalog import MODEL
from trainer.spec.paths import spec_from
from trainer.spec.validation.checking import check


def small(algorithm, *changes):
    values = {
        "algorithm": algorithm,
        "environment.env": "Pendulum-v1",
        "offline_data.input_": "pendulum",
        UPDATES: 3,
        "training.train_batch_size_per_learner": 16,
        "reporting.min_train_timesteps_per_iteration": 0,
        f"{MODEL}.fcnet_hiddens": [4],
        f"{MODEL}.fusionnet_hiddens": [4],
    }
    for change in changes:
        values |= change
    return spec_from(values)


def on_ray(specs, datasets, folder):
    request = {"specs": specs, "datasets": {name: asdict(data) for name, data in datasets.items()}}
    (folder / "request.json").write_text(json.dumps(request))
    return with_own_ray(["-m", "tests.algorithms.learning"], folder / "request.json")


def check_that_the_preset_learns(slug, datasets, folder):
    """It trains on Ray Data, and its checkpoint then plays. Random actions return about -1,200."""
    spec = check(preset(slug, seed=0), datasets).valid_spec().to_data()
    (found,) = on_ray([spec], datasets, folder)
    assert found["return_mean"] >= -300
    checkpoint = (folder / "0.zip").read_bytes()
    player = loaded(assigned(spec, kind="evaluate", options=ONE_EPISODE), checkpoint)
    returns = [player.evaluate(seed, explore=False).episode.total_return for seed in range(20)]
    assert sum(returns) / len(returns) > -600
