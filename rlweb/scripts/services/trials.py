"""Keeps a Tune trial as one run, with a job for each of its turns in an actor."""

from typing import Any

from django.db.models import F

from rlweb.accounts.services import digest
from rlweb.cluster import selectors as cluster
from rlweb.packages.reported import read_built, read_demand
from rlweb.runs.models import LIVE, Job, Run, State
from rlweb.runs.services import lifecycle
from rlweb.scheduler import retries
from rlweb.scheduler.admission import PAUSED_BY_TUNE
from rlweb.scripts.models import Experiment, TuneTrial
from rlweb.scripts.services import algorithms, trial_specs
from rlweb.sweeps.models import Configuration, Sweep, Trial
from rlweb.web.errors import Conflict
from trainer.report.events import AlgorithmBuilt
from trainer.report.trials import TrialQueued, TrialScored, TrialStarted, TrialUpdate, TurnEnded
from trainer.spec.building.bundles import Demand
from trainer.spec.sweeping import label_of


def apply(experiment: Experiment, update: TrialUpdate, process: str) -> None:
    """`process` names Tune's own, in which the script may have built other Algorithms."""
    if isinstance(update, TrialQueued):
        _queue(experiment, update, process)
        return
    trial = experiment.trials.filter(key=update.trial).exclude(run=None).first()
    job = _live_job_of(trial) if trial else None
    match update:
        case TrialScored() if trial:
            Trial.objects.filter(run=trial.run_id).update(score=update.score)
        case TrialStarted() if job:
            lifecycle.move(job, [State.STARTING], State.RUNNING)
        case TurnEnded() if trial and job:
            _end_turn(trial, job, update)


def note_built(job: Job, event: AlgorithmBuilt) -> None:
    """Gives the run of a function's trial the config of the Algorithm that it trains."""
    if trial := TuneTrial.objects.filter(run=job.run_id).first():
        trial_specs.describe(trial.experiment, job, read_built(event.built))


def _live_job_of(trial: TuneTrial) -> Job | None:
    """A run that was stopped, and that someone has resumed, is no longer Tune's."""
    jobs = Job.objects.filter(run=trial.run_id, parent=trial.experiment.script.job_id)
    return jobs.filter(state__in=LIVE).select_for_update().first()


def _queue(experiment: Experiment, update: TrialQueued, process: str) -> None:
    if experiment.should_stop:
        return
    trial, is_new = experiment.trials.get_or_create(key=update.trial)
    job = None if is_new else _live_job_of(trial)
    if not is_new and job is None:  # Someone stopped it while it was paused.
        return
    script, demand = experiment.script, read_demand(update.demand)
    built = read_built(update.built) if update.built else trial_specs.NOT_YET_BUILT
    try:
        siblings = algorithms.live_in(script, process)
        algorithms.require_fit(script, built, demand, siblings, cluster.nodes())
    except Conflict as refusal:
        _refuse(trial, job, update, str(refusal))
        return
    if job is None:
        trial.run = algorithms.new_run(script, built, _name_for(experiment, update))
        job = _new_job(trial, trial.run, demand)
        trial.save(update_fields=["run"])
    fields = {"options": {"process": trial.process}, "token_digest": digest(update.token)}
    lifecycle.move(job, [State.QUEUED], State.QUEUED, "", **fields, **demand.to_data())
    experiment.searched = sorted({*experiment.searched, *update.values})
    if update.built:
        trial_specs.describe(experiment, job, built)
    if experiment.sweep:
        _note_values(experiment.sweep, trial, update)
    lifecycle.nudge()


def _refuse(trial: TuneTrial, job: Job | None, update: TrialQueued, refusal: str) -> None:
    trial.refusal = refusal
    trial.save(update_fields=["refusal"])
    if job:
        retries.end(job, LIVE, State.FAILED, refusal)
    elif sweep := trial.experiment.sweep:
        _new_configuration(sweep, update.values, error=refusal)


def _name_for(experiment: Experiment, update: TrialQueued) -> str:
    """Returns nothing for a lone trial that the script did not name, which is named as any run."""
    sweep = experiment.sweep
    if update.has_own_name or (sweep and sweep.tune_settings.changes_trials):
        return update.name[:120]
    parts = [update.name[:70], label_of(update.values)] if sweep else []
    return ": ".join(filter(None, parts))[:120].replace("\0", "")


def _new_job(trial: TuneTrial, run: Run, demand: Demand) -> Job:
    """Makes the job of the trial's next turn, which waits until Tune asks for that."""
    parent = trial.experiment.script.job
    job = Job.objects.create(
        run=run,
        parent=parent,
        spec=run.spec,
        built=run.built,
        snapshot=run.snapshot,
        options={"process": trial.process, "is_paused": True},
        start_iteration=run.iteration or None,
        queued_at=parent.queued_at,
        priority=parent.priority,
        **demand.to_data(),
    )
    lifecycle.move(job, [State.QUEUED], State.QUEUED, PAUSED_BY_TUNE)
    return job


def _end_turn(trial: TuneTrial, job: Job, update: TurnEnded) -> None:
    ended, experiment = update.ended, trial.experiment
    jobs = algorithms.live_in(experiment.script, trial.process)
    stopped = next((live for live in jobs if live.state == State.STOPPING), None)
    traces: dict[str, Any] = {"traceback": ended.traceback, "own_traceback": ended.own_traceback}
    for live in jobs:
        if stopped:
            retries.end(live, LIVE, State.STOPPED, stopped.reason, **traces)
        else:
            retries.end(live, LIVE, ended.state, ended.reason, **traces)
    if update.goes_on and not stopped:
        Job.objects.filter(pk=job.pk).update(is_announced=True)
        _new_job(trial, Run.objects.get(jobs=job), job.demand)


def _note_values(sweep: Sweep, trial: TuneTrial, update: TrialQueued) -> None:
    """Puts the trial in its sweep, or notes that it has been given other settings or weights."""
    run = Run.objects.get(tune_trial=trial)
    row = Trial.objects.filter(run=run).first()
    row = row or Trial(run=run, configuration=_configuration_for(sweep, update.values))
    source = trial.experiment.trials.filter(key=update.copied_from).first()
    if source or not row.stages or row.stages[-1]["values"] != update.values:
        start = {"iteration": run.iteration, "env_steps": run.env_steps}
        row.stages.append(
            start | {"values": update.values, "copied_from": source and source.run_id}
        )
        row.save()
        sweep.configurations.filter(pk=row.configuration_id).update(values=update.values)


def _configuration_for(sweep: Sweep, values: dict[str, Any]) -> Configuration:
    """Trials with the same values are one configuration's seeds, unless they may come to differ."""
    others = [] if sweep.tune_settings.changes_trials else sweep.configurations.filter(error="")
    same = next((other for other in others if other.values == values), None)
    configuration = same or _new_configuration(sweep, values)
    counts = {"seeds": F("seeds") + 1, "launched": F("launched") + 1}
    sweep.configurations.filter(pk=configuration.pk).update(**counts)
    return configuration


def _new_configuration(sweep: Sweep, values: dict[str, Any], error: str = "") -> Configuration:
    number = sweep.configurations.count()
    return sweep.configurations.create(number=number, values=values, seeds=0, error=error)
