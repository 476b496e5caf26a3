"""Says what a starting job waits for, and gives the job up if that takes too long."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from rlweb.cluster.client import RayClient, RayUnavailable, Submission
from rlweb.cluster.fit import find_placement, shortfall
from rlweb.cluster.placement import Node, free_resources_of
from rlweb.runs.models import Job, State
from rlweb.runs.selectors import planning
from rlweb.runs.services import lifecycle
from rlweb.scheduler import retries
from trainer.report.shipper import CLAIM_PATIENCE_S, PATIENCE_S

Stage = Job.Stage

SLOW_AFTER = timedelta(seconds=20)
"""From then on, the reason also has Ray's own words and the time limit."""
_MAX_QUOTED = 400


@dataclass(frozen=True)
class Wait:
    text: str
    limit_minutes: int | None = None


WAITS = {
    Stage.UPLOADING: Wait("The code is being uploaded to Ray.", 60),
    Stage.SUBMITTING: Wait("Ray has not taken the job yet.", 2),
    Stage.PENDING: Wait("Waiting for Ray to start the job.", 5),
    Stage.INSTALLING: Wait(
        "Ray is installing the package's requirements. The first time takes minutes.", 15
    ),
    # A job that cannot reach rlweb ends by itself a minute sooner, and says why.
    Stage.CALLING: Wait("Waiting for the job to call rlweb.", CLAIM_PATIENCE_S // 60 + 1),
    Stage.CONNECTING: Wait("Waiting for the job to connect to Ray.", 5),
    Stage.PLACING: Wait("Waiting for Ray to place the bundles.", 5),
    Stage.SCALING: Wait("Waiting for the autoscaler to add nodes.", 30),
    Stage.BEHIND_OTHERS: Wait("Waiting for other work to end, or for more nodes."),
    Stage.BUILDING: Wait("Building the environment and the algorithm.", 60),
}


def follow(
    job: Job, submission: Submission, nodes: Sequence[Node], ray: RayClient, *, is_placed: bool
) -> None:
    """Records what a starting job waits for, or queues it again if a node that it needs has gone.

    Ray takes some seconds to miss a node, so a retry may have been sent to one that has gone.
    """
    missing = shortfall(job.demand, free_resources_of(nodes))
    stage = _stage_of(job, submission, nodes, missing, is_placed=is_placed)
    can_never_fit = stage == Stage.PLACING and missing and not settings.RAY_AUTOSCALES
    is_stranded = can_never_fit or (stage == Stage.BUILDING and has_lost_a_node(job, nodes))
    if is_stranded and job.kind == Job.Kind.TRAIN:
        retries.put_back(job, "A node that it needs has gone.")
    else:
        note_wait(job, stage, _details_of(job, stage, submission, missing, ray))
    if not job.is_live:
        ray.stop(job.submission_id)


def has_lost_a_node(job: Job, nodes: Sequence[Node]) -> bool:
    return not set(job.nodes[: len(job.bundles)]) <= {node.id for node in nodes}


def _stage_of(
    job: Job,
    submission: Submission,
    nodes: Sequence[Node],
    missing: Sequence[str],
    *,
    is_placed: bool,
) -> Stage:
    """Returns the job's stage. `missing` is what even the idle cluster lacks for its bundles."""
    if submission.status == "PENDING":
        return Stage.INSTALLING if job.stage == Stage.INSTALLING else Stage.PENDING
    if job.token_digest is None:
        return Stage.CALLING
    if submission.ray_job_id is None:
        return Stage.CONNECTING
    if is_placed or job.stage == Stage.BUILDING:
        return Stage.BUILDING
    if job.nodes:
        return Stage.PLACING
    if missing:
        return Stage.SCALING if settings.RAY_AUTOSCALES else Stage.PLACING
    placement = find_placement(job.demand, free_resources_of(nodes, planning.holdings()))
    return Stage.BEHIND_OTHERS if placement is None else Stage.PLACING


def _details_of(
    job: Job, stage: Stage, submission: Submission, missing: Sequence[str], ray: RayClient
) -> str:
    """Returns all that is known of why the stage is slow, or nothing while it is not."""
    if not is_slow(job):
        return ""
    details = []
    if submission.status == "PENDING":
        details.append(quoted("Ray says", submission.message))
    elif stage == Stage.CALLING and time_in(job, stage) > SLOW_AFTER / 2:
        details.append(no_way_back())
    elif stage == Stage.BEHIND_OTHERS:
        details.append(f"In use by {planning.waiting_for(planning.holdings())}.")
    elif stage in (Stage.PLACING, Stage.SCALING):
        details += [f"{reason}." for reason in missing]
    with suppress(RayUnavailable):  # As when the agent on the job's node does not answer.
        last_line = ray.log_tail(job.submission_id, lines=1)
        details.append(quoted("Its log on Ray ends", last_line))
    return " ".join(filter(None, details))


def is_slow(job: Job) -> bool:
    return job.submitted_at is None or timezone.now() - job.submitted_at > SLOW_AFTER


def time_in(job: Job, stage: Stage) -> timedelta:
    """Returns how long the job has been at that stage, which is no time if it is at another."""
    if job.stage != stage or job.stage_since is None:
        return timedelta(0)
    return timezone.now() - job.stage_since


def note_wait(job: Job, stage: Stage, detail: str = "") -> None:
    """Makes the wait the job's reason, or gives the job up if it has waited too long."""
    if job.stage != stage:
        job.stage = stage
        job.stage_since = timezone.now()
        Job.objects.filter(pk=job.pk).update(stage=stage, stage_since=job.stage_since)
    wait = WAITS[stage]
    reason = f"{wait.text} {detail}".strip()
    if wait.limit_minutes and _is_overdue(job, stage, timedelta(minutes=wait.limit_minutes)):
        reason = f"The job was given up after {wait.limit_minutes} minutes at this step: {reason}"
        retries.end(job, [State.STARTING], State.FAILED, reason, died=True)
        return
    if wait.limit_minutes and is_slow(job):
        reason += f" The job is given up if this step takes {wait.limit_minutes} minutes."
    lifecycle.explain(job, State.STARTING, reason)


def _is_overdue(job: Job, stage: Stage, limit: timedelta) -> bool:
    """Returns whether the job has been at this stage for longer than the limit.

    A job that is out of reach may have been built long ago, so its silence does not count.
    """
    if stage == Stage.BUILDING and job.heard_at:
        silence = timezone.now() - job.heard_at
        return time_in(job, stage) - silence > limit or silence > timedelta(seconds=PATIENCE_S)
    return time_in(job, stage) > limit


def quoted(source: str, text: str) -> str:
    """Returns a sentence such as `Ray says: "…"`, or nothing if there is no text."""
    words = " ".join(text.split())[-_MAX_QUOTED:]
    return f'{source}: "{words}"' if words else ""


def no_way_back() -> str:
    return (
        f"The job has started on the cluster, and cannot reach rlweb at {settings.WIRING.url}. "
        "Set RLWEB_URL to an address that the cluster's nodes can reach, and listen there with "
        "--host. The Health page can try it from each node."
    )
