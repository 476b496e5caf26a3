from datetime import timedelta

import pytest
from django.utils import timezone

from rlweb.accounts.models import Project
from rlweb.accounts.services import first_administrator
from rlweb.cluster.client import RayUnavailable, Submission
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Holding, Node
from rlweb.ingest import services as ingest
from rlweb.runs.models import Job, Lease, Run
from rlweb.runs.selectors import planning
from rlweb.runs.services import actions
from rlweb.scheduler import retries
from rlweb.scheduler.reconciler import reconcile
from rlweb.sweeps import services as sweeps
from rlweb.web.errors import Conflict, InvalidInput
from tests.builders import STARTED, checkpoint, iteration, report, spec
from tests.runs.fake_ray import connect, states
from trainer.report import calls, events
from trainer.report.shipper import UNCLAIMED


def test_a_run_that_can_never_fit_is_refused_with_the_shortfall(launch):
    with pytest.raises(InvalidInput, match="CPU: needs 3, has 2"):
        launch(cpus=3)
    assert states() == []


def test_runs_start_in_order_and_a_small_one_never_jumps_the_queue(launch, ray):
    first, large, small = launch(), launch(cpus=2), launch()
    reconcile(ray)
    assert states() == ["starting", "queued", "queued"]
    assert "CPU: needs 2, has 1" in Run.objects.get(pk=large.pk).reason
    assert "1 run is ahead" in Run.objects.get(pk=small.pk).reason
    report(first, events.Ended(state="finished"))
    reconcile(ray)
    assert states() == ["finished", "starting", "queued"]


@pytest.mark.parametrize(("age_in_years", "bundles"), [(0, 1), (40, 2)])
def test_bundles_are_computed_again_only_for_a_run_from_before_an_upgrade(
    launch, ray, age_in_years, bundles
):
    job = launch(cpus=2).job
    Job.objects.update(bundles=job.bundles[:1])
    Run.objects.update(created_at=timezone.now() - timedelta(days=365 * age_in_years))
    reconcile(ray)
    assert len(Job.objects.get().bundles) == bundles


def test_a_repeated_pass_submits_nothing_twice(launch, ray):
    launch()
    reconcile(ray)
    reconcile(ray)
    assert len(ray.submitted) == 1


def test_only_the_holder_of_the_lease_acts(launch, ray):
    launch()
    Lease.objects.create(name="reconcile", expires_at=timezone.now() + timedelta(minutes=1))
    reconcile(ray)
    assert states() == ["queued"]
    Lease.objects.update(expires_at=timezone.now())
    reconcile(ray)
    assert states() == ["starting"]


def test_runs_wait_for_ray_and_say_so(launch, ray):
    run, ray.alive = launch(), None
    reconcile(ray)
    run.refresh_from_db()
    assert (run.state, run.reason) == ("queued", "Waiting for Ray. Ray does not answer.")


def die(run, ray, message="exit code -9\nmore", *, has_called=True):
    if has_called:
        connect(run, ray)
    ray.jobs[run.job.submission_id] = Submission("FAILED", message)
    reconcile(ray)
    run.refresh_from_db()


def test_a_job_that_dies_is_retried_from_its_last_checkpoint_a_set_number_of_times(admin, ray):
    run, _ = actions.launch(admin, spec(top={"checkpoints": {"retries": 2}}))
    reconcile(ray)
    die(run, ray)
    report(run, STARTED, iteration(1), *checkpoint(), iteration(2))
    die(run, ray)
    assert (run.state, [job.start_iteration for job in run.training_jobs]) == (
        "starting",
        [None, None, 1],
    )
    die(run, ray)
    assert (run.state, len(ray.submitted)) == ("failed", 3)
    assert run.reason.endswith("exit code -9. It had been retried 2 times.")


def test_a_ray_that_cannot_start_jobs_is_given_a_moment_before_the_retry(launch, ray):
    run = launch()
    reconcile(ray)
    die(run, ray, "Job supervisor actor died", has_called=False)
    assert (run.state, len(ray.submitted)) == ("queued", 1)
    run.jobs.filter(state="failed").update(ended_at=timezone.now() - timedelta(seconds=16))
    reconcile(ray)
    assert (states(), len(ray.submitted)) == (["starting"], 2)


def test_a_job_that_dies_after_its_last_checkpoint_has_finished(admin, ray):
    run, _ = actions.launch(admin, spec(top={"stop": {"iterations": 1}}))
    reconcile(ray)
    die(report(run, STARTED, iteration(1), *checkpoint()), ray)
    assert (run.state, run.reason, len(ray.submitted)) == ("finished", "Reached iteration 1.", 1)


