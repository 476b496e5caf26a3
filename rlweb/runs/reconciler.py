"""Compares the jobs in the database with Ray's, and acts on the difference.

A pass may be repeated, lost or cut short at any point; the next one carries on.
"""

import secrets
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from rlweb.cluster.client import RayClient, RayUnavailable, Submission
from rlweb.cluster.fit import shortfall
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node, place
from rlweb.cluster.services import beat
from rlweb.runs import lifecycle, reporting
from rlweb.runs.models import ON_CLUSTER, Job, Lease, State
from rlweb.runs.planning import free_rooms
from trainer.spec.building import algorithm_config
from trainer.spec.bundles import Bundle, bundles_of
from trainer.spec.model import Spec
from trainer.spec.problems import Problems

LEASE = timedelta(seconds=30)
SUBMIT_PATIENCE = timedelta(minutes=2)


def reconcile(ray: RayClient) -> None:
    beat(Heartbeat.Part.WORKER)
    with _lease() as held:
        if not held:
            return
        try:
            nodes = ray.nodes()
            if not nodes:
                raise RayUnavailable("Ray has no live node.")
            beat(Heartbeat.Part.RAY, nodes)
            for job in Job.objects.filter(state__in=ON_CLUSTER).order_by("pk"):
                _follow(job, ray)
            _admit(nodes, ray)
        except RayUnavailable as error:
            for job in Job.objects.filter(state=State.QUEUED):
                lifecycle.explain(job, State.QUEUED, f"Waiting for Ray. {error}")


@contextmanager
def _lease() -> Iterator[bool]:
    holder, now = secrets.token_hex(16), timezone.now()
    Lease.objects.get_or_create(name="reconcile", defaults={"expires_at": now})
    lapsed = Lease.objects.filter(name="reconcile", expires_at__lte=now)
    try:
        yield bool(lapsed.update(holder=holder, expires_at=now + LEASE))
    finally:
        Lease.objects.filter(name="reconcile", holder=holder).update(expires_at=now)


def _follow(job: Job, ray: RayClient) -> None:
    """A job that ends well says so itself, before it exits. This catches all the others."""
    submission = ray.submission(job.submission_id)
    if submission is None and job.state == State.STARTING and job.token_digest is None:
        _submit(job, ray)
    elif submission is None or submission.has_ended:
        _bury(job, submission)
    elif job.kill_at and job.kill_at <= timezone.now():
        ray.stop(job.submission_id)


def _bury(job: Job, submission: Submission | None) -> None:
    if job.state == State.STOPPING:
        reason = f"{job.reason} The job ended without saving a checkpoint."
        lifecycle.move(job, [State.STOPPING], State.STOPPED, reason)
    elif submission is None:
        lifecycle.move(job, [job.state], State.FAILED, "Ray was restarted, and the job was lost.")
    else:
        cause = submission.message.partition("\n")[0].partition(", last available logs")[0]
        reason = f"The job ended without reporting why. Ray says: {cause}"
        lifecycle.move(job, [job.state], State.FAILED, reason, traceback=submission.message)


def _admit(nodes: list[Node], ray: RayClient) -> None:
    """Strictly in order: small runs never starve a large one."""
    waiting = 0
    idle = free_rooms(nodes, [])
    for job in Job.objects.filter(state=State.QUEUED).order_by("pk"):
        bundles = Bundle.from_list(job.bundles)
        if never := shortfall(bundles, job.strategy, idle):
            reason = f"The cluster has changed, and this can never fit. {'. '.join(never)}."
            lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
        elif waiting:
            ahead = "1 run is" if waiting == 1 else f"{waiting} runs are"
            lifecycle.explain(job, State.QUEUED, f"Waiting its turn: {ahead} ahead in the queue.")
            waiting += 1
        elif not _start(job, nodes, ray):
            waiting += 1


def _start(job: Job, nodes: list[Node], ray: RayClient) -> bool:
    """False if it has to wait."""
    try:
        bundles = _bundles_now(job)
    except Exception as error:  # Whatever it is, it must not hold up the rest of the queue.
        reason = f"The installed RLlib refuses this spec: {error!r}"
        lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
        return True
    rooms = free_rooms(nodes, Job.objects.filter(state__in=ON_CLUSTER))
    placed = place([bundle.resources for bundle in bundles], job.strategy, rooms)
    if placed is None:
        short = "; ".join(shortfall(bundles, job.strategy, rooms))
        reason = f"Next in the queue, once other runs free their resources ({short})."
        lifecycle.explain(job, State.QUEUED, reason)
        return False
    now = timezone.now()
    if lifecycle.move(job, [State.QUEUED], State.STARTING, nodes=placed, submitted_at=now):
        _submit(job, ray)
    return True


def _bundles_now(job: Job) -> tuple[Bundle, ...]:
    """Computed again at the head of the queue: RLlib may have been upgraded since the launch."""
    if job.run:
        bundles = bundles_of(algorithm_config(Spec.from_data(job.run.spec)), Problems())
        if bundles != Bundle.from_list(job.bundles):
            job.bundles = [asdict(bundle) for bundle in bundles]
            job.save(update_fields=["bundles"])
    return Bundle.from_list(job.bundles)


def _submit(job: Job, ray: RayClient) -> None:
    arguments = [settings.WIRING.url, job.submission_id, reporting.ticket_of(job)]
    entrypoint = "exec " + shlex.join([sys.executable, "-m", "trainer", *arguments])
    try:
        # Ray itself runs with a HOME of its own; see rlweb/stack/ray_head.py.
        ray.submit(job.submission_id, entrypoint, {"env_vars": {"HOME": str(Path.home())}})
    except RayUnavailable as error:
        if job.submitted_at and timezone.now() - job.submitted_at > SUBMIT_PATIENCE:
            lifecycle.move(
                job, [State.STARTING], State.FAILED, f"Ray did not take the job. {error}"
            )
        else:
            lifecycle.explain(job, State.STARTING, f"Ray has not taken the job yet. {error}")
