"""Compares the jobs in the database with Ray's, and acts on the difference.

A pass may be repeated, lost or cut short at any point; the next one carries on.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from rlweb.cluster import selectors as cluster
from rlweb.cluster.client import RayClient, RayUnavailable, Submission
from rlweb.cluster.fit import seats, shortfall
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Holding, Node, rooms_in
from rlweb.cluster.services import beat, miss, note_others
from rlweb.runs import lifecycle, planning
from rlweb.runs.models import ON_CLUSTER, Job, Lease, State, jobs_on_ray
from rlweb.scheduler import admission, event_handlers, retries, startup
from rlweb.scheduler import submission as submitting
from rlweb.web.passes import Faults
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
"""While no job is queued or starting. Listing every actor and task is hard work for Ray."""
_NODE_LOST = "A node that held some of its bundles has gone. They wait for room on another."


def reconcile(ray: RayClient) -> None:
    beat(Heartbeat.Part.WORKER)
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
    jobs = list(jobs_on_ray())
    # Listed first: whatever a job of ours holds by now, its Ray job id is known below.
    held = ray.holdings() if _holdings_are_due(jobs) else None
    submissions = {job: ray.submission(job.submission_id) for job in jobs}
    beat(Heartbeat.Part.RAY, nodes)  # Only now: a Ray that answers in part starts nothing.
    if held is not None:
        ours = {found.ray_job_id for found in submissions.values() if found}
        theirs = (holding for holding in held if holding.holder not in ours)
        note_others([replace(holding, holder=f"Ray job {holding.holder}") for holding in theirs])
    with Faults() as faults:
        for job, submission in submissions.items():
            with faults.of(f"job {job.pk}"):
                _follow(job, submission, nodes, held or (), ray)
        admission.admit(nodes, ray)


@contextmanager
def _lease() -> Iterator[bool]:
    holder, now = secrets.token_hex(16), timezone.now()
    Lease.objects.get_or_create(name="reconcile", defaults={"expires_at": now})
    lapsed = Lease.objects.filter(name="reconcile", expires_at__lte=now)
    try:
        yield bool(lapsed.update(holder=holder, expires_at=now + LEASE))
    finally:
        Lease.objects.filter(name="reconcile", holder=holder).update(expires_at=now)


def _holdings_are_due(jobs: Sequence[Job]) -> bool:
    last = cluster.heartbeat(Heartbeat.Part.RAY)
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
    """A job that ends well says so itself, before it exits. This catches all the others."""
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
            stage = _stage_of(job, submission, nodes, is_placed=is_placed)
            _follow_start(job, stage, submission, nodes, ray)
        else:
            lifecycle.explain(job, State.RUNNING, _NODE_LOST if _lost_a_node(job, nodes) else "")


def _lost_a_node(job: Job, nodes: Sequence[Node]) -> bool:
    return not set(job.nodes[: len(job.bundles)]) <= {node.id for node in nodes}


def _follow_start(
    job: Job, stage: Stage, submission: Submission, nodes: Sequence[Node], ray: RayClient
) -> None:
    """Ray takes some seconds to miss a node, so a retry may have been sent to one that has gone."""
    cannot_fit = not settings.RAY_AUTOSCALES and shortfall(job.demand, rooms_in(nodes))
    is_stranded = (stage == Stage.PLACING and cannot_fit) or (
        stage == Stage.BUILDING and _lost_a_node(job, nodes)
    )
    if is_stranded and job.kind == Job.Kind.TRAIN:
        retries.put_back(job, "A node that it needs has gone.")
    else:
        startup.note_wait(job, stage, _details_of(job, stage, submission, nodes, ray))
    if not job.is_live:
        ray.stop(job.submission_id)


def _stop_if_due(job: Job, ray: RayClient) -> None:
    """One that has not called in has nothing to save, and its ticket is now refused."""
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
        nodes, rows = [], rows.filter(state=State.STARTING)
    if nodes != job.nodes and rows.update(nodes=nodes):
        job.nodes = nodes
    return bool(placed) or not job.bundles


def _stage_of(job: Job, submission: Submission, nodes: Sequence[Node], *, is_placed: bool) -> Stage:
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
    if shortfall(job.demand, rooms_in(nodes)):
        return Stage.SCALING if settings.RAY_AUTOSCALES else Stage.PLACING
    has_room = seats(job.demand, rooms_in(nodes, planning.holdings())) is not None
    return Stage.PLACING if has_room else Stage.BEHIND_OTHERS


def _details_of(
    job: Job, stage: Stage, submission: Submission, nodes: Sequence[Node], ray: RayClient
) -> str:
    """Returns all that is known of why the stage is slow, or nothing while it is not."""
    if not startup.is_slow(job):
        return ""
    details = []
    if submission.status == "PENDING":
        details.append(startup.quoted("Ray says", submission.message))
    elif stage == Stage.CALLING and startup.time_in(job, stage) > startup.SLOW_AFTER / 2:
        details.append(startup.no_way_back())
    elif stage == Stage.BEHIND_OTHERS:
        details.append(f"In use by {planning.waiting_for(planning.holdings())}.")
    elif stage in (Stage.PLACING, Stage.SCALING):
        details += [f"{missing}." for missing in shortfall(job.demand, rooms_in(nodes))]
    with suppress(RayUnavailable):  # As when the agent on the job's node does not answer.
        last_line = ray.log_tail(job.submission_id, lines=1)
        details.append(startup.quoted("Its log on Ray ends", last_line))
    return " ".join(filter(None, details))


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
    """A job out of reach may well be training, so it is given as long as it waits for us."""
    waiting = f"Waiting for Ray. {error}"
    queued = Job.objects.filter(state=State.QUEUED).only("reason")
    lifecycle.explain_queued(dict.fromkeys(queued, waiting))
    is_gone = miss(Heartbeat.Part.RAY) > GONE_AFTER
    for job in jobs_on_ray():
        is_overdue = job.kill_at and _is_older(job.kill_at, timedelta(0))
        if _is_older(job.heard_at, CALLS_IN if is_overdue else GONE_AFTER) and (
            is_gone or is_overdue
        ):
            reason = f"Neither Ray nor the job has been heard from for a day. {error}"
            retries.end(job, [job.state], State.FAILED, reason, died=True)
        elif job.state == State.STARTING:
            limit = "The job is given up if that lasts a day."
            lifecycle.explain(job, State.STARTING, f"{waiting} {limit}")