def test_an_error_in_the_config_or_the_code_is_not_retried(launch, ray):
    run = launch()
    reconcile(ray)
    die(report(run, events.Ended(state="failed", reason="KeyError")), ray)
    assert (run.state, run.reason, len(ray.submitted)) == ("failed", "KeyError", 1)


def test_a_job_with_no_way_back_says_so_and_is_not_retried(launch, ray):
    run = launch()
    reconcile(ray)
    reconcile(ray)
    earlier = timezone.now() - timedelta(seconds=25)
    run.jobs.update(submitted_at=earlier, stage_since=earlier)
    reconcile(ray)
    assert "cannot reach rlweb at" in Run.objects.get().reason
    die(run, ray, f"exit code 1\n{UNCLAIMED}No answer.", has_called=False)
    assert (run.state, len(ray.submitted)) == ("failed", 1)
    assert "Set RLWEB_URL" in run.reason


def test_a_job_out_of_reach_is_not_replaced_until_a_day_has_passed(launch, ray):
    run = launch()
    reconcile(ray)
    ray.alive = None
    reconcile(ray)
    assert [job.state for job in run.training_jobs] == ["starting"]
    Heartbeat.objects.update(down_since=timezone.now() - timedelta(days=2))
    reconcile(ray)
    assert [job.state for job in run.training_jobs] == ["failed", "queued"]
    late = calls.Batch(first=1, events=[iteration(1)])
    with pytest.raises(Conflict, match="another has taken its place"):
        ingest.store_batch(run.training_jobs[0], late)


def test_a_run_that_is_stopped_during_a_shutdown_stays_stopped(launch, ray):
    paused, stopped = launch(), launch()
    reconcile(ray)
    retries.pause_all()
    actions.stop(stopped, first_administrator())
    for run in (paused, stopped):
        report(run, events.Ended(state="stopped"))
    assert states() == ["queued", "stopped"]


def test_runs_wait_for_a_node_that_is_away_say_so_and_let_others_pass(launch, ray):
    retried, queued, small = launch(cpus=2), launch(cpus=2), launch()
    reconcile(ray)
    whole, ray.alive = ray.alive, [Node("head", {"CPU": 1.0})]
    die(retried, ray)
    assert states() == ["queued", "queued", "starting"]
    for run in Run.objects.filter(pk__in=[retried.pk, queued.pk]):
        assert "Waiting for nodes" in run.reason
        assert "CPU: needs 2, has 1" in run.reason
    report(small, events.Ended(state="finished"))
    ray.alive = whole
    reconcile(ray)
    assert states() == ["starting", "queued", "finished"]


def test_a_bundle_that_lost_its_node_has_the_first_claim_on_the_next(launch, ray):
    ray.alive = [Node("head", {"CPU": 1.0}), Node("worker", {"CPU": 1.0})]
    spread, _ = launch(cpus=2), launch()
    reconcile(ray)
    report(connect(spread, ray), STARTED)
    ray.alive = [Node("head", {"CPU": 1.0}), Node("replacement", {"CPU": 1.0})]
    reconcile(ray)
    assert states() == ["running", "queued"]
    assert "A node that held some of its bundles has gone" in Run.objects.get(pk=spread.pk).reason
    connect(spread, ray, placed_on=["head", "replacement"])
    reconcile(ray)
    assert Job.objects.values_list("nodes", "reason").get(run=spread) == (
        ["head", "replacement"],
        "",
    )


def test_a_job_that_cannot_be_followed_fails_the_pass_and_holds_up_no_other(launch, ray):
    broken = launch()
    reconcile(ray)
    ray.jobs[broken.job.submission_id] = Submission("FAILED", None)
    launch()
    with pytest.RaisesGroup(AttributeError):
        reconcile(ray)
    assert states() == ["starting", "starting"]


def test_a_ray_that_answers_only_in_part_is_not_healthy(launch, ray, client):
    def fail():
        raise RayUnavailable("Ray answered 500")

    launch()
    ray.holdings = fail
    Heartbeat.objects.update(seen_at=None)
    reconcile(ray)
    assert (client.get("/healthz").status_code, states()) == (503, ["queued"])


def test_a_plan_does_not_wait_for_a_run_that_others_pass(launch, ray):
    launch(cpus=2)
    ray.alive = [Node("head", {"CPU": 1.0})]
    reconcile(ray)
    assert planning.plan(spec()).summary == "Fits now."


def test_a_projects_limit_takes_no_query_for_each_queued_run(
    launch, ray, django_assert_max_num_queries
):
    for _ in range(60):
        launch()
    Project.objects.update(cpu_limit=8)
    reconcile(ray)
    reconcile(ray)
    with django_assert_max_num_queries(50):
        reconcile(ray)


def test_a_queued_run_stops_at_once_and_is_never_submitted(launch, ray):
    actions.stop(launch(), first_administrator())
    reconcile(ray)
    assert (states(), ray.submitted) == (["stopped"], [])


