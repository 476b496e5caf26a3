from typing import Any

from django.db import transaction

from rlweb.policies.models import OnnxModel, Outcome
from rlweb.runs import checkpoints, files, lifecycle
from rlweb.runs.models import Checkpoint, Job, State
from rlweb.web.rest import finite
from rlweb.web.returns import storable
from trainer.report import events
from trainer.spec.bundles import to_play
from trainer.spec.fitting import SINGLE_MODULE
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError, suggest


def evaluate(checkpoint: Checkpoint, *, episodes: int, seed: int, explore: bool) -> Job:
    """Episode k is played from the seed `seed + k`."""
    return _queue(checkpoint, Job.Kind.EVALUATE, episodes=episodes, seed=seed, explore=explore)


def modules_of(checkpoint: Checkpoint) -> list[str]:
    return Spec(checkpoint.job.spec).modules or [SINGLE_MODULE]


def why_unexportable(checkpoint: Checkpoint) -> str:
    """Empty unless the spec alone says so. The job refuses a network that torch cannot trace."""
    code = Spec(checkpoint.job.spec).code
    own = [each.name for key in ("connectors", "action_connectors") for each in code.named(key)]
    return bool(own) * (
        f"{', '.join(own)} cannot be exported: a connector of your own is Python, outside the "
        "network. Do its work in the RLModule, or in a wrapper of the environment."
    )


def export(checkpoint: Checkpoint, module: str = "") -> Job:
    """`module` may be left out where there is only one. Raises SpecError."""
    modules = modules_of(checkpoint)
    module = module or (modules[0] if len(modules) == 1 else "")
    if module not in modules:
        choices = f"Choose one of {', '.join(modules)}.{suggest(module, modules)}"
        raise SpecError({"module": [choices]})
    if reason := why_unexportable(checkpoint):
        raise SpecError({"module": [reason]})
    return _queue(checkpoint, Job.Kind.EXPORT, module=module)


@transaction.atomic
def _queue(checkpoint: Checkpoint, kind: Job.Kind, **options: Any) -> Job:
    checkpoints.hold(checkpoint)
    trained = checkpoint.job
    lifecycle.nudge()
    return Job.objects.create(
        kind=kind,
        run=checkpoint.run,
        spec=trained.spec,
        snapshot=trained.snapshot,
        anyway=trained.anyway,
        options=options,
        start_checkpoint=checkpoint,
        start_iteration=checkpoint.iteration,
        **to_play(trained.demand, kind.value).to_data(),
    )


def record(job: Job, event: events.Evaluated | events.Exported) -> None:
    if isinstance(event, events.Evaluated):
        episode = event.episode
        Outcome.objects.create(
            job=job,
            seed=event.seed,
            stored_return=storable(episode.total_return),
            length=episode.length,
            truncated=episode.truncated,
            agents=[
                {
                    "agent": part.agent,
                    "module": part.module,
                    "return": finite(part.total_return),
                    "steps": part.steps,
                }
                for part in episode.agents
            ],
        )
    elif path := files.seal(job, event.file):
        findings = event.model_dump(exclude={"kind", "file"})
        OnnxModel.objects.create(job=job, path=path, size=event.file.size, **findings)
    else:
        lifecycle.move(job, [job.state], State.FAILED, "The file arrived damaged. Export it again.")
