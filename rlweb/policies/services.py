from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.datasets.models import DataSet
from rlweb.datasets.selectors import registered
from rlweb.policies import module_choices
from rlweb.policies.models import OnnxModel, Outcome, Recorded, Replay
from rlweb.policies.selectors import opponents_of, why_unexportable, why_unplayable, why_unservable
from rlweb.runs.models import LIVE, Checkpoint, Job, State
from rlweb.runs.selectors.changes import spec_at
from rlweb.runs.services import checkpoints, files, lifecycle
from rlweb.web.errors import Conflict, InvalidInput
from rlweb.web.rest import finite
from rlweb.web.returns import storable
from trainer.report import events
from trainer.report.job_kinds import (
    DataSetOptions,
    JobKind,
    JobOptions,
    ModuleOptions,
    PlayOptions,
    RecordingOptions,
)
from trainer.spec.building.bundles import Demand, to_play
from trainer.spec.building.datasets import named_in
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError, suggest
from trainer.spec.validation.checking import check
from trainer.spec.validation.module_overrides import as_trained


def play(
    by: User | None,
    checkpoint: Checkpoint,
    kind: JobKind,
    *,
    episodes: int,
    seed: int,
    explore: bool = False,
    opponent: str = "",
) -> Job:
    """Queues an evaluation or a recording. Episode k is played from the seed `seed + k`."""
    _check_playable(checkpoint, opponent)
    options = PlayOptions(episodes=episodes, seed=seed, explore=explore, opponent=opponent)
    return _queue(by, checkpoint, kind, options)


def record_replays(
    by: User | None,
    checkpoint: Checkpoint,
    *,
    episodes: int,
    seed: int | None = None,
    explore: bool = False,
    opponent: str = "",
    modules: Mapping[str, str] | None = None,
) -> Job:
    """Queues a recording. With no seed, it plays the first seeds that show a trained module.

    `modules` says which module plays an agent, or the agents that fit a pattern.
    """
    _check_playable(checkpoint, opponent)
    module_choices.verify(checkpoint, modules or {})
    options = RecordingOptions(
        episodes=episodes,
        seed=seed or 0,
        explore=explore,
        opponent=opponent,
        modules=dict(modules or {}),
        shows_trained=seed is None and len(checkpoint.modules) > 1,
    )
    return _queue(by, checkpoint, Job.Kind.REPLAY, options)


def _check_playable(checkpoint: Checkpoint, opponent: str) -> None:
    if reason := why_unplayable(checkpoint.job.parsed_spec):
        raise InvalidInput({"checkpoint": [reason]})
    if opponent and opponent not in (known := opponents_of(checkpoint)):
        choices = f"Choose one of {', '.join(known)}." if known else "The run has no self-play."
        raise InvalidInput({"opponent": [choices]})


def record_data_set(
    by: User,
    checkpoint: Checkpoint,
    *,
    name: str,
    episodes: int,
    seed: int = 0,
    explore: bool = False,
    opponent: str = "",
    module: str = "",
) -> Job:
    """Queues a job that keeps a module's steps as a data set. Raises InvalidInput."""
    _check_playable(checkpoint, opponent)
    recording = Job.objects.filter(kind=Job.Kind.DATASET, state__in=LIVE)
    is_coming = any(
        options["name"] == name for options in recording.values_list("options", flat=True)
    )
    if is_coming or DataSet.objects.filter(name=name).exists():
        raise InvalidInput({"name": [f"The name {name} is taken. Choose another."]})
    options = DataSetOptions(
        name=name,
        module=_chosen_module(checkpoint, module),
        episodes=episodes,
        seed=seed,
        explore=explore,
        opponent=opponent,
    )
    return _queue(by, checkpoint, Job.Kind.DATASET, options)


def replay_if_asked(checkpoint: Checkpoint) -> None:
    """Queues a recording of a new checkpoint, if its spec asks for replays.

    The seeds are always the same, so that two checkpoints can be compared side by side.
    """
    if checkpoint.is_trusted and (episodes := checkpoint.job.parsed_spec.checkpoints.replays):
        record_replays(None, checkpoint, episodes=episodes)


def export(by: User, checkpoint: Checkpoint, module: str = "") -> Job:
    """Queues an export to ONNX. `module` is needed only among several. Raises InvalidInput."""
    module = _chosen_module(checkpoint, module)
    if reason := why_unexportable(checkpoint):
        raise InvalidInput({"module": [reason]})
    return _queue(by, checkpoint, Job.Kind.EXPORT, ModuleOptions(module=module))


def serve(by: User, checkpoint: Checkpoint, module: str = "") -> Job:
    """Queues a policy server. `module` is needed only among several. Raises InvalidInput."""
    if reason := why_unservable(checkpoint):
        raise InvalidInput({"module": [reason]})
    return _queue(
        by, checkpoint, Job.Kind.SERVE, ModuleOptions(module=_chosen_module(checkpoint, module))
    )


def _chosen_module(checkpoint: Checkpoint, module: str) -> str:
    modules = checkpoint.networks
    module = module or (modules[0] if len(modules) == 1 else "")
    if module not in modules:
        choices = f"Choose one of {', '.join(modules)}.{suggest(module, modules)}"
        raise InvalidInput(
            {"module": [choices if modules else "None of its modules has a network."]}
        )
    return module