def test_a_job_is_ended_by_force_only_when_asked_or_overdue(launch, ray):
    run = launch()
    reconcile(ray)
    actions.stop(connect(run, ray), first_administrator())
    reconcile(ray)
    assert (states(), ray.stopped) == (["stopping"], [])
    actions.stop(run, first_administrator(), force=True)
    reconcile(ray)
    reconcile(ray)
    assert (states(), len(ray.stopped)) == (["stopped"], 1)


def test_a_run_waits_for_the_work_of_others_and_our_own_is_counted_once(launch, ray):
    first = launch()
    reconcile(ray)
    ray.jobs[first.job.submission_id] = Submission("RUNNING", "", "01")
    ray.held = [Holding(job, "Actor", "head", {"CPU": 1}) for job in ("01", "02")]
    second = launch()
    reconcile(ray)
    second.refresh_from_db()
    assert second.reason.endswith(f"In use by run {first.pk} ({first.name}), Ray job 02.")
    ray.held.pop()
    reconcile(ray)
    assert states() == ["starting", "starting"]


def test_an_autoscaler_is_shown_two_jobs_of_a_sweep_that_does_not_fit(admin, launch, ray, settings):
    settings.RAY_AUTOSCALES = True
    large = spec(env_runners={"num_env_runners": 3}, top={"seeds": 4})
    sweeps.launch(admin, large, anyway=True)
    launch()
    reconcile(ray)
    reconcile(ray)
    assert states() == ["starting", "starting", "queued", "queued", "starting"]
    ray.alive = [*ray.alive, Node("new", {"CPU": 8.0})]
    for run in Run.objects.order_by("pk")[:2]:
        connect(run, ray, placed_on=["new"] * 4)
    reconcile(ray)
    assert states() == ["starting"] * 5


def test_an_autoscaler_is_shown_the_demand_of_a_sweep_that_fits_one_node(admin, ray, settings):
    settings.RAY_AUTOSCALES = True
    sweeps.launch(admin, spec(top={"seeds": 6}))
    reconcile(ray)
    reconcile(ray)
    assert states() == ["starting"] * 4 + ["queued"] * 2


def test_small_runs_do_not_starve_a_large_one_that_waits_on_ray(launch, ray, settings):
    settings.RAY_AUTOSCALES = True
    _, large, passing, last = launch(), launch(cpus=2), launch(), launch()
    reconcile(ray)
    report(passing, events.Ended(state="finished"))
    reconcile(ray)
    assert states() == ["starting", "starting", "finished", "queued"]
    assert f"once Ray has placed run {large.pk}" in Run.objects.get(pk=last.pk).reason


def edit_the_queue(client, **by_run):
    """Each run's priority, and whether it is held, as the admin panel's list posts them."""
    form = {"form-TOTAL_FORMS": len(by_run), "form-INITIAL_FORMS": len(by_run), "_save": "Save"}
    for index, (run, priority, held) in enumerate(by_run.values()):
        row = {"id": run.job.pk, "priority": priority, "is_held": "on" * held}
        form |= {f"form-{index}-{name}": value for name, value in row.items()}
    return client.post("/admin/runs/queuedjob/", form, follow=True).text


def test_an_administrator_raises_one_run_and_holds_another(launch, ray, signed_in):
    held, _, urgent = launch(), launch(cpus=2), launch(cpus=2)
    edit_the_queue(signed_in, a=(held, 9, True), b=(urgent, 1, False))
    reconcile(ray)
    assert states() == ["queued", "queued", "starting"]
    assert Run.objects.get(pk=held.pk).reason == "Held by an administrator."
    assert "Too late" in edit_the_queue(signed_in, a=(held, 9, False), b=(urgent, 1, True))
    report(urgent, events.Ended(state="finished"))
    reconcile(ray)
    assert states() == ["starting", "queued", "finished"]


def test_a_project_at_its_limit_waits_and_keeps_no_other_waiting(admin, launch, ray):
    small = Project.objects.create(name="small", cpu_limit=1)
    with pytest.raises(InvalidInput, match="limited to 1 CPU, and it needs 2"):
        actions.launch(admin, spec(env_runners={"num_env_runners": 1}), project=small)
    first, second = (actions.launch(admin, spec(), project=small)[0] for _ in range(2))
    other = launch()
    reconcile(ray)
    assert states() == ["starting", "queued", "starting"]
    report(other, events.Ended(state="finished"))
    reconcile(ray)
    assert "it needs 1 beside the 1 in use" in Run.objects.get(pk=second.pk).reason
    assert "project's limit" in planning.plan(spec(), project=small).summary
    report(first, events.Ended(state="finished"))
    reconcile(ray)
    assert states() == ["finished", "starting", "finished"]
