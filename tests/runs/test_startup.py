"""Whatever keeps a job from starting is said within 30 s, and ends after a stated time."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from rlweb.cluster.client import RayUnavailable, Submission
from rlweb.cluster.placement import Holding, Node
from rlweb.runs.models import Job, Run
from rlweb.runs.services import actions
from rlweb.scheduler import ray_records
from rlweb.scheduler.reconciler import reconcile
from rlweb.stack import backups
from tests.builders import report
from tests.runs.fake_ray import connect, states
from tests.trash.removing import remove_deleted_runs
from trainer.report import events


def after(ray, **time):
    """Returns the first run, once that time has passed and the reconciler has looked."""
    reconcile(ray)
    passed = timedelta(**time)
    Job.objects.update(
        submitted_at=F("submitted_at") - passed, stage_since=F("stage_since") - passed
    )
    reconcile(ray)
    reconcile(ray)
    return Run.objects.earliest("pk")


def refused(run, ray):
    def refuse(*_):
        raise RayUnavailable("Ray answered 500: No available agent")

    ray.jobs.clear()
    ray.submit = refuse


def pending(run, ray):
    ray.jobs[run.job.submission_id] = Submission("PENDING", "Job has not started yet.")


def with_no_log(run, ray):
    def fail(*_, **__):
        raise RayUnavailable("Ray answered 500")

    pending(run, ray)
    ray.log_tail = fail


def not_calling(run, ray):
    ray.log = "Importing the site's hooks"


def not_connecting(run, ray):
    run.jobs.update(token_digest="called")
    ray.log = "Failed to connect to GCS"


def not_placed(run, ray):
    connect(run, ray)
    ray.log = "Its scheduler says NO_RESOURCES."


def building(run, ray):
    connect(run, ray, placed_on=["head", "head"])
    ray.log = "Waiting for the simulator"


@pytest.mark.parametrize(
    ("hindrance", "waits_on", "words", "minutes"),
    [
        (refused, "Ray has not taken the job", "No available agent", 2),
        (pending, "Ray to start the job", "Job has not started yet.", 5),
        (with_no_log, "Ray to start the job", "Job has not started yet.", 5),
        (not_calling, "the job to call rlweb", "Importing the site's hooks", 6),
        (not_connecting, "connect to Ray", "Failed to connect to GCS", 5),
        (not_placed, "place the bundles", "NO_RESOURCES", 5),
        (building, "Building the environment", "Waiting for the simulator", 60),
    ],
)
def test_a_job_that_cannot_start_says_why_and_is_retried_in_time(
    launch, ray, signed_in, hindrance, waits_on, words, minutes
):
    run = launch(cpus=2)
    reconcile(ray)
    hindrance(run, ray)
    reason = after(ray, seconds=25).reason
    assert [part in reason for part in (waits_on, words, f"{minutes} minutes")] == [True] * 3, (
        reason
    )
    assert waits_on in signed_in.get(f"/runs/{run.pk}").text
    assert len(after(ray, minutes=minutes - 1).training_jobs) == 1
    first, retry = after(ray, minutes=1).training_jobs
    assert (first.state, words in first.reason, retry.retry) == ("failed", True, 1)
    assert (first.submission_id in ray.stopped) == (hindrance is not refused)


def test_any_error_in_submitting_is_named_and_has_the_same_limit(launch, ray):
    def fail(*_):
        raise PermissionError("code/ab")

    run, ray.submit = launch(), fail
    with pytest.raises(PermissionError):
        reconcile(ray)
    job = Job.objects.get(run=run)
    assert ("code/ab" in job.reason, job.stage) == (True, "submitting")


@pytest.mark.parametrize("placed_on", [(), ("head", "worker")])
def test_a_job_whose_node_goes_as_it_starts_is_queued_and_spends_no_retry(launch, ray, placed_on):
    run = launch(cpus=2)
    ray.alive = [Node("head", {"CPU": 1.0}), Node("worker", {"CPU": 1.0})]
    reconcile(ray)
    connect(run, ray, placed_on)
    reconcile(ray)
    ray.alive, ray.held = ray.alive[:1], []
    first, second = after(ray, days=1).training_jobs
    assert (second.state, second.retry, ray.stopped) == ("queued", 0, [first.submission_id])
    assert "Waiting for nodes" in second.reason


def test_a_job_for_which_no_autoscaler_adds_nodes_is_retried_in_time(launch, ray, settings):
    settings.RAY_AUTOSCALES = True
    run, ray.alive = launch(cpus=2), [Node("head", {"CPU": 1.0})]
    reconcile(ray)
    connect(run, ray)
    reason = after(ray, seconds=25).reason
    assert ("CPU: needs 2, has 1" in reason, "30 minutes" in reason) == (True, True)
    assert [job.retry for job in after(ray, minutes=30).training_jobs] == [0, 1]


def test_a_job_that_waits_for_other_work_is_never_given_up(launch, ray):
    run = launch(cpus=2)
    reconcile(ray)
    connect(run, ray)
    ray.held = [Holding("02", "Actor", "head", {"CPU": 1})]
    after(ray, seconds=25)
    run = after(ray, days=3)
    assert (len(run.training_jobs), "In use by Ray job 02" in run.reason) == (1, True)


def test_a_job_that_is_out_of_reach_is_not_taken_to_be_still_building(launch, ray):
    run = launch(cpus=2)
    reconcile(ray)
    building(run, ray)
    run.jobs.update(heard_at=timezone.now() - timedelta(hours=2))
    assert len(after(ray, hours=2).training_jobs) == 1


def test_a_starting_job_says_that_ray_does_not_answer(launch, ray):
    launch()
    reconcile(ray)
    ray.alive = None
    assert "Ray does not answer" in after(ray, seconds=2).reason


def test_a_job_that_ray_never_starts_stops_at_once(admin, launch, ray):
    run = launch()
    reconcile(ray)
    pending(run, ray)
    ray.stop = lambda submission_id: None  # As Ray does, while the job has no supervisor.
    actions.stop(run, admin)
    reconcile(ray)
    assert states() == ["stopped"]


def test_a_job_that_ray_cannot_end_is_stopped_all_the_same(admin, launch, ray):
    run = launch()
    reconcile(ray)
    ray.stop = lambda submission_id: None
    actions.stop(connect(run, ray), admin, force=True)
    reconcile(ray)
    assert states() == ["stopping"]
    run.jobs.update(kill_at=timezone.now() - timedelta(seconds=61))
    reconcile(ray)
    assert states() == ["stopped"]


def test_rays_records_of_ended_jobs_are_removed_and_no_other(admin, launch, ray):
    ray.alive = [Node("head", {"CPU": 5.0})]
    old, deleted, lingering, recent, live = (launch() for _ in range(5))
    reconcile(ray)
    ray.jobs["someone else's"] = Submission("SUCCEEDED", "")
    kept = {"someone else's", recent.job.submission_id, live.job.submission_id}
    for run in (old, deleted, lingering, recent):
        report(run, events.Ended(state="finished"))
        if run != lingering:
            ray.jobs[run.job.submission_id] = Submission("SUCCEEDED", "")
    Job.objects.filter(run__in=[old, lingering]).update(ended_at=F("ended_at") - timedelta(hours=1))
    actions.delete(deleted, admin)
    remove_deleted_runs()
    ray_records.clear(ray)
    ray_records.clear(ray)
    assert (set(ray.jobs), ray.stopped) == (kept, [lingering.job.submission_id])


def test_a_restored_backup_leaves_the_originals_jobs_alone(launch, ray):
    launch()
    reconcile(ray)
    backups._disown_live_jobs()
    Job.objects.update(ended_at=F("ended_at") - timedelta(hours=1))
    ray_records.clear(ray)
    assert (len(ray.jobs), ray.stopped) == (1, [])
