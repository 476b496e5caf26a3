"""What a job's own reports do to it and to its run."""

import math
from dataclasses import asdict
from pathlib import Path

from django.conf import settings
from django.utils.crypto import constant_time_compare, salted_hmac

from rlweb.accounts.services import digest
from rlweb.library.selectors import registered
from rlweb.packages.services import note_agents
from rlweb.runs import lifecycle
from rlweb.runs.models import ON_CLUSTER, Checkpoint, Job, LogChunk, Run, State
from trainer.report import events
from trainer.spec.datasets import named_in
from trainer.spec.model import Spec

SPARKLINE_POINTS = 64


def ticket_of(job: Job) -> str:
    """Derived rather than stored, so that a repeated submission carries the same one."""
    return salted_hmac("job ticket", job.submission_id, algorithm="sha256").hexdigest()


def claim(request: events.Claim) -> events.Assignment | None:
    """The first token to come with the ticket becomes the job's. None for any other."""
    jobs = Job.objects.filter(submission_id=request.submission_id, state__in=ON_CLUSTER)
    job = jobs.first()
    if job is None or not constant_time_compare(ticket_of(job), request.ticket):
        return None
    jobs.filter(token_digest=None).update(token_digest=digest(request.token))
    if not jobs.filter(token_digest=digest(request.token)).exists():
        return None
    named = named_in(Spec(job.spec)).values()
    return events.Assignment(
        kind=job.kind,
        spec=job.spec,
        seed=job.run.seed if job.run else Spec(job.spec).get("debugging.seed") or 0,
        bundles=job.bundles,
        strategy=job.strategy,
        datasets={name: asdict(each) for name, each in registered().items() if name in named},
        checkpoint_folder=str(settings.DATA_DIR / _checkpoint_folder(job.run, job))
        if job.run
        else "",
    )


def _checkpoint_folder(run: Run, job: Job) -> Path:
    return run.folder / f"job-{job.pk}"


def saw_agents(job: Job, event: events.AgentsSeen) -> None:
    lifecycle.explain(job, State.STARTING, "")
    if job.snapshot:
        note_agents(job.snapshot, Spec(job.spec), event.agents)


def started(job: Job, event: events.Started) -> None:
    Job.objects.filter(pk=job.pk).update(
        nodes=event.nodes + job.nodes[len(event.nodes) :],
        actors=[actor.model_dump() for actor in event.actors],
        versions=event.versions,
        effective_config=event.config,
        layers=event.layers,
    )
    lifecycle.move(job, [State.STARTING], State.RUNNING)


def ended(job: Job, event: events.Ended) -> None:
    reason = event.reason or job.reason
    traces = {"traceback": event.traceback, "own_traceback": event.own_traceback}
    lifecycle.move(job, ON_CLUSTER, event.state, reason, **traces)
    lifecycle.nudge()


def logged(job: Job, text: str) -> None:
    LogChunk.objects.create(job=job, text=text)


def saved(run: Run, job: Job, event: events.CheckpointSaved) -> None:
    Checkpoint.objects.create(
        job=job,
        iteration=event.iteration,
        env_steps=event.env_steps,
        path=(_checkpoint_folder(run, job) / event.folder).as_posix(),
        size=event.size,
    )


def advanced(run: Run, event: events.Iteration) -> None:
    run.iteration, run.env_steps, run.wall_time = event.iteration, event.env_steps, event.wall_time
    mean = event.metrics.get("return_mean", math.nan)
    run.return_mean = None if math.isnan(mean) else mean
    if math.isfinite(mean) and (run.best_return is None or mean > run.best_return):
        run.best_return = mean
    # One value for each stride of iterations: the last. The stride doubles as the run grows.
    while (slot := (event.iteration - 1) // run.sparkline_stride) >= SPARKLINE_POINTS:
        run.sparkline = run.sparkline[1::2]
        run.sparkline_stride *= 2
    run.sparkline = [*run.sparkline[:slot], mean if math.isfinite(mean) else None]
    restarts = event.metrics.get("fault_tolerance/num_remote_worker_restarts", math.nan)
    run.runner_restarts = int(restarts) if 0 <= restarts < 2**63 else run.runner_restarts
    progress = [
        "runner_restarts",
        "iteration",
        "env_steps",
        "wall_time",
        "return_mean",
        "best_return",
    ]
    run.save(update_fields=[*progress, "sparkline", "sparkline_stride"])