@transaction.atomic
def _queue(by: User | None, checkpoint: Checkpoint, kind: JobKind, options: JobOptions) -> Job:
    checkpoints.hold_to_load(checkpoint)
    trained = checkpoint.job
    if checkpoint.run.is_launched:
        spec, demand = dict(spec_at(checkpoint).data), trained.demand
    else:
        spec, demand = _checked_spec_of(trained)
    lifecycle.nudge()
    job = Job.objects.create(
        kind=kind,
        run=checkpoint.run,
        spec=spec,
        built=trained.built,
        snapshot=trained.snapshot,
        options=options.model_dump(exclude_defaults=True),
        start_checkpoint=checkpoint,
        start_iteration=checkpoint.iteration,
        **to_play(Spec(spec, built=trained.parsed_spec.built), demand, kind.value).to_data(),
    )
    audit.note(by, "launched", f"{kind} job {job.pk} of {checkpoint}", checkpoint.run.project)
    return job


def _checked_spec_of(trained: Job) -> tuple[dict[str, Any], Demand]:
    """Returns the spec and the bundles of an imported or reported run. Raises InvalidInput.

    Such a spec holds only what could be told from the run's config, and has not been checked.
    """
    assert trained.run
    checked = check(as_trained(trained.spec), registered(trained.run.project))
    try:
        return checked.valid_spec().to_data(), checked.demand
    except SpecError as error:
        fault = "Its run's settings are not enough to play it. Fork it, and mend these there."
        raise InvalidInput({"checkpoint": [fault], **error.errors}) from None


def record(
    job: Job, event: events.Evaluated | events.Exported | events.Replayed | events.DataSetRecorded
) -> None:
    """Stores a result that a job reports. The job fails if a file of it arrived damaged."""
    match event:
        case events.Evaluated():
            Outcome.objects.create(
                job=job,
                truncated=event.episode.truncated,
                game=event.game,
                **_episode_fields(event),
            )
        case events.Replayed():
            _record_replay(job, event)
        case events.Exported():
            _record_export(job, event)
        case events.DataSetRecorded() if job.kind == Job.Kind.DATASET:
            _record_data_set(job, event)


def _record_replay(job: Job, event: events.Replayed) -> None:
    trace = files.claim(job, event.trace)
    video = files.claim(job, event.video) if event.video else ""
    if trace is None or video is None:
        lifecycle.move(job, [job.state], State.FAILED, "A file arrived damaged. Record it again.")
        return
    Replay.objects.create(
        job=job, trace=trace, video=video, note=event.note, **_episode_fields(event)
    )


def _record_export(job: Job, event: events.Exported) -> None:
    path = files.claim(job, event.file)
    if path is None:
        lifecycle.move(job, [job.state], State.FAILED, "The file arrived damaged. Export it again.")
        return
    findings = event.model_dump(exclude={"kind", "file"})
    OnnxModel.objects.create(job=job, path=path, size=event.file.size, **findings)


def _record_data_set(job: Job, event: events.DataSetRecorded) -> None:
    assert job.run
    if Recorded.objects.filter(job=job).exists():
        return
    path = files.claim(job, event.file)
    if path is None:
        lifecycle.move(job, [job.state], State.FAILED, "The file arrived damaged. Record it again.")
        return
    name = job.options["name"]
    if DataSet.objects.filter(name=name).exists():  # An administrator has since registered one.
        name = f"{name[:80]}-{job.pk}"
    origin = {"env": job.run.env, "run": job.run_id, "iteration": job.start_iteration}
    origin["has_source"] = job.parsed_spec.has_source
    told = event.model_dump(exclude={"kind", "file", "columns", "steps"})
    dataset = DataSet.objects.create(
        name=name,
        project=job.run.project,
        path=path,
        columns=dict.fromkeys(event.columns),
        rows=event.steps,
        recording=origin | told | {"module": job.options["module"], "size": event.file.size},
    )
    Recorded.objects.create(job=job, dataset=dataset)


def _episode_fields(event: events.Evaluated | events.Replayed) -> dict[str, Any]:
    episode = event.episode
    return {
        "seed": event.seed,
        "stored_return": storable(episode.total_return),
        "length": episode.length,
        "agents": [
            agent.model_dump(exclude={"total_return"}) | {"return": finite(agent.total_return)}
            for agent in episode.agents
        ],
    }


@transaction.atomic
def delete_recording(job: Job, by: User) -> None:
    if job.is_live:
        raise Conflict("It is still recording. Stop it first.")
    assert job.run
    audit.note(by, "deleted", f"recording {job.pk} of {job.run.label}", job.run.project)
    files.discard(job.folder)
    job.delete()


@transaction.atomic
def delete_data_set(dataset: DataSet, by: User) -> None:
    """Deletes a recorded data set, with its file. Raises Conflict while a run learns from it."""
    for job in Job.objects.filter(kind=Job.Kind.TRAIN, state__in=LIVE):
        if dataset.name in named_in(job.parsed_spec).values():
            raise Conflict(f"Run {job.run_id} has not ended, and learns from {dataset}.")
    audit.note(by, "deleted", f"the data set {dataset}", dataset.project)
    files.discard(str(PurePosixPath(dataset.path).parent))
    dataset.delete()
