from datetime import timedelta

from django.utils import timezone

from rlweb.alerts.services import review_live
from rlweb.runs.models import Job, Run, jobs_on_ray
from rlweb.scheduler import event_handlers, retries
from tests.builders import iteration, report


def test_a_script_is_no_job_of_rays_and_may_fall_silent_and_return(api):
    about = {"token": "t" * 32, "name": "mine", "algorithm": "DreamerV3", "config": "{}"}
    for _ in range(2):
        assert (
            api.post("/api/v1/ingest/register", about, content_type="application/json").status_code
            == 200
        )
    run = report(Run.objects.get(), iteration(1, return_mean=3))
    review_live()
    retries.pause_all()
    assert (jobs_on_ray().count(), Run.objects.get().state) == (0, "running")
    assert (
        api.post(f"/api/v1/runs/{run.pk}/stop", content_type="application/json").status_code == 409
    )

    Job.objects.update(heard_at=timezone.now() - timedelta(minutes=6))
    event_handlers.give_up_on_silent_scripts()
    assert Run.objects.get().state == "stopped"
    run = report(Run.objects.get(), iteration(2, return_mean=4))
    assert (run.state, run.return_mean) == ("running", 4)
