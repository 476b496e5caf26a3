"""What a job's own reports do to it and to its run."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db import DatabaseError
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from rlweb.accounts.services import digest
from rlweb.datasets.selectors import registered
from rlweb.packages import variables
from rlweb.packages.services import note_agents
from rlweb.runs.models import LIVE, ON_CLUSTER, PROGRESS, Job, Run, State
from rlweb.runs.selectors import endpoints, scores, warm_start
from rlweb.runs.selectors.checkpoints import replay_buffer_size_for
from rlweb.runs.services import files, lifecycle
from rlweb.scheduler import retries
from rlweb.web import plain_sql
from rlweb.web.rest import finite
from trainer import seeds
from trainer.report import calls, events
from trainer.spec.blocks.self_play import SNAPSHOTS
from trainer.spec.building.datasets import named_in
from trainer.spec.opponents import WIN_RATE

SPARKLINE_POINTS = 64
HEARD_EVERY = timedelta(seconds=10)
SILENT_AFTER = timedelta(minutes=5)
_SILENT = "The script has not been heard from for 5 minutes."
_PROCESS_SILENT = "The script goes on, but the process that trains this run has fallen silent."
_COUNTS = {
    "runner_restarts": "fault_tolerance/num_remote_worker_restarts",
    "episodes_lost": "episodes_lost",
}


def ticket_of(job: Job) -> str:
    """Derived rather than stored, so that a repeated submission carries the same one."""
    return salted_hmac("job ticket", job.submission_id, algorithm="sha256").hexdigest()


def claim(request: calls.Claim) -> calls.Assignment | None:
    """The first token to come with the ticket becomes the job's. None for any other."""
    jobs = Job.objects.filter(submission_id=request.submission_id, state__in=ON_CLUSTER)
    job = jobs.first()
    if job is None or not constant_time_compare(ticket_of(job), request.ticket):
        return None
    jobs.filter(token_digest=None).update(token_digest=digest(request.token))
    if not jobs.filter(token_digest=digest(request.token)).exists():
        return None
    named, start = named_in(job.parsed_spec).values(), job.start_checkpoint
    usable = registered(job.run.project if job.run else None)
    return calls.Assignment(
        kind=Job.Kind(job.kind),
        spec=job.spec,
        built=job.built,
        seed=_seed_of(job),
        bundles=job.bundles,
        strategy=job.strategy,
        datasets={name: asdict(dataset) for name, dataset in usable.items() if name in named},
        start_iteration=job.start_iteration,
        start_env_steps=start.env_steps if start else 0,
        start_wall_time=start.progress["wall_time"] if start else 0,
        is_fork=start is not None and start.job.run_id != job.run_id,
        buffer_size=replay_buffer_size_for(job),
        borrowed=warm_start.weight_sources_of(job) if job.kind == Job.Kind.TRAIN else {},
        options=job.options,
        endpoint=endpoints.to_open(job),
        variables=variables.values_in(job.spec),
    )


def _seed_of(job: Job) -> int:
    """With the run's own seed, a resumed job would meet its first start states again."""
    seed = job.run.seed if job.run else job.parsed_spec.get("debugging.seed") or 0
    return seeds.derive(seed, "iteration", job.start_iteration) if job.start_iteration else seed


def saw_agents(job: Job, event: events.AgentsSeen) -> None:
    if job.declaration.runs_once_env_is_built:
        lifecycle.move(job, [State.STARTING], State.RUNNING)
    if job.snapshot:
        note_agents(job.snapshot, job.parsed_spec, event.agents)


def started(job: Job, event: events.Started) -> None:
    Job.objects.filter(pk=job.pk).update(
        nodes=event.nodes + job.nodes[len(event.nodes) :],
        actors=[actor.model_dump() for actor in event.actors],
        versions=event.versions,
        effective_config=event.config,
        layers=event.layers,
        advanced_at=timezone.now(),
    )
    if not job.parsed_spec.is_external:
        lifecycle.move(job, [State.STARTING], State.RUNNING)


def chose_fast_path(job: Job, event: events.FastPath) -> None:
    Job.objects.filter(pk=job.pk).update(fast_path=event.model_dump(exclude={"kind"}))


def serves(job: Job, event: events.Serving) -> None:
    """Such a job is running only once it has an address."""
    Job.objects.filter(pk=job.pk).update(serving=event.model_dump(exclude={"kind"}))
    lifecycle.move(job, [State.STARTING], State.RUNNING)


