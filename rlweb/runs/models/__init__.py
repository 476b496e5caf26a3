"""Django finds an app's models here, and migrations name them from here."""

from rlweb.runs.models.changes import Change
from rlweb.runs.models.files import Checkpoint, Discarded, Upload
from rlweb.runs.models.jobs import (
    Job,
    Lease,
    LogChunk,
    QueuedJob,
    RayRecord,
    job_kind_choices,
    jobs_on_ray,
    new_submission_id,
)
from rlweb.runs.models.runs import (
    LIVE,
    ON_CLUSTER,
    PROGRESS,
    QUEUE_ORDER,
    Run,
    SettingValue,
    State,
    Tag,
)

__all__ = [
    "LIVE",
    "ON_CLUSTER",
    "PROGRESS",
    "QUEUE_ORDER",
    "Change",
    "Checkpoint",
    "Discarded",
    "Job",
    "Lease",
    "LogChunk",
    "QueuedJob",
    "RayRecord",
    "Run",
    "SettingValue",
    "State",
    "Tag",
    "Upload",
    "job_kind_choices",
    "jobs_on_ray",
    "new_submission_id",
]
