"""Ray counts an Apple GPU as a GPU, and RLlib takes every GPU for CUDA."""

from importlib.metadata import version

import pytest
from ray.util import accelerators

from rlweb.cluster.client import RayClient
from rlweb.runs.selectors import planning
from tests.builders import spec

ON_A_GPU = spec(learners={"num_gpus_per_learner": 1})
APPLE = [getattr(accelerators, name) for name in dir(accelerators) if name.startswith("APPLE_")]


def plan_on(chip, data, monkeypatch):
    """The node is as Ray's state API lists one, since no test can have such a machine."""
    resources = {"CPU": 8.0, "GPU": 1.0, f"accelerator_type:{chip}": 1.0}
    node = {"node_id": "a", "node_name": "", "is_head_node": True, "resources_total": resources}
    reply = {"ray_version": version("ray"), "data": {"result": {"result": [node]}}}
    monkeypatch.setattr(RayClient, "_call", lambda *_, **__: reply)
    return planning.plan(data, nodes=RayClient("", "").nodes())


@pytest.mark.django_db
@pytest.mark.parametrize("chip", [*APPLE, "M4-Pro"])
def test_a_run_that_asks_for_an_apple_gpu_is_refused_by_name(chip, monkeypatch):
    plan = plan_on(chip, ON_A_GPU, monkeypatch)
    assert (plan.fits, "RLlib cannot use the Apple GPU" in plan.explanation) == (False, True)
    assert plan.fix == {"learners.num_gpus_per_learner": 0}
    assert plan_on(chip, spec(), monkeypatch).fits


@pytest.mark.django_db
@pytest.mark.parametrize("chip", ["A100", "M60", "MXC500"])
def test_another_gpu_fits(chip, monkeypatch):
    assert plan_on(chip, ON_A_GPU, monkeypatch).fits