def ended(job: Job, event: events.Ended) -> None:
    reason = event.reason or job.reason
    traces: dict[str, Any] = {"traceback": event.traceback, "own_traceback": event.own_traceback}
    retries.end(
        job,
        LIVE if job.parent_id else ON_CLUSTER,
        event.state,
        reason,
        died=event.may_retry,
        **traces,
    )


def heard(job: Job) -> None:
    now = timezone.now()
    if job.heard_at is None or now - job.heard_at > HEARD_EVERY:
        with contextlib.suppress(DatabaseError):  # With the disk full, a stop still gets through.
            Job.objects.filter(pk=job.pk).update(heard_at=now)
            if job.reason in (_SILENT, _PROCESS_SILENT):
                lifecycle.move(job, [State.STOPPED], State.RUNNING, ended_at=None)


def give_up_on_silent_scripts() -> None:
    """One that is heard from again is running again."""
    running = Job.objects.filter(state=State.RUNNING, run__origin=Run.Origin.REPORTED)
    for job in running.filter(heard_at__lt=timezone.now() - SILENT_AFTER):
        lifecycle.move(job, [State.RUNNING], State.STOPPED, _SILENT)
        files.discard_unclaimed(job)
    _give_up_on_dead_processes()


def _give_up_on_dead_processes() -> None:
    """Ends each run whose process is silent while its script is not, and so frees its room.

    Tune says by itself when a trial's actor has died.
    """
    now = timezone.now()
    silent = Job.objects.filter(
        state__in=ON_CLUSTER,
        heard_at__lt=now - SILENT_AFTER,
        parent__heard_at__gt=now - 3 * HEARD_EVERY,
    )
    for job in silent:
        if not job.is_in_trial:
            reason = job.reason if job.state == State.STOPPING else _PROCESS_SILENT
            lifecycle.move(job, [job.state], State.STOPPED, reason)
            files.discard_unclaimed(job)


def advanced(run: Run, iterations: Iterable[events.Iteration]) -> None:
    for event in iterations:
        _advance(run, event)
    plain_sql.update(run, PROGRESS)


def _advance(run: Run, event: events.Iteration) -> None:
    run.iteration, run.env_steps, run.wall_time = event.iteration, event.env_steps, event.wall_time
    _note_means(run, event)
    _extend_sparkline(run)
    for name, metric in _COUNTS.items():
        if 0 <= (count := event.metrics.get(metric, math.nan)) < 2**63:
            setattr(run, name, int(count))
    if (made := event.metrics.get(SNAPSHOTS, 0)) > len(run.pool):
        now = {"iteration": event.iteration, "env_steps": event.env_steps}
        names = run.parsed_spec.snapshots[len(run.pool) : int(min(made, 10**6))]
        run.pool = [*run.pool, *({"module": name, **now} for name in names)]


def _note_means(run: Run, event: events.Iteration) -> None:
    """Only the mean of a full window can be the best."""
    if event.is_zero_sum != run.is_zero_sum:
        run.is_zero_sum, run.sparkline = event.is_zero_sum, []
    run.filling = run.filling | {
        metric: list(scores.Window(episodes, size, event.iteration))
        for metric, (episodes, size) in event.filling.items()
    }
    mean, rate = (event.metrics.get(metric, math.nan) for metric in (scores.RETURN, WIN_RATE))
    if scores.RETURN in event.metrics:  # An imported log may have it at only some of its steps.
        run.return_mean = None if math.isnan(mean) else mean
    run.win_rate = rate if math.isfinite(rate) else None
    if scores.RETURN not in event.filling:
        run.best_return = _higher(run.best_return, mean)
    if WIN_RATE not in event.filling:
        run.best_win_rate = _higher(run.best_win_rate, rate)


def _higher(best: float | None, value: float) -> float | None:
    return value if math.isfinite(value) and (best is None or value > best) else best


def _extend_sparkline(run: Run) -> None:
    # One value for each stride of iterations: the last. The stride doubles as the run grows.
    while (slot := (run.iteration - 1) // run.sparkline_stride) >= SPARKLINE_POINTS:
        run.sparkline = run.sparkline[1::2]
        run.sparkline_stride *= 2
    earlier = (run.sparkline + [None] * slot)[:slot]  # A fork begins part of the way along.
    run.sparkline = [*earlier, finite(run.win_rate if run.is_zero_sum else run.return_mean)]
