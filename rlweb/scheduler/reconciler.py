"""Compares the jobs in the database with Ray's, and acts on the difference.

A pass may be repeated, lost or cut short at any point; the next one carries on.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from django.utils import timezone

from rlweb.cluster import selectors as cluster
from rlweb.cluster.client import RayClient, RayUnavailable, Submission
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Holding, Node
from rlweb.cluster.services import beat, miss, note_others
from rlweb.runs.models import ON_CLUSTER, Job, Lease, State, jobs_on_ray
from rlweb.runs.services import lifecycle
from rlweb.scheduler import admission, event_handlers, retries, startup
from rlweb.scheduler import submission as submitting
from rlweb.web.passes import DeferredErrors
from trainer.report.events import BUNDLES_NAME
from trainer.report.shipper import PATIENCE_S

Stage = Job.Stage

LEASE = timedelta(seconds=30)
CALLS_IN = timedelta(seconds=30)
"""A job that can reach us does so well within this."""
GONE_AFTER = timedelta(seconds=PATIENCE_S)
STOPS_WITHIN = timedelta(minutes=1)
"""A job that Ray has been told to end, and still lists after this, is taken to have ended."""
PLACED_WITHIN = timedelta(seconds=10)
"""Bundles that Ray has not placed by then no longer count as being where they were planned."""
OTHERS_FRESH_FOR = timedelta(seconds=10)
"""How often others' work is listed while no job is queued or starting. It is hard work for Ray."""
_NODE_LOST = "A node that held some of its bundles has gone. They wait for room on another."


def reconcile(ray: RayClient) -> None:
    beat(Heartbeat.Component.WORKER)
    with _lease() as is_ours:
        if not is_ours:
            return
        event_handlers.give_up_on_silent_scripts()
        try:
            _compare_with(ray)
        except RayUnavailable as error:
            _without_ray(error)


def _compare_with(ray: RayClient) -> None:
    nodes = ray.nodes()
    if not nodes:
        raise RayUnavailable("Ray has no live node.")
    _end_overdue_scripts()
    jobs = list(jobs_on_ray().filter(parent=None))
    # Listed first: whatever a job of ours holds by now, its Ray job id is known below.
    held = ray.holdings() if _holdings_are_due(jobs) else None
    submissions = {job: ray.submission(job.submission_id) for job in jobs}
    beat(Heartbeat.Component.RAY, nodes)  # Only now: a Ray that answers in part starts nothing.
    if held is not None:
        ours = {found.ray_job_id for found in submissions.values() if found}
        theirs = (holding for holding in held if holding.holder not in ours)
        note_others([replace(holding, holder=f"Ray job {holding.holder}") for holding in theirs])
    with DeferredErrors() as errors:
        for job, submission in submissions.items():
            with errors.catching(f"job {job.pk}"):
                _follow(job, submission, nodes, held or (), ray)
        admission.admit(nodes, ray)


def _end_overdue_scripts() -> None:
    """Ends each script that holds a run which is due to be ended by force. Nothing less would.

    Tune is first given time to kill a trial's actor, since its other trials can then go on.
    """
    overdue = jobs_on_ray().filter(state=State.STOPPING, kill_at__lte=timezone.now())
    for job in overdue.exclude(parent=None).select_related("parent"):
        assert job.parent
        if job.is_in_trial and not _is_older(job.kill_at, STOPS_WITHIN):
            continue
        lifecycle.move(job.parent, ON_CLUSTER, State.STOPPING, job.reason, kill_at=job.kill_at)


@contextmanager
def _lease() -> Iterator[bool]:
    holder = secrets.token_hex(16)
    now = timezone.now()
    Lease.objects.get_or_create(name="reconcile", defaults={"expires_at": now})
    lapsed = Lease.objects.filter(name="reconcile", expires_at__lte=now)
    try:
        yield bool(lapsed.update(holder=holder, expires_at=now + LEASE))
    finally:
        Lease.objects.filter(name="reconcile", holder=holder).update(expires_at=now)


def _holdings_are_due(jobs: Sequence[Job]) -> bool:
    last = cluster.heartbeat(Heartbeat.Component.RAY)
    return (
        _is_older(last.others_seen_at, OTHERS_FRESH_FOR)
        or bool(last.others)
        or any(job.state == State.STARTING for job in jobs)
        or Job.objects.filter(state=State.QUEUED).exists()
    )


