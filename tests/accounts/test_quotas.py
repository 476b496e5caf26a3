"""Every kind of job counts against its project's limit."""

import pytest

from rlweb.accounts.models import Project
from rlweb.checks import services as checks
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.cluster.services import beat
from rlweb.policies import services as policies
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.services import actions as runs
from rlweb.scheduler.reconciler import reconcile
from rlweb.web.errors import InvalidInput
from tests.builders import checkpoint, iteration, report, spec, start
from tests.runs.fake_ray import Ray
from trainer.report import events

SMALL_JOBS = {
    "check": lambda user, saved: checks.start(user, spec(), saved.run.project).job,
    "evaluate": lambda user, saved: policies.play(
        user, saved, Job.Kind.EVALUATE, episodes=1, seed=0
    ),
    "replay": lambda user, saved: policies.play(user, saved, Job.Kind.REPLAY, episodes=1, seed=0),
    "export": policies.export,
    "serve": policies.serve,
}
ON_A_GPU = spec(evaluation={"evaluation_config": {"num_gpus_per_env_runner": 1}})


@pytest.fixture
def ray(db):
    nodes = [Node("head", {"CPU": 8.0, "GPU": 4.0})]
    beat(Heartbeat.Component.RAY, nodes)
    return Ray(nodes)


def states_after_a_pass(ray, *jobs):
    reconcile(ray)
    return [Job.objects.get(pk=job.pk).state for job in jobs]


@pytest.mark.parametrize("kind", SMALL_JOBS)
def test_a_small_job_waits_for_a_cpu_of_its_project_and_then_holds_it(admin, ray, kind):
    lab = Project.objects.create(name="lab", cpu_limit=1)
    first = runs.launch(admin, spec(), project=lab)[0]
    reconcile(ray)
    start(first)
    report(first, iteration(1), *checkpoint())
    second = runs.launch(admin, spec(), project=lab)[0]
    small = SMALL_JOBS[kind](admin, latest_checkpoint_of(first))
    elsewhere = checks.start(admin, spec()).job
    assert states_after_a_pass(ray, small, second.job, elsewhere) == [
        "queued",
        "queued",
        "starting",
    ]
    assert "limited to 1 CPU" in Job.objects.get(pk=small.pk).reason
    report(first, events.Ended(state="finished"), job=first.job)
    assert states_after_a_pass(ray, small, second.job) == ["starting", "queued"]


def test_checks_hold_no_more_gpus_than_their_project_may(admin, ray):
    lab = Project.objects.create(name="lab", gpu_limit=1)
    jobs = [checks.start(admin, ON_A_GPU, lab).job for _ in range(2)]
    assert states_after_a_pass(ray, *jobs) == ["starting", "queued"]


@pytest.mark.parametrize("limit", ["cpu_limit", "gpu_limit"])
def test_a_check_that_is_beyond_the_limit_is_refused(admin, ray, limit):
    with pytest.raises(InvalidInput, match="limited to 0"):
        checks.start(admin, ON_A_GPU, Project.objects.create(name="lab", **{limit: 0}))
