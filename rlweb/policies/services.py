from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.datasets.selectors import registered
from rlweb.policies.models import OnnxModel, Outcome, Replay
from rlweb.runs.models import Checkpoint, Job, State
from rlweb.runs.services import checkpoints, files, lifecycle
from rlweb.web.errors import Conflict
from rlweb.web.rest import finite
from rlweb.web.returns import storable
from trainer.report import events
from trainer.report.job_kinds import JobKind, JobOptions, ModuleOptions, PlayOptions
from trainer.spec.building.bundles import Demand, to_play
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
    """Evaluates or records `episodes`, of which number k is played from the seed `seed + k`."""
    if reason := why_unplayable(checkpoint.job.parsed_spec):
        raise SpecError({"checkpoint": [reason]})
    if opponent and opponent not in (known := opponents_of(checkpoint)):
        choices = f"Choose one of {', '.join(known)}." if known else "The run has no self-play."
        raise SpecError({"opponent": [choices]})
    options = PlayOptions(episodes=episodes, seed=seed, explore=explore, opponent=opponent)
    return _queue(by, checkpoint, kind, options)


def why_unplayable(spec: Spec) -> str:
    """Returns why no job can evaluate or record with this spec, or else an empty string."""
    if spec.is_external:
        return "Its simulator is external. Serve it, and play it from there."
    return ""


def opponents_of(checkpoint: Checkpoint) -> list[str]:
    """Those that can be asked to take the place of self-play's pool."""
    rules = checkpoint.job.parsed_spec.self_play
    able = [rules.against, *rules.snapshots, rules.module] if rules else []
    return [each for each in able if each in checkpoint.modules]


def replay_if_asked(checkpoint: Checkpoint) -> None:
    """Always from the same seeds, so that two checkpoints can be set side by side."""
    if checkpoint.is_trusted and (episodes := checkpoint.job.parsed_spec.checkpoints.replays):
        play(None, checkpoint, Job.Kind.REPLAY, episodes=episodes, seed=0, explore=False)


def why_unexportable(checkpoint: Checkpoint) -> str:
    """Empty unless the spec alone says so. The job refuses a network that torch cannot trace."""
    code = checkpoint.job.parsed_spec.code
    own = [each.name for key in ("connectors", "action_connectors") for each in code.named(key)]
    return bool(own) * (
        f"{', '.join(own)} cannot be exported: a connector of your own is Python, outside the "
        "network. Do its work in the RLModule, or in a wrapper of the environment."
    )


def export(by: User, checkpoint: Checkpoint, module: str = "") -> Job:
    """`module` may be left out where there is only one. Raises SpecError."""
    module = _chosen(checkpoint, module)
    if reason := why_unexportable(checkpoint):
        raise SpecError({"module": [reason]})
    return _queue(by, checkpoint, Job.Kind.EXPORT, ModuleOptions(module=module))


def serve(by: User, checkpoint: Checkpoint, module: str = "") -> Job:
    """`module` may be left out where there is only one. Raises SpecError."""
    return _queue(by, checkpoint, Job.Kind.SERVE, ModuleOptions(module=_chosen(checkpoint, module)))


def _chosen(checkpoint: Checkpoint, module: str) -> str:
    modules = checkpoint.networks
    module = module or (modules[0] if len(modules) == 1 else "")
    if module not in modules:
        choices = f"Choose one of {', '.join(modules)}.{suggest(module, modules)}"
        raise SpecError({"module": [choices if modules else "None of its modules has a network."]})
    return module


@transaction.atomic
def _queue(by: User | None, checkpoint: Checkpoint, kind: JobKind, options: JobOptions) -> Job:
    checkpoints.hold_to_load(checkpoint)
    trained = checkpoint.job
    spec, demand = (
        (trained.spec, trained.demand) if checkpoint.run.is_launched else _vetted(trained)
    )
    lifecycle.nudge()
    job = Job.objects.create(
        kind=kind,
        run=checkpoint.run,
        spec=spec,
        snapshot=trained.snapshot,
        options=options.model_dump(exclude_defaults=True),
        start_checkpoint=checkpoint,
        start_iteration=checkpoint.iteration,
        **to_play(Spec(spec), demand, kind.value).to_data(),
    )
    audit.note(by, "launched", f"{kind} job {job.pk} of {checkpoint}", checkpoint.run.project)
    return job


def _vetted(trained: Job) -> tuple[dict[str, Any], Demand]:
    """The spec of a run from elsewhere is whatever could be told from its config."""
    checked = check(as_trained(trained.spec), registered())
    try:
        return checked.valid_spec().to_data(), checked.demand
    except SpecError as error:
        fault = "Its run's settings are not enough to play it. Fork it, and mend these there."
        raise SpecError({"checkpoint": [fault], **error.errors}) from None


def record(job: Job, event: events.Evaluated | events.Exported | events.Replayed) -> None:
    if isinstance(event, events.Evaluated):
        how = {"truncated": event.episode.truncated, "game": event.game}
        Outcome.objects.create(job=job, **how, **_played(event))
    elif isinstance(event, events.Replayed):
        trace, video = (
            files.claim(job, event.trace),
            files.claim(job, event.video) if event.video else "",
        )
        if trace is None or video is None:
            lifecycle.move(
                job, [job.state], State.FAILED, "A file arrived damaged. Record it again."
            )
        else:
            Replay.objects.create(
                job=job, trace=trace, video=video, note=event.note, **_played(event)
            )
    elif path := files.claim(job, event.file):
        findings = event.model_dump(exclude={"kind", "file"})
        OnnxModel.objects.create(job=job, path=path, size=event.file.size, **findings)
    else:
        lifecycle.move(job, [job.state], State.FAILED, "The file arrived damaged. Export it again.")


def _played(event: events.Evaluated | events.Replayed) -> dict[str, Any]:
    episode = event.episode
    return {
        "seed": event.seed,
        "stored_return": storable(episode.total_return),
        "length": episode.length,
        "agents": [
            part.model_dump(exclude={"total_return"}) | {"return": finite(part.total_return)}
            for part in episode.agents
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
