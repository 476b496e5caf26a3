"""Stores what a script's Tune experiment reports, and tells it what to do with each trial."""

from collections import defaultdict

from django.db import transaction
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.runs.models import LIVE, Job, State
from rlweb.scripts.models import Experiment, Script
from rlweb.scripts.services import trials
from rlweb.sweeps.models import Sweep
from trainer.report.trials import Action, ExperimentBatch, ExperimentReceipt, Order


def store_batch(script: Script, batch: ExperimentBatch) -> ExperimentReceipt:
    """Stores each update once, in order. An empty batch only asks for the orders."""
    if batch.updates or batch.ending:
        with transaction.atomic():
            script.job = Job.objects.select_for_update().get(pk=script.job_id)
            _store(script, batch)
    experiment = script.experiments.filter(key=batch.key).select_related("sweep").first()
    if experiment is None:
        return ExperimentReceipt(stored=0, orders={}, should_stop=False)
    return ExperimentReceipt(
        stored=experiment.updates_stored,
        orders=_orders_for(experiment),
        should_stop=experiment.should_stop,
    )


def _store(script: Script, batch: ExperimentBatch) -> None:
    experiment = script.experiments.filter(key=batch.key).first() or _begin(script, batch)
    if experiment.sweep_id:  # A stop then comes before these updates, or after them all.
        experiment.sweep = Sweep.with_deleted.select_for_update().get(pk=experiment.sweep_id)
    already_stored = experiment.updates_stored + 1 - batch.first
    if already_stored < 0:
        return
    for update in batch.updates[already_stored:]:
        trials.apply(experiment, update, batch.process)
        experiment.updates_stored += 1
    experiment.save(update_fields=["updates_stored", "searched"])
    if batch.ending and (sweep := experiment.sweep):
        sweep.is_live = False
        sweep.is_stopped = experiment.should_stop or batch.ending == "stopped"
        sweep.save(update_fields=["is_live", "is_stopped"])


def _begin(script: Script, batch: ExperimentBatch) -> Experiment:
    """Makes the experiment, and a sweep unless it has only one trial."""
    sweep = None
    if batch.settings.trials != 1:
        sweep = Sweep.objects.create(
            project=script.project,
            owner=script.owner,
            name=f"{script.name[:78]}: {batch.settings.name[:40]}",
            spec=script.job.spec,
            seed=0,
            script_job=script.job,
            tune=batch.settings.model_dump(),
        )
        audit.note(script.owner, "launched", sweep.label, script.project)
    return script.experiments.create(key=batch.key, sweep=sweep)


def _orders_for(experiment: Experiment) -> dict[str, Order]:
    live = experiment.script.job.children.filter(state__in=LIVE).order_by("pk")
    by_process = defaultdict(list)
    for job in live.only("parent", "run", "options", "state", "kill_at"):
        by_process[job.process].append(job)
    orders = {
        key: Order(action="refuse", refusal=refusal)
        for key, refusal in experiment.trials.exclude(refusal="").values_list("key", "refusal")
    }
    going = experiment.trials.filter(run__in=live.values("run"), refusal="").select_related("run")
    for trial in going.only(
        "experiment", "key", "run__iteration", "run__env_steps", "run__wall_time"
    ):
        assert trial.run
        if jobs := by_process[trial.process]:
            orders[trial.key] = Order(
                action=_action_for(jobs),
                process=trial.process,
                iteration=trial.run.iteration,
                env_steps=trial.run.env_steps,
                wall_time=trial.run.wall_time,
            )
    return orders


def _action_for(jobs: list[Job]) -> Action:
    """Takes a trial's job, and those of any further Algorithms in its actor."""
    stopping = [job for job in jobs if job.state == State.STOPPING]
    if any(job.kill_at and job.kill_at <= timezone.now() for job in stopping):
        return "kill"
    if stopping:
        return "stop"
    return "wait" if jobs[0].state == State.QUEUED else "train"
