"""Where a job serves a policy, and under what key."""

from dataclasses import dataclass

from django.conf import settings
from django.utils.crypto import salted_hmac

from rlweb.runs.models import Job, State
from trainer.report import calls


def key_of(job: Job) -> str:
    """Returns the key that a job's clients must send.

    It is derived and not stored. All of a run's training jobs have the same one.
    """
    run = job.run if job.kind == Job.Kind.TRAIN else None
    holder = f"{run.pk} {run.created_at.timestamp()}" if run else job.submission_id
    return salted_hmac("policy key", holder, algorithm="sha256").hexdigest()[:40]


def to_open(job: Job) -> calls.Endpoint | None:
    """Returns the endpoint that the job is to serve on, or None if it serves no policy.

    A run keeps the port that it had last.
    """
    trains = job.kind == Job.Kind.TRAIN and job.parsed_spec.is_external
    if not trains and job.kind != Job.Kind.SERVE:
        return None
    earlier = job.run.training_jobs if trains and job.run else []
    port = next(
        (earlier_job.serving["port"] for earlier_job in reversed(earlier) if earlier_job.serving),
        None,
    )
    return calls.Endpoint(key=key_of(job), host=settings.POLICY_HOST, port=port)


@dataclass(frozen=True)
class Address:
    url: str
    key: str


def address_of(job: Job | None) -> Address | None:
    """Returns the job's URL and key, or None unless it is serving now."""
    if job is None or job.state != State.RUNNING or not job.serving:
        return None
    return Address(job.serving["url"], key_of(job))
