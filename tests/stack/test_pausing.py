from datetime import timedelta

import pytest
from django.utils import timezone

from rlweb.runs.models import Job
from rlweb.stack import pausing
from tests.builders import trained_run


@pytest.mark.parametrize(
    ("ago", "is_waited_for"),
    [
        ({"heard_at": 5}, True),
        ({"heard_at": 5, "kill_at": -500}, True),
        ({"heard_at": 5, "kill_at": 1}, False),
        ({"heard_at": 40}, False),
    ],
)
def test_a_shutdown_waits_only_for_a_job_that_may_still_save(db, ago, is_waited_for):
    job, now = trained_run([1.0], ended=None).job, timezone.now()
    Job.objects.update(**{name: now - timedelta(seconds=n) for name, n in ago.items()})
    asked = []
    pausing.pause_runs(should_give_up=lambda: asked.append(True) or True)
    job.refresh_from_db()
    assert (job.state, bool(asked)) == ("stopping", is_waited_for)
