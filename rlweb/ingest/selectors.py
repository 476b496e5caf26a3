"""Finds the job that calls, and its run, with only the fields that a usual report needs.

Any other field is read when it is first used.
"""

from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import can_work_in
from rlweb.accounts.services import digest
from rlweb.runs.models import PROGRESS, Job, Run
from rlweb.web import plain_sql

_CALLING = (
    *("kind", "run", "state", "reason", "heard_at", "events_stored"),
    *("owes_checkpoint", "owes_changes"),
)


def job_with(token: str) -> Job | None:
    return plain_sql.find(Job, "token_digest", digest(token), _CALLING)


def has_lost_access(job: Job) -> bool:
    """Returns whether its run is reported from elsewhere, by someone who has left its project."""
    where, values = "id = %s AND origin = %s", [job.run_id, Run.Origin.REPORTED.value]
    for owner_id, project_id in plain_sql.select(Run, ("owner", "project"), where, values):
        owner = plain_sql.find(User, "id", owner_id, ("is_active", "is_superuser"))
        return not can_work_in(owner, Project(pk=project_id))
    return False


def locked(job: Job) -> Job:
    """Returns the job as it is now, and holds its row until the transaction ends."""
    stored = plain_sql.find(Job, "id", job.pk, (*_CALLING, "spec"), lock=True)
    if stored is None:
        raise Job.DoesNotExist
    if run := plain_sql.find(Run, "id", stored.run_id, PROGRESS):
        stored.run = run
    return stored