def _follow(
    job: Job,
    submission: Submission | None,
    nodes: Sequence[Node],
    held: Sequence[Holding],
    ray: RayClient,
) -> None:
    """Brings a job in line with Ray's record of it.

    A job that ends well reports that itself before it exits. This catches every other ending.
    """
    has_called = job.token_digest is not None
    if submission is None and job.state == State.STARTING and not has_called:
        submitting.submit(job, ray)
    elif submission is None or submission.has_ended:
        _handle_dead_job(job, submission)
    elif job.state == State.STOPPING:
        _stop_if_due(job, ray)
    else:
        is_placed = _note_placement(job, submission, held)
        if job.state == State.STARTING:
            startup.follow(job, submission, nodes, ray, is_placed=is_placed)
        else:
            reason = _NODE_LOST if startup.has_lost_a_node(job, nodes) else ""
            lifecycle.explain(job, State.RUNNING, reason)


def _stop_if_due(job: Job, ray: RayClient) -> None:
    """Ends a stopping job on Ray once its time to save a checkpoint is up.

    A job that has not called in is ended at once: it has nothing to save, and its ticket is now
    refused.
    """
    has_called = job.token_digest is not None
    if not has_called or (job.kill_at and _is_older(job.kill_at, STOPS_WITHIN)):
        retries.end(job, [State.STOPPING], State.STOPPED, job.reason, died=has_called)
    if not has_called or (job.kill_at and job.kill_at <= timezone.now()):
        ray.stop(job.submission_id)


def _note_placement(job: Job, submission: Submission, held: Sequence[Holding]) -> bool:
    """Stores where Ray has the bundles, which changes when a lost node is replaced.

    Returns whether Ray has placed them.
    """
    group = (submission.ray_job_id, BUNDLES_NAME)
    placed = [holding.node for holding in held if (holding.holder, holding.part) == group]
    nodes = placed + job.nodes[len(placed) :]
    rows = Job.objects.filter(pk=job.pk)
    if not placed and startup.time_in(job, Stage.PLACING) > PLACED_WITHIN:
        nodes = []
        rows = rows.filter(state=State.STARTING)
    if nodes != job.nodes and rows.update(nodes=nodes):
        job.nodes = nodes
    return bool(placed) or not job.bundles


def _is_older(moment: datetime | None, age: timedelta) -> bool:
    return moment is None or timezone.now() - moment > age


def _handle_dead_job(job: Job, submission: Submission | None) -> None:
    job.refresh_from_db()  # While Ray was asked, it may have called in or been told to stop.
    if submission is None:
        reason = "Ray was restarted, and the job was lost."
        retries.end(job, ON_CLUSTER, State.FAILED, reason, died=True)
    elif submission.status == "STOPPED" and job.state != State.STOPPING:
        retries.end(job, ON_CLUSTER, State.STOPPED, "Someone stopped the job through Ray.")
    else:
        reason, died = submitting.why_ray_gave_up(job, submission.message)
        died |= job.state == State.STOPPING
        retries.end(job, ON_CLUSTER, State.FAILED, reason, died=died, traceback=submission.message)


def _without_ray(error: RayUnavailable) -> None:
    """Tells the jobs that Ray is out of reach, and fails those that have been silent too long.

    Such a job may well be training, so it is given as long as it waits for rlweb.
    """
    waiting = f"Waiting for Ray. {error}"
    queued = Job.objects.filter(state=State.QUEUED).only("reason")
    lifecycle.explain_queued(dict.fromkeys(queued, waiting))
    is_gone = miss(Heartbeat.Component.RAY) > GONE_AFTER
    for job in jobs_on_ray().filter(parent=None):
        is_overdue = job.kill_at and _is_older(job.kill_at, timedelta(0))
        is_silent = _is_older(job.heard_at, CALLS_IN if is_overdue else GONE_AFTER)
        if is_silent and (is_gone or is_overdue):
            reason = f"Neither Ray nor the job has been heard from for a day. {error}"
            retries.end(job, [job.state], State.FAILED, reason, died=True)
        elif job.state == State.STARTING:
            limit = "The job is given up if that lasts a day."
            lifecycle.explain(job, State.STARTING, f"{waiting} {limit}")
