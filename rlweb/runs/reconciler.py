"""Compares the jobs in the database with Ray's, and acts on the difference.

A pass may be repeated, lost or cut short at any point; the next one carries on.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from rlweb.accounts.models import Project
from rlweb.cluster import selectors as cluster
from rlweb.cluster.client import RayClient, RayUnavailable, Submission
from rlweb.cluster.fit import seats, shortfall
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node, rooms_in
from rlweb.cluster.services import beat, miss, note_others
from rlweb.runs import lifecycle, planning, quotas, reporting, submitting, succession
from rlweb.runs.models import ON_CLUSTER, QUEUE_ORDER, Job, Lease, State, jobs_on_ray
from trainer.report.shipper import PATIENCE_S
from trainer.spec.bundles import demand_of
from trainer.spec.model import Spec

LEASE = timedelta(seconds=30)
CALLS_IN = timedelta(seconds=30)
"""A job that can reach us does so well within this."""
GONE_AFTER = timedelta(seconds=PATIENCE_S)
MAX_UNRESERVED = 2
"""Jobs at once that hold no bundle."""
MAX_SERVED = 4
"""Checkpoints at once. They are counted apart, since they do not end by themselves."""
OTHERS_FRESH_FOR = timedelta(seconds=10)
"""While nothing is queued. Listing every actor and task is more work for Ray than the rest."""


def reconcile(ray: RayClient) -> None:
    beat(Heartbeat.Part.WORKER)
    with _lease() as is_ours:
        if not is_ours:
            return
        reporting.give_up_on_silent_scripts()
        try:
            nodes = ray.nodes()
            if not nodes:
                raise RayUnavailable("Ray has no live node.")
            beat(Heartbeat.Part.RAY, nodes)
            # Listed first: whatever a job of ours holds by now, its Ray job id is known below.
            held = ray.holdings() if _others_are_due() else None
            ours = {_follow(job, ray) for job in jobs_on_ray()}
            if held is not None:
                theirs = (each for each in held if each.holder not in ours)
                note_others([replace(each, holder=f"Ray job {each.holder}") for each in theirs])
            _admit(nodes, ray)
        except RayUnavailable as error:
            _without_ray(error)


@contextmanager
def _lease() -> Iterator[bool]:
    holder, now = secrets.token_hex(16), timezone.now()
    Lease.objects.get_or_create(name="reconcile", defaults={"expires_at": now})
    lapsed = Lease.objects.filter(name="reconcile", expires_at__lte=now)
    try:
        yield bool(lapsed.update(holder=holder, expires_at=now + LEASE))
    finally:
        Lease.objects.filter(name="reconcile", holder=holder).update(expires_at=now)


def _others_are_due() -> bool:
    last = cluster.heartbeat(Heartbeat.Part.RAY)
    is_fresh = last.others_seen_at and timezone.now() - last.others_seen_at < OTHERS_FRESH_FOR
    return not is_fresh or bool(last.others) or Job.objects.filter(state=State.QUEUED).exists()


def _follow(job: Job, ray: RayClient) -> str | None:
    """A job that ends well says so itself, before it exits. This catches all the others.

    Returns Ray's id for the job's driver.
    """
    submission = ray.submission(job.submission_id)
    is_unclaimed = job.state == State.STARTING and job.token_digest is None
    if submission is None and is_unclaimed:
        submitting.submit(job, ray)
    elif submission is None or submission.has_ended:
        _bury(job, submission)
    elif job.kill_at and job.kill_at <= timezone.now():
        ray.stop(job.submission_id)
    elif is_unclaimed and submission.status == "RUNNING" and _is_older(job.submitted_at, CALLS_IN):
        lifecycle.explain(job, State.STARTING, submitting.no_way_back())
    return submission.ray_job_id if submission else None


def _is_older(moment: datetime | None, age: timedelta) -> bool:
    return moment is None or timezone.now() - moment > age


def _bury(job: Job, submission: Submission | None) -> None:
    job.refresh_from_db()  # While Ray was asked, it may have called in or been told to stop.
    if submission is None:
        reason = "Ray was restarted, and the job was lost."
        succession.end(job, ON_CLUSTER, State.FAILED, reason, died=True)
    elif submission.status == "STOPPED" and job.state != State.STOPPING:
        succession.end(job, ON_CLUSTER, State.STOPPED, "Someone stopped the job through Ray.")
    else:
        reason, died = submitting.why_ray_gave_up(job, submission.message)
        died |= job.state == State.STOPPING
        succession.end(
            job, ON_CLUSTER, State.FAILED, reason, died=died, traceback=submission.message
        )


def _without_ray(error: RayUnavailable) -> None:
    """A job out of reach may well be training, so it is given as long as it waits for us."""
    for job in Job.objects.filter(state=State.QUEUED):
        lifecycle.explain(job, State.QUEUED, f"Waiting for Ray. {error}")
    is_gone = miss(Heartbeat.Part.RAY) > GONE_AFTER
    for job in jobs_on_ray():
        is_overdue = job.kill_at and _is_older(job.kill_at, timedelta(0))
        if _is_older(job.heard_at, CALLS_IN if is_overdue else GONE_AFTER) and (
            is_gone or is_overdue
        ):
            reason = f"Neither Ray nor the job has been heard from for a day. {error}"
            succession.end(job, [job.state], State.FAILED, reason, died=True)


def _admit(nodes: list[Node], ray: RayClient) -> None:
    """Strictly in order: small runs never starve a large one. What reserves nothing passes.

    One that is held, or waits for its project's limit, keeps no other project waiting.
    """
    waiting, at_limit = 0, set[int]()
    idle = rooms_in(nodes)
    queued = Job.objects.filter(state=State.QUEUED).prefetch_related("run__project")
    for job in queued.order_by(*QUEUE_ORDER):
        if job.is_held:
            lifecycle.explain(job, State.QUEUED, "Held by an administrator.")
        elif not job.bundles:
            _start_unreserved(job, ray)
        elif job.run and (reason := _limit_reached(job, job.run.project, at_limit)):
            lifecycle.explain(job, State.QUEUED, reason)
        elif not job.anyway and (never := shortfall(job.demand, idle)):
            reason = f"The cluster has changed, and this can never fit. {'. '.join(never)}."
            if settings.RAY_AUTOSCALES:  # It has shrunk, and grows again only when asked.
                Job.objects.filter(pk=job.pk).update(anyway=True)
                waiting += 1
            else:
                lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
        elif waiting:
            ahead = "1 run is" if waiting == 1 else f"{waiting} runs are"
            lifecycle.explain(job, State.QUEUED, f"Waiting its turn: {ahead} ahead in the queue.")
            waiting += 1
        elif not _start(job, nodes, ray):
            waiting += 1


def _limit_reached(job: Job, project: Project, at_limit: set[int]) -> str:
    """Empty if it is not. `at_limit` gathers the projects in which an earlier job waits."""
    if lowered := quotas.beyond(project, job.demand):
        return f"{lowered[0]}. It waits for an administrator to raise the limit."
    if project.pk in at_limit:
        return "Waiting its turn: its project is at its limit."
    if for_now := quotas.beyond_for_now(project, job.demand):
        at_limit.add(project.pk)
    return "".join(f"{each}." for each in for_now[:1])


def _start_unreserved(job: Job, ray: RayClient) -> None:
    running = jobs_on_ray().values_list("kind", "bundles")
    serves = job.kind == Job.Kind.SERVE
    alike = sum(not bundles and serves == (kind == Job.Kind.SERVE) for kind, bundles in running)
    if serves and alike >= MAX_SERVED:
        lifecycle.explain(
            job, State.QUEUED, f"{MAX_SERVED} checkpoints are being served. Stop one."
        )
    elif not serves and alike >= MAX_UNRESERVED:
        lifecycle.explain(job, State.QUEUED, "Waiting for other small jobs to end.")
    elif lifecycle.move(job, [State.QUEUED], State.STARTING, submitted_at=timezone.now()):
        submitting.submit(job, ray)


def _start(job: Job, nodes: list[Node], ray: RayClient) -> bool:
    """False if it has to wait."""
    try:
        _refresh_demand(job)
    except Exception as error:  # Whatever it is, it must not hold up the rest of the queue.
        reason = f"The installed RLlib refuses this spec: {error!r}"
        lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
        return True
    held = planning.holdings()
    rooms = rooms_in(nodes, held)
    placed = seats(job.demand, rooms)
    if placed is None and not job.anyway:
        short = "; ".join(shortfall(job.demand, rooms))
        reason = f"Next in the queue. {short}. In use by {planning.waiting_for(held)}."
        lifecycle.explain(job, State.QUEUED, reason)
        return False
    now = timezone.now()
    if lifecycle.move(job, [State.QUEUED], State.STARTING, nodes=placed or [], submitted_at=now):
        submitting.submit(job, ray)
    return True


def _refresh_demand(job: Job) -> None:
    """Computed again at the head of the queue: RLlib may have been upgraded since the launch."""
    if job.kind == Job.Kind.TRAIN and (demand := demand_of(Spec(job.spec))) != job.demand:
        Job.objects.filter(pk=job.pk).update(**demand.to_data())
        job.refresh_from_db()
