"""What a job that only plays reserves of the GPUs that its run trained on."""

import pytest

from rlweb.checks import services as checks
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.cluster.services import beat
from rlweb.runs.models import Job
from tests.builders import spec, trained_run
from tests.policies.test_uses import ask

RUNNERS = {
    "num_env_runners": 1,
    "num_gpus_per_env_runner": 1,
    "custom_resources_per_env_runner": {"sim": 1},
}


@pytest.fixture(autouse=True)
def _two_gpus(two_cpus):
    beat(Heartbeat.Component.RAY, [Node("head", {"CPU": 4.0, "GPU": 2.0, "sim": 2.0})])


@pytest.mark.parametrize("what", ["evaluations", "recordings", "exports", "servers"])
def test_playing_a_checkpoint_reserves_the_simulators_resource_and_no_gpu(api, what):
    run = trained_run([1], spec(env_runners=RUNNERS, learners={"num_gpus_per_learner": 1}))
    job = Job.objects.get(pk=ask(api, run, what)["id"])
    assert [bundle["resources"] for bundle in job.bundles] == [{"sim": 1}]


def test_a_check_reserves_no_gpu(admin):
    job = checks.start(admin, spec(env_runners=RUNNERS)).job
    assert [bundle["resources"] for bundle in job.bundles] == [{"sim": 1}]


def test_evaluation_config_can_ask_for_the_gpu_of_a_simulator(api):
    asked = {"evaluation_config": {"num_gpus_per_env_runner": 0.5}}
    job = Job.objects.get(pk=ask(api, trained_run([1], spec(evaluation=asked)), "recordings")["id"])
    assert [bundle["resources"] for bundle in job.bundles] == [{"GPU": 0.5}]
